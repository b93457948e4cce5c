//! The lens's three headline figures.

use leptos::prelude::*;

use super::console::Console;
use super::terms::explained;
use crate::figures::{self, UNMEASURED};
use crate::form::panel::Panel;
use crate::state::race::Race;

const SAME_WEIGHTS: &str = "both lanes hold the same weights";

#[component]
pub fn Scores(console: Console) -> impl IntoView {
    let found = Memo::new(move |_| {
        console
            .lens
            .get()?
            .predictions
            .get(console.focus.get())?
            .divergence
    });
    let parting = console.watch_examined(move |race| parting(race, console.focus.get()));
    let has_same_weights =
        console.watch_examined(move |race| race.has_same_weights(console.focus.get()));
    let rounding =
        console.watch_examined(|race| race.quantized_reference().map(|quantized| quantized.format));
    let picks = console.watch_examined(move |race| race.compares_picks(console.focus.get()));
    let named = move |of_tokens, of_picks| {
        Signal::derive(move || if picks.get() { of_picks } else { of_tokens })
    };
    let agreement = move || {
        let found = found.get()?;
        let same = (found.same_top.value * found.tokens as f64).round();
        Some((
            figures::percent(found.same_top.value),
            format!(
                "{same} of {}",
                figures::count(found.tokens, if picks.get() { "message" } else { "step" })
            ),
        ))
    };
    let kl = move || {
        let about = rounding
            .get()
            .map_or("; 0 is identical".to_owned(), |format| {
                format!(", against {format} weights")
            });
        Some((
            figures::kl(found.get()?.mean_kl.value),
            format!(
                "nats {}{about}",
                if picks.get() {
                    "over the labels"
                } else {
                    "per token"
                }
            ),
        ))
    };
    let score = move |found: Signal<_>| {
        let unmeasured = || Some((UNMEASURED.to_owned(), SAME_WEIGHTS.to_owned()));
        Signal::derive(move || {
            if has_same_weights.get() {
                unmeasured()
            } else {
                found.get()
            }
        })
    };
    view! {
        <dl class="scores" part="scores">
            <Score name=named("First different token", "Different answer") found=parting.into() />
            <Score name=named("Same top token", "Same label") found=score(Signal::derive(agreement)) />
            <Score name=named("Mean KL divergence", "KL divergence") found=score(Signal::derive(kl)) />
        </dl>
    }
}

fn parting(race: &Race, lane: usize) -> Option<(String, String)> {
    if race.panel == Panel::Text {
        return Some((
            UNMEASURED.to_owned(),
            "the lanes read your text, and write none".to_owned(),
        ));
    }
    let pair = [lane, race.lineup.reference];
    let have_ended = pair.iter().all(|&lane| {
        race.lanes
            .get(lane)
            .is_some_and(|lane| lane.completion.is_some())
    });
    let Some(index) = race.parting(lane) else {
        return have_ended.then(|| match race.has_reference_tokenizer(lane) {
            _ if race.has_same_weights(lane) => (UNMEASURED.to_owned(), SAME_WEIGHTS.to_owned()),
            true => ("none".to_owned(), "the two answers are the same".to_owned()),
            _ if pair.iter().any(|&lane| race.lineup.is_remote(lane)) => (
                UNMEASURED.to_owned(),
                "an endpoint shows only its text".to_owned(),
            ),
            false => (UNMEASURED.to_owned(), "the tokenizers differ".to_owned()),
        });
    };
    let names = race.names();
    let choices = pair.map(|lane| match &race.lanes[lane].split_at(Some(index))[1] {
        text if text.is_empty() => format!("{} ended", names[lane]),
        text if text.trim().is_empty() => {
            format!("{} wrote “{}”", names[lane], figures::visible(text))
        }
        text => format!(
            "{} wrote “{}”",
            names[lane],
            figures::visible(text.trim_start_matches(' '))
        ),
    });
    Some((format!("no. {}", index + 1), choices.join(", ")))
}

/// A figure, and a line about it.
#[component]
fn Score(name: Signal<&'static str>, found: Signal<Option<(String, String)>>) -> impl IntoView {
    view! {
        <div>
            <dt>{move || explained(name.get())}</dt>
            <dd>
                <b>{move || found.get().map_or_else(|| UNMEASURED.to_owned(), |found| found.0)}</b>
                <span>{move || found.get().map(|found| found.1)}</span>
            </dd>
        </div>
    }
}
