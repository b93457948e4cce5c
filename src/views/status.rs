//! What is happening, then the verdict or what went wrong: above the track, or in the panel that a job came from.

use leptos::prelude::*;
use photofinish_protocol::Origin;

use super::console::Console;
use crate::figures;
use crate::state::lane::Transfer;
use crate::state::offer::{Offer, offers};
use crate::state::race::{Panel, Phase, Question, Race, UNFAIR};
use crate::state::verdict::verdict;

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
        Phase::Stopped => "Stopped.",
        Phase::Idle | Phase::Asking(_) | Phase::Done | Phase::Failed(_) => "",
    }
}

#[component]
pub fn Board(console: Console) -> impl IntoView {
    let phase = console.watch(|race| if race.panel == Panel::Race { race.phase.clone() } else { Phase::Idle });
    let verdict = console.watch(verdict);
    let is_quiet = move || matches!(phase.get(), Phase::Idle | Phase::Done);
    let has_head_start = console.watch(|race| race.lanes.iter().any(|lane| !lane.tokens.is_empty()));
    let doing = move || match phase.get() {
        Phase::Loading if has_head_start.get() => "The smallest lane writes first. All race once the rest has arrived…",
        Phase::Idle if verdict.read().is_empty() => {
            "Press Race. Every lane gets the same prompt, and you see what the speed costs."
        }
        Phase::Stopped => "Stopped. Press Race to start again.",
        phase => doing(&phase),
    };
    let findings = move || {
        let run = |(text, is_finding)| view! { <span class:finding=is_finding>{text}</span> };
        let sentence =
            |runs: Vec<(String, bool)>| view! { <p class="verdict">{runs.into_iter().map(run).collect_view()}</p> };
        is_quiet().then(|| verdict.get().into_iter().map(sentence).collect_view())
    };
    let rivals = console.watch(|race| race.lineup.rivals().count().to_string());

    // Live regions exist from the start and change once a phase, so a screen reader is not flooded.
    view! {
        <div class="status" part="status" style=("--rivals", rivals)>
            <div role="status"><p class="doing">{doing}</p>{findings}</div>
            <Alert console phase />
            <Show when=move || phase.get() == Phase::Loading><Progress console /></Show>
            <Notes console />
            <Offers console />
        </div>
    }
}

#[component]
fn Offers(console: Console) -> impl IntoView {
    // They outlast a failure in another panel.
    let is_over = |race: &Race| race.phase == Phase::Done || (race.is_finished && !race.phase.is_busy());
    let offers = console.watch(move |race| if is_over(race) { offers(race) } else { Vec::new() });
    let button = move |offer: Offer| {
        let label = offer.label();
        let take = move |_| {
            console.form.update(|form| offer.take(form));
            console.start();
        };
        view! { <button type="button" class="link" on:click=take>{label}</button> }
    };
    view! { <p class="offers">{move || offers.get().into_iter().map(button).collect_view()}</p> }
}

#[component]
pub fn Notes(console: Console) -> impl IntoView {
    let notes = console.watch(|race| {
        let mut notes: Vec<_> = race.lanes.iter().filter_map(|lane| lane.processor.as_ref()?.note.clone()).collect();
        for (lane, spec) in
            race.lineup.lanes.iter().enumerate().filter(|(lane, spec)| spec.precision != race.precision(*lane))
        {
            notes.push(format!(
                "{} is already quantized, so it keeps its values and runs in {}.",
                spec.source.title,
                race.precision(lane)
            ));
        }
        notes.extend(race.notice.clone());
        notes.extend((race.panel == Panel::Lab && !race.is_fairly_timed(Panel::Lab)).then(|| UNFAIR.into()));
        figures::distinct(notes)
    });
    view! { <p class="note" role="status">{notes}</p> }
}

/// Like the board, for a job that was started further down the page.
#[component]
pub fn Activity(console: Console, panel: Panel) -> impl IntoView {
    let is_ours = console.watch(move |race| race.panel == panel);
    let phase = console.phase;
    view! {
        <Show when=move || is_ours.get()>
            <div class="activity">
                <p role="status">{move || doing(&phase.read())}</p>
                <Alert console phase />
                <Show when=move || console.is_busy()>
                    <Progress console />
                    <button type="button" on:click=move |_| console.stop()>"Stop"</button>
                </Show>
            </div>
        </Show>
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
        Question::Memory { needed, device } => (
            "These lanes may not fit in memory. They need ",
            format!("about {}", figures::bytes(*needed)),
            format!(
                ", estimated from the models’ sizes, and this device reports {} in all. Remove a lane, or choose a lower precision.",
                figures::bytes(*device)
            ),
            "Try anyway",
        ),
    };
    view! {
        <p>{before}<b>{stressed}</b>{after}</p>
        <p class="choices">
            <button type="button" class="primary" on:click=move |_| console.allow(question.clone())>{yes}</button>
            <button type="button" on:click=move |_| console.stop()>"Not now"</button>
        </p>
    }
}

#[component]
fn Progress(console: Console) -> impl IntoView {
    let now = console.watch(|race| match (race.steps, race.transfer()) {
        (Some((done, all)), _) => (Some(done as f64 / all.max(1) as f64), format!("{done} of {all}")),
        (None, Some(transfer)) => {
            (transfer.total.map(|all| transfer.bytes as f64 / all.max(1) as f64), describe(transfer))
        }
        (None, None) => (None, "Preparing the lanes".to_owned()),
    });
    view! {
        <div class="loading">
            <progress aria-label="Progress" value=move || now.read().0></progress>
            <p>{move || now.get().1}</p>
        </div>
    }
}

fn describe(transfer: &Transfer) -> String {
    let (file, bytes) = (&transfer.file, figures::bytes(transfer.bytes));
    let total = transfer.total.map(|total| format!(" of {}", figures::bytes(total))).unwrap_or_default();
    if let Some(seconds) = transfer.retry {
        return format!("The download of {file} has failed for now. Trying again in {seconds} s.");
    }
    if transfer.origin == Origin::Cache {
        return format!("Reading {file} from this device: {bytes}{total}");
    }
    let rate = transfer.bytes_per_s().map(|rate| format!("{}/s", figures::bytes(rate as u64)));
    let parts =
        [Some(format!("Downloading {file}: {bytes}{total}")), rate, transfer.seconds_left().map(figures::time_left)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
