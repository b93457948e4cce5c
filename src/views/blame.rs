//! Where the error comes from: the KL that each kind of matrix, and each layer, adds alone.

use leptos::prelude::*;
use photofinish_protocol::lens::{Blame, Part};

use super::console::Console;
use super::status::Activity;
use crate::figures;
use crate::runner::Job;
use crate::state::lens::clipped;
use crate::state::race::{Panel, Race};

/// Every part reads these again.
const TOKENS: usize = 64;

fn job(race: &Race, lane: usize) -> Result<Job, String> {
    let dissector = race.dissector(lane).ok_or(
        "This needs a quantized lane beside an f32 lane of the same model. Choose “The ladder”, or compose them.",
    )?;
    let [fast, whole] = [lane, dissector].map(|lane| race.lanes[lane].outline.as_ref());
    // A hosted model has a file for each precision, and its f32 one is not rounded.
    if fast.is_some_and(|fast| fast.keeps_weights) && whole.is_some_and(|whole| whole.quantized.is_some()) {
        return Err(
            "This file is already quantized, so there is no error left to find. Load the model that it was made from."
                .into(),
        );
    }
    let window = race.lens().and_then(|lens| lens.windows.first()).filter(|window| !window.texts.is_empty());
    let window = window.ok_or("There is no text to measure on yet. Press Race first.")?;
    Ok(Job::Dissect { lane, dissector, window: clipped(window, window.first_scored() + TOKENS) })
}

#[component]
pub fn Blames(console: Console) -> impl IntoView {
    let blames = console.watch(|race| race.blames.clone());
    let dissected = console.watch(|race| race.dissected.map(|lane| (lane, race.precision(lane))));
    let measure = move |_| match console.race.with_untracked(|race| job(race, console.focus.get_untracked())) {
        Ok(job) => console.follow_up(job),
        Err(message) => console.fail(Panel::Blame, message),
    };
    let chart = move |is_layer: bool, class: &'static str| {
        move || {
            let shown: Vec<Blame> =
                blames.get().into_iter().filter(|one| matches!(one.part, Part::Layer(_)) == is_layer).collect();
            let worst = *shown.iter().max_by(|one, other| one.mean_kl.total_cmp(&other.mean_kl))?;
            let bar = |&Blame { part, mean_kl, .. }: &Blame| {
                let share = format!("{:.1}%", mean_kl / worst.mean_kl.max(f64::MIN_POSITIVE) * 100.0);
                view! {
                    <li title=format!("{part}: {}", figures::kl(mean_kl))>
                        <span>{part.to_string()}</span><i style=("--share", share)></i><span>{figures::kl(mean_kl)}</span>
                    </li>
                }
            };
            let caption =
                format!("By layer, from the first. The most is {}: {}.", worst.part, figures::kl(worst.mean_kl));
            Some(
                view! { <ul class=class>{shown.iter().map(bar).collect_view()}</ul>{is_layer.then(|| view! { <p class="hint">{caption}</p> })} },
            )
        }
    };
    let caption = move || match dissected.get() {
        Some((_, precision)) => format!(
            "The mean KL with only that part in {precision} and the rest in f32, over at most {TOKENS} tokens of the text above.{}",
            if precision.bits() < 8 { " The lane itself may keep its token table in int8." } else { "" }
        ),
        None => "Quantizes one kind of matrix, then one layer, at a time, and charts the KL that each adds.".to_owned(),
    };
    view! {
        <div class=move || format!("blame lane-{}", dissected.get().map_or(0, |dissected| dissected.0))>
            <div class="panel-head">
                <h3>"Where the error comes from"</h3>
                <button type="button" aria-disabled=move || console.is_busy().to_string() on:click=measure>
                    "Measure "{move || console.name(console.focus.get())}
                </button>
            </div>
            {chart(false, "by-kind")}
            {chart(true, "by-layer")}
            <p class="hint">{caption}</p>
            <Activity console panel=Panel::Blame />
        </div>
    }
}
