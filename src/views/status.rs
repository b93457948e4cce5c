//! What is happening, then the verdict or what went wrong: above the track, or in the panel that a
//! job came from.

use leptos::prelude::*;
use photofinish_client::device::memory::Shortage;

use super::console::Console;
use super::navigation::scroll_to;
use super::progress::Progress;
use super::terms::{Passage, explained};
use crate::figures;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::state::offer::{Offer, offers};
use crate::state::outcomes::Outcomes;
use crate::state::race::{Phase, Question, Race};
use crate::state::verdict::{Paragraph, verdict};

/// The job's phase, if it is this panel's.
pub fn phase_in(console: Console, panel: Panel) -> Memo<Phase> {
    console.watch_all(move |Outcomes { job, .. }| {
        if job.panel == panel {
            job.phase.clone()
        } else {
            Phase::Idle
        }
    })
}

fn doing(phase: &Phase) -> &'static str {
    match phase {
        Phase::Waiting => "Waiting for another race on this page…",
        Phase::Loading => "Loading the model…",
        Phase::Choosing => "Finding out whether the GPU or the CPU is faster…",
        Phase::Racing => "Racing side by side…",
        Phase::Timing => "Timing each lane alone…",
        Phase::Scoring => "Comparing their predictions…",
        Phase::Dissecting => "Quantizing one part at a time…",
        Phase::Testing => "Answering the test set…",
        Phase::Benchmarking => "Timing each case alone…",
        Phase::Experimenting => "Measuring on this device…",
        Phase::Making => "Making it on this device…",
        Phase::Stopped => "Stopped.",
        Phase::Idle | Phase::Asking(_) | Phase::Done | Phase::Failed(_) => "",
    }
}

#[component]
pub fn Board(console: Console) -> impl IntoView {
    let phase = phase_in(console, Panel::Race);
    let verdict = console.watch(verdict);
    let is_quiet = move || !phase.read().is_busy();
    let has_head_start = console.watch_all(|outcomes| {
        outcomes
            .job
            .lanes
            .iter()
            .any(|lane| !lane.tokens.is_empty())
    });
    let doing = move || match phase.get() {
        Phase::Loading if has_head_start.get() => {
            "The smallest lane writes first. All race once the rest has arrived…"
        }
        Phase::Idle if verdict.read().is_empty() && !console.is_busy() => {
            "Press Race. Every lane gets the same prompt, and you see what the speed costs."
        }
        Phase::Stopped => "Stopped. Press Race to start again.",
        phase => doing(&phase),
    };
    let findings = move || {
        let passage = Passage::default();
        let draw = |one| paragraph(one, &passage);
        is_quiet().then(|| verdict.get().into_iter().map(draw).collect_view())
    };
    let notes = console.watch_all(|outcomes| {
        let job = &outcomes.job;
        let shown = outcomes.race();
        if job.panel == Panel::Race && job.phase.is_busy() {
            job.notes()
        } else {
            shown.notes()
        }
    });
    let rivals = console.watch(|race| race.lineup.rivals().count().to_string());

    // Live regions exist from the start and change once a phase, so a screen reader is not flooded.
    view! {
        <div class="status" part="status" style=("--rivals", rivals)>
            <Alert console phase />
            <div class="said" role="status">
                <p class="doing">{move || explained(doing())}</p>
                {findings}
            </div>
            <Show when=move || phase.get() == Phase::Loading>
                <Progress console />
            </Show>
            <p class="note" role="status">
                {notes}
            </p>
            <Offers console />
        </div>
        <OtherResult console panel=Panel::Race />
        <RunWith console panel=Panel::Race />
    }
}

fn paragraph(Paragraph { headline, figures }: Paragraph, passage: &Passage) -> AnyView {
    let headline = headline.map(|text| headline_line(&text, passage));
    let run = |(text, is_finding): (String, bool)| {
        view! { <span class:finding=is_finding>{passage.explained(&text)}</span> }
    };
    view! {
        {headline}
        <p class="verdict">{figures.into_iter().map(run).collect_view()}</p>
    }
    .into_any()
}

pub fn headline_line(text: &str, passage: &Passage) -> AnyView {
    view! { <p class="headline" part="headline">{passage.explained(text)}</p> }.into_any()
}

/// Stays at the top of the page while a job runs further down.
#[component]
pub fn Elsewhere(console: Console) -> impl IntoView {
    let running = console.watch_all(|Outcomes { job, .. }| match job.panel {
        _ if !job.phase.is_busy() => None,
        Panel::Text => Some(("Your text is being scored.", "own-text")),
        Panel::Blame => Some(("The error is being traced.", "blame")),
        Panel::TestSet => Some(("The test set is running.", "test-set-title")),
        Panel::Benchmark => Some(("The benchmark is running.", "benchmark-title")),
        Panel::Race | Panel::Lab(_) => None,
    });
    let line = |(what, id): (&'static str, &'static str)| {
        view! {
            <aside class="elsewhere" aria-label="The running job">
                {what}
                " "
                <button type="button" class="link" on:click=move |_| scroll_to(id)>
                    "Go there"
                </button>
            </aside>
        }
    };
    move || running.get().map(line)
}

/// Switches between the last finished result and what a later run left.
#[component]
fn OtherResult(console: Console, panel: Panel) -> impl IntoView {
    let shows_halted = console.watch_all(move |outcomes| {
        outcomes
            .has_two(panel)
            .then_some(outcomes.shows_halted == Some(panel))
    });
    let line = move |is_halted: bool| {
        let switch = move |_| console.outcomes.write().shows_halted = (!is_halted).then_some(panel);
        let [shown, other] = if is_halted {
            ["unfinished", "last finished"]
        } else {
            ["last finished", "unfinished"]
        };
        view! {
            <p class="hint">
                "This is the "{shown}" run. "<button type="button" class="link" on:click=switch>
                    "Show the "
                    {other}
                    " one"
                </button>
            </p>
        }
    };
    move || shows_halted.get().map(line)
}

#[component]
fn Offers(console: Console) -> impl IntoView {
    let offers = console.watch(move |race| {
        if race.is_finished && !console.is_busy() {
            offers(race)
        } else {
            Vec::new()
        }
    });
    let button = move |offer: Offer| {
        let label = offer.label();
        let take = move |_| {
            let Some(raced) = console.outcomes.read_untracked().race().form.clone() else {
                return;
            };
            console.form.update(|form| offer.take(form, &raced));
            console.start();
        };
        view! {
            <button type="button" class="link" on:click=take>
                {label}
            </button>
        }
    };
    view! { <p class="offers">{move || offers.get().into_iter().map(button).collect_view()}</p> }
}

/// What a result was run with, and a mark once the form differs.
pub fn run_with(race: Option<&Race>, form: &Form) -> Option<(String, Option<String>)> {
    let race = race.filter(|race| race.has_result())?;
    let changes = form.changes(race.typed()?, race.panel);
    Some((
        race.run_with()?,
        (!changes.is_empty()).then(|| format!("Changed since: {}.", figures::listed(&changes))),
    ))
}

#[component]
pub fn RunWith(console: Console, panel: Panel) -> impl IntoView {
    let said =
        console.watch_all(move |outcomes| run_with(outcomes.shown(panel), &console.form.read()));
    view! { <InputsLine said /> }
}

#[component]
pub fn InputsLine(said: Memo<Option<(String, Option<String>)>>) -> impl IntoView {
    view! {
        <p class="run-with hint">
            <b class="stale">{move || said.get().and_then(|said| said.1)}</b>
            <bdi>{move || said.get().map(|said| said.0)}</bdi>
        </p>
    }
}

/// Names what a link or a tag gave in vain. It stops nothing, since earlier releases let such a
/// link run.
#[component]
pub fn Ignored(console: Console, unread: &'static [&'static str]) -> impl IntoView {
    move || {
        console
            .form
            .read()
            .ignored(unread)
            .map(|text| view! { <p class="warning">{text}</p> })
    }
}

#[component]
pub fn UndoLine(console: Console) -> impl IntoView {
    let undo = move |_| {
        console
            .undo
            .write()
            .take()
            .into_iter()
            .for_each(|undo| undo.apply(&mut console.form.write()))
    };
    let line = move |what: &'static str| {
        view! {
            <p>
                {what} <button type="button" on:click=undo>
                    "Undo"
                </button>
                <button type="button" class="link" on:click=move |_| console.undo.set(None)>
                    "Dismiss"
                </button>
            </p>
        }
    };
    view! {
        <div class="undo" aria-live="polite">
            {move || console.undo.read().as_ref().map(|undo| line(undo.what))}
        </div>
    }
}

/// Like the board, for a job that was started further down the page, or in a lab.
#[component]
pub fn Activity(console: Console, panel: Panel) -> impl IntoView {
    let is_ours = console.watch_all(move |outcomes| outcomes.job.panel == panel);
    let phase = phase_in(console, panel);
    let notes = console.watch_all(move |outcomes| {
        outcomes
            .shown(panel)
            .map(Race::notes)
            .filter(|notes| !notes.is_empty())
    });
    view! {
        <Show when=move || is_ours.get()>
            <div class="activity">
                <p role="status">{move || doing(&phase.read())}</p>
                <Alert console phase />
                <Show when=move || console.is_busy()>
                    <Progress console />
                    <button type="button" on:click=move |_| console.stop()>
                        "Stop"
                    </button>
                </Show>
            </div>
        </Show>
        <OtherResult console panel />
        {move || notes.get().map(|notes| view! { <p class="hint notes">{notes}</p> })}
    }
}

#[component]
fn Alert(console: Console, phase: Memo<Phase>) -> impl IntoView {
    let alert = move || match phase.get() {
        Phase::Failed(message) => view! { <p class="error">{message}</p> }.into_any(),
        Phase::Asking(question) => view! { <Consent console question /> }.into_any(),
        _ => ().into_any(),
    };
    view! { <div role="alert">{alert}</div> }
}

#[component]
fn Consent(console: Console, question: Question) -> impl IntoView {
    let (before, stressed, after, yes) = match &question {
        Question::Origin(origin) => (
            "This would download a model from ",
            origin.clone(),
            ", which is neither this site nor the default hub.".to_owned(),
            "Allow download",
        ),
        Question::Remote(origin) => (
            "A lane would send your prompt, and its key if it has one, to ",
            origin.clone(),
            ". It is one request for each answer that it is asked for.".to_owned(),
            "Send it",
        ),
        Question::Memory(Shortage { needed, device }) => (
            "These lanes may not fit in memory. They need ",
            format!("about {}", figures::bytes(*needed)),
            format!(
                ", estimated from the models’ sizes, and {}. Remove a lane, or choose a lower \
                 precision or a smaller model.",
                device.clause()
            ),
            "Try anyway",
        ),
    };
    view! {
        <p>{before}<b>{stressed}</b>{after}</p>
        <p class="choices">
            <button type="button" class="primary" on:click=move |_| console.allow(question.clone())>
                {yes}
            </button>
            <button type="button" on:click=move |_| console.stop()>
                "Not now"
            </button>
        </p>
    }
}

pub fn error_line(message: String) -> AnyView {
    view! {
        <p class="error" role="alert">
            {message}
        </p>
    }
    .into_any()
}
