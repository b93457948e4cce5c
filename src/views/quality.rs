//! What the speed cost: where the answers part, and how the lanes' predictions differ. Most of it
//! loads with the first race.

use std::rc::Rc;

use leptos::prelude::*;
use wasm_split_helpers::wasm_split;

use super::blame::Blames;
use super::console::{Console, LaterJob};
use super::controls::take_shortcut;
use super::figures_table::FiguresTable;
use super::inspector::Inspector;
use super::kl_chart::KlChart;
use super::later::{Part, once_needed};
use super::navigation::scroll_to;
use super::plot::Plot;
use super::scores::Scores;
use super::status::{Activity, InputsLine, phase_in, run_with};
use crate::figures;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::runner::scoring;
use crate::state::outcomes::Outcomes;
use crate::state::race::Phase;

/// About 50,000 tokens, which is a quarter of an hour for the smallest model on a CPU.
const MAX_TEXT_BYTES: usize = 200_000;

#[component]
pub fn Quality(console: Console) -> impl IntoView {
    let has_run = console.watch_all(|outcomes| {
        [Panel::Race, Panel::Text]
            .iter()
            .any(|&panel| outcomes.shown(panel).is_some())
    });
    let said = console.watch_examined(move |race| run_with(Some(race), &console.form.read()));
    view! {
        <section
            class=move || format!("panel quality focus-{}", console.focus.get())
            aria-labelledby="quality"
        >
            <div class="panel-head">
                <h2 id="quality" class="caption">
                    "What the speed cost"
                </h2>
                <Subject console />
                <Focus console />
            </div>
            <InputsLine said />
            <Scores console />
            <p class="inspector empty" hidden=move || console.lens.read().is_some()>
                "After a race, every token of the answer can be inspected here."
            </p>
            {once_needed(console, move || has_run.get(), || Box::pin(lens()))}
            <OwnText console />
        </section>
    }
}

#[wasm_split(lens, fallible)]
fn lens() -> Part {
    Ok(|console| {
        // Encoders pick an answer whole, which leaves no token to inspect.
        let has_tokens =
            console.watch_examined(move |race| !race.compares_picks(console.focus.get()));
        view! {
            <Show when=move || has_tokens.get()>
                <KlChart console />
                <Inspector console />
                <FiguresTable console />
            </Show>
            <div class="charts">
                <Plot console />
                <Show when=move || has_tokens.get()>
                    <Blames console />
                </Show>
            </div>
        }
        .into_any()
    })
}

/// Chooses between the race's answer and the visitor's text, once both have been scored.
#[component]
fn Subject(console: Console) -> impl IntoView {
    let subjects = [
        (Panel::Race, "The race’s answer"),
        (Panel::Text, "Your text"),
    ];
    let is_scored = |outcomes: &Outcomes, panel| {
        outcomes
            .shown(panel)
            .is_some_and(|race| race.lens.is_some())
    };
    let has_both = console.watch_all(move |outcomes| {
        subjects
            .iter()
            .all(|subject| is_scored(outcomes, subject.0))
    });
    let chips = subjects.map(|(panel, label)| {
        let is_pressed = move || (console.examined.get() == panel).to_string();
        view! {
            <button
                type="button"
                class="chip"
                aria-pressed=is_pressed
                on:click=move |_| console.examined.set(panel)
            >
                {label}
            </button>
        }
    });
    view! {
        <div class="chips" role="group" aria-label="Text to look at" hidden=move || !has_both.get()>
            {chips}
        </div>
    }
}

/// Chooses the lane that is held against the reference.
#[component]
fn Focus(console: Console) -> impl IntoView {
    let names = console.watch_examined(|race| race.names());
    let reference = console.watch_examined(|race| race.lineup.reference);
    let chip = move |(lane, name): (usize, String)| {
        let is_pressed = move || (console.focus.get() == lane).to_string();
        view! {
            <button
                type="button"
                class="chip"
                aria-pressed=is_pressed
                on:click=move |_| console.chosen_focus.set(lane)
            >
                {name}
            </button>
        }
    };
    view! {
        <div class="chips" role="group" aria-label="Lane to look at">
            {move || {
                names
                    .get()
                    .into_iter()
                    .enumerate()
                    .filter(|lane| lane.0 != reference.get())
                    .map(chip)
                    .collect_view()
            }}
            <span class="hint">"against "{move || names.read().get(reference.get()).cloned()}</span>
        </div>
    }
}

#[wasm_split(lens, fallible)]
fn scoring_job(form: Form) -> LaterJob {
    Ok(match form.text.len() {
        _ if form.text.trim().is_empty() => {
            Err("There is no text to score. Paste some first.".to_owned())
        }
        ..=MAX_TEXT_BYTES => Ok(Rc::new(scoring::OwnText(form.text))),
        _ => Err(format!(
            "The text is over the limit of {}. Score a part of it here, or all of it with \
             photofinish compare.",
            figures::bytes(MAX_TEXT_BYTES as u64)
        )),
    })
}

#[component]
fn OwnText(console: Console) -> impl IntoView {
    let form = console.form;
    let score = move || console.run_later(Panel::Text, scoring_job);
    // Its figures are above it, and push it down as they come.
    let phase = phase_in(console, Panel::Text);
    Effect::watch(
        move || phase.get() == Phase::Done,
        |&is_done, _, _| {
            if is_done {
                request_animation_frame(|| scroll_to("quality"));
            }
        },
        false,
    );
    view! {
        <details
            id="own-text"
            class="own-text"
            open=!form.read_untracked().text.is_empty()
            on:keydown=move |key| _ = take_shortcut(&key).then(score)
        >
            <summary>"Score a text of your own, for narrower intervals"</summary>
            <div class="prompt-row">
                <textarea
                    aria-label="Text to score"
                    dir="auto"
                    placeholder="Paste a few paragraphs like the ones your model will meet"
                    prop:value=move || form.read().text.to_string()
                    on:input:target=move |input| form.write().text = input.target().value().into()
                ></textarea>
                <button
                    type="button"
                    aria-disabled=move || console.is_busy().to_string()
                    on:click=move |_| score()
                >
                    "Score it"
                </button>
            </div>
            <Activity console panel=Panel::Text />
        </details>
    }
}
