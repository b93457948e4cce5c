//! What the speed cost: where the answers part, and how the lanes' predictions differ.

use leptos::prelude::*;

use super::console::Console;
use crate::figures::{self, UNMEASURED};
use crate::race::{PRECISIONS, Race};

#[component]
pub fn Quality(console: Console) -> impl IntoView {
    let lens = console.watch(Race::lens);
    let parting = console.watch(parting);
    let agreement = move || {
        let lens = lens.get()?;
        let same = (lens.top1_agreement * lens.tokens as f64).round();
        Some((figures::percent(lens.top1_agreement), format!("{same} of {}", figures::count(lens.tokens, "step"))))
    };
    let kl = move || Some((figures::kl(lens.get()?.mean_kl), "nats per token; 0 is identical".to_owned()));
    view! {
        <section class="panel quality" aria-labelledby="quality">
            <h2 id="quality" class="caption">"What the speed cost"</h2>
            <dl class="scores">
                <Score name="First different token" found=parting.into() />
                <Score name="Same top token" found=Signal::derive(agreement) />
                <Score name="Mean KL divergence" found=Signal::derive(kl) />
            </dl>
            <KlChart console />
        </section>
    }
}

fn parting(race: &Race) -> Option<(String, String)> {
    let Some(index) = race.first_divergence() else {
        let both_ended = race.lanes.iter().all(|lane| lane.completion.is_some());
        return both_ended.then(|| ("none".to_owned(), "the two answers are the same".to_owned()));
    };
    let choices = [0, 1].map(|lane| match &race.lanes[lane].split_at(Some(index))[1] {
        text if text.is_empty() => format!("{} ended", PRECISIONS[lane]),
        text if text.trim().is_empty() => format!("{} wrote “{}”", PRECISIONS[lane], figures::visible(text)),
        text => format!("{} wrote “{}”", PRECISIONS[lane], figures::visible(text.trim_start_matches(' '))),
    });
    Some((format!("no. {}", index + 1), choices.join(", ")))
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
    let scores = console.watch(|race| race.lens().map(|_| race.scores.clone()).unwrap_or_default());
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
                "KL at each step of the f32 answer"
                {move || highest.get().map(|kl| format!(", up to {}", figures::kl(kl)))}
                ". A flag marks another top token."
            </figcaption>
        </figure>
    }
}
