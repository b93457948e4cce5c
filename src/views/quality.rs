//! What the speed cost: where the answers part, and how the lanes' predictions differ.

use leptos::prelude::*;

use super::blame::Blames;
use super::console::Console;
use super::figures_table::FiguresTable;
use super::inspector::Inspector;
use super::plot::Plot;
use super::status::Activity;
use crate::figures::{self, UNMEASURED};
use crate::runner::Job;
use crate::state::race::{Panel, Race};

/// About 50,000 tokens, which is a quarter of an hour for the smallest model on a CPU.
const MAX_TEXT_BYTES: usize = 200_000;

const SAME_WEIGHTS: &str = "both lanes hold the same weights";

#[component]
pub fn Quality(console: Console) -> impl IntoView {
    view! {
        <section class=move || format!("panel quality focus-{}", console.focus.get()) aria-labelledby="quality">
            <div class="panel-head">
                <h2 id="quality" class="caption">"What the speed cost"</h2>
                <Focus console />
            </div>
            <Scores console />
            <KlChart console />
            <Inspector console />
            <FiguresTable console />
            <OwnText console />
            <div class="charts">
                <Plot console />
                <Blames console />
            </div>
        </section>
    }
}

#[component]
pub fn Scores(console: Console) -> impl IntoView {
    let found = Memo::new(move |_| console.lens.get()?.predictions.get(console.focus.get())?.divergence);
    let parting = console.watch(move |race| parting(race, console.focus.get()));
    let has_same_weights = console.watch(move |race| race.has_same_weights(console.focus.get()));
    let rounding = console.watch(|race| race.quantized_reference().map(|quantized| quantized.format));
    let agreement = move || {
        let found = found.get()?;
        let same = (found.same_top.value * found.tokens as f64).round();
        Some((figures::percent(found.same_top.value), format!("{same} of {}", figures::count(found.tokens, "step"))))
    };
    let kl = move || {
        let about =
            rounding.get().map_or("; 0 is identical".to_owned(), |format| format!(", against {format} weights"));
        Some((figures::kl(found.get()?.mean_kl.value), format!("nats per token{about}")))
    };
    let score = move |found: Signal<_>| {
        let unmeasured = || Some((UNMEASURED.to_owned(), SAME_WEIGHTS.to_owned()));
        Signal::derive(move || if has_same_weights.get() { unmeasured() } else { found.get() })
    };
    view! {
        <dl class="scores" part="scores">
            <Score name="First different token" found=parting.into() />
            <Score name="Same top token" found=score(Signal::derive(agreement)) />
            <Score name="Mean KL divergence" found=score(Signal::derive(kl)) />
        </dl>
    }
}

/// Chooses the lane that is held against the reference.
#[component]
fn Focus(console: Console) -> impl IntoView {
    let rivals = console.watch(|race| race.lineup.rivals().collect::<Vec<_>>());
    let reference = console.watch(|race| race.lineup.reference);
    let chip = move |lane: usize| {
        let is_pressed = move || (console.focus.get() == lane).to_string();
        view! {
            <button type="button" class="chip" aria-pressed=is_pressed on:click=move |_| console.chosen_focus.set(lane)>
                {move || console.name(lane)}
            </button>
        }
    };
    view! {
        <div class="chips" role="group" aria-label="Lane to look at">
            {move || rivals.get().into_iter().map(chip).collect_view()}
            <span class="hint">"against "{move || console.name(reference.get())}</span>
        </div>
    }
}

fn parting(race: &Race, lane: usize) -> Option<(String, String)> {
    let pair = [lane, race.lineup.reference];
    let have_ended = pair.iter().all(|&lane| race.lanes.get(lane).is_some_and(|lane| lane.completion.is_some()));
    let Some(index) = race.parting(lane) else {
        return have_ended.then(|| match race.has_reference_tokenizer(lane) {
            _ if race.has_same_weights(lane) => (UNMEASURED.to_owned(), SAME_WEIGHTS.to_owned()),
            true => ("none".to_owned(), "the two answers are the same".to_owned()),
            _ if pair.iter().any(|&lane| race.lineup.is_remote(lane)) => {
                (UNMEASURED.to_owned(), "an endpoint shows only its text".to_owned())
            }
            false => (UNMEASURED.to_owned(), "the tokenizers differ".to_owned()),
        });
    };
    let names = race.names();
    let choices = pair.map(|lane| match &race.lanes[lane].split_at(Some(index))[1] {
        text if text.is_empty() => format!("{} ended", names[lane]),
        text if text.trim().is_empty() => format!("{} wrote “{}”", names[lane], figures::visible(text)),
        text => format!("{} wrote “{}”", names[lane], figures::visible(text.trim_start_matches(' '))),
    });
    Some((format!("no. {}", index + 1), choices.join(", ")))
}

#[component]
fn OwnText(console: Console) -> impl IntoView {
    let text = RwSignal::new(String::new());
    let score = move |_| {
        let text = text.get_untracked();
        let job = match text.len() {
            _ if text.trim().is_empty() => Err("There is no text to score. Paste some first.".to_owned()),
            ..=MAX_TEXT_BYTES => Ok(Job::Text(text)),
            _ => Err(format!(
                "The text is over the limit of {}. Score a part of it here, or all of it with photofinish compare.",
                figures::bytes(MAX_TEXT_BYTES as u64)
            )),
        };
        console.run(Panel::Text, job);
    };
    view! {
        <details class="own-text">
            <summary>"Score a text of your own, for narrower intervals"</summary>
            <div class="prompt-row">
                <textarea
                    aria-label="Text to score"
                    dir="auto"
                    placeholder="Paste a few paragraphs like the ones your model will meet"
                    on:input:target=move |input| text.set(input.target().value())
                ></textarea>
                <button type="button" aria-disabled=move || console.is_busy().to_string() on:click=score>"Score it"</button>
            </div>
            <Activity console panel=Panel::Text />
        </details>
    }
}

/// A figure, and a line about it.
#[component]
fn Score(name: &'static str, found: Signal<Option<(String, String)>>) -> impl IntoView {
    view! {
        <div>
            <dt>{name}</dt>
            <dd>
                <b>{move || found.get().map_or_else(|| UNMEASURED.to_owned(), |found| found.0)}</b>
                <span>{move || found.get().map(|found| found.1)}</span>
            </dd>
        </div>
    }
}

#[component]
fn KlChart(console: Console) -> impl IntoView {
    let scores = Memo::new(move |_| {
        let lens = console.lens.get();
        let positions = lens
            .iter()
            .filter_map(|lens| lens.predictions.get(console.focus.get()))
            .flat_map(|reading| &reading.positions);
        positions.filter_map(|position| position.score).collect::<Vec<_>>()
    });
    let highest = Memo::new(move |_| scores.read().iter().map(|score| score.kl).reduce(f64::max));
    let bars = move |same_top: bool| {
        move || {
            let (scores, top) = (scores.read(), highest.get()?.max(f64::MIN_POSITIVE));
            let width = 100.0 / scores.len() as f64;
            let bars =
                scores.iter().enumerate().filter(|(_, score)| score.same_top == same_top).map(|(index, score)| {
                    let (left, height) = (index as f64 * width, (score.kl / top * 84.0).max(1.5));
                    // A step with another top token also gets a flag, so that colour is not the only sign.
                    let flag =
                        if same_top { String::new() } else { format!("M{left:.3} 0h{:.3}v7H{left:.3}Z", width * 0.75) };
                    format!("M{left:.3} 100v-{height:.1}h{:.3}V100Z{flag}", width * 0.75)
                });
            Some(bars.collect::<String>())
        }
    };
    view! {
        <figure class="kl">
            <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="KL divergence at each step">
                <path class="same" d=bars(true) />
                <path class="other" d=bars(false) />
            </svg>
            <figcaption>
                "KL at each step"
                {move || highest.get().map(|kl| format!(", up to {}", figures::kl(kl)))}
                ". A flag marks another top token."
            </figcaption>
        </figure>
    }
}
