//! The line above the track: what is happening, then the verdict or what went wrong.

use leptos::prelude::*;
use photofinish_protocol::Origin;

use super::console::Console;
use crate::figures;
use crate::race::{Phase, Transfer};
use crate::verdict::verdict;

#[component]
pub fn Status(console: Console) -> impl IntoView {
    let phase = console.phase;
    let verdict = console.watch(verdict);
    let doing = move || match phase.get() {
        Phase::Idle => "Press Race. The same model runs in int8 and in f32, and you see what the speed costs.",
        Phase::Loading => "Loading the model…",
        Phase::Racing => "Racing side by side…",
        Phase::Timing => "Timing each lane alone…",
        Phase::Scoring => "Comparing their predictions…",
        Phase::Stopped => "Stopped. Press Race to start again.",
        Phase::Asking(_) | Phase::Done | Phase::Failed(_) => "",
    };
    let findings = move || {
        let runs = verdict.get()?.into_iter();
        let runs = runs.map(|(text, is_finding)| view! { <span class:finding=is_finding>{text}</span> });
        Some(view! { <p class="verdict">{runs.collect_view()}</p> })
    };
    let alert = move || match phase.get() {
        Phase::Failed(message) => view! { <p class="error">{message}</p> }.into_any(),
        Phase::Asking(origin) => view! { <Consent console origin /> }.into_any(),
        _ => ().into_any(),
    };
    let notes = console.watch(|race| {
        let processor = race.processor.as_ref().and_then(|processor| processor.note.clone());
        [processor, race.notice.clone()].into_iter().flatten().collect::<Vec<_>>().join(" ")
    });

    // Live regions exist from the start and change once a phase, so a screen reader is not flooded.
    view! {
        <div class="status">
            <div role="status"><p class="doing">{doing}</p>{findings}</div>
            <div role="alert">{alert}</div>
            <Show when=move || phase.get() == Phase::Loading><Loading console /></Show>
            <p class="note" role="status">{notes}</p>
        </div>
    }
}

#[component]
fn Consent(console: Console, origin: String) -> impl IntoView {
    let allowed = origin.clone();
    view! {
        <p>
            "This race would download a model from "<b>{origin}</b>
            ", which is neither this site nor the default hub."
        </p>
        <p class="choices">
            <button type="button" class="primary" on:click=move |_| console.allow(allowed.clone())>
                "Allow download"
            </button>
            <button type="button" on:click=move |_| console.stop()>"Not now"</button>
        </p>
    }
}

#[component]
fn Loading(console: Console) -> impl IntoView {
    let transfer = console.watch(|race| race.transfer().cloned());
    let share =
        move || transfer.with(|now| now.as_ref().and_then(|now| Some(now.bytes as f64 / now.total?.max(1) as f64)));
    view! {
        <div class="loading">
            <progress aria-label="Loading the model" value=share></progress>
            <p>{move || transfer.with(|now| now.as_ref().map_or_else(|| "Preparing the lanes".to_owned(), describe))}</p>
        </div>
    }
}

fn describe(transfer: &Transfer) -> String {
    let (file, bytes) = (&transfer.file, figures::bytes(transfer.bytes));
    let total = transfer.total.map(|total| format!(" of {}", figures::bytes(total))).unwrap_or_default();
    if transfer.origin == Origin::Cache {
        return format!("Reading {file} from this device: {bytes}{total}");
    }
    let rate = transfer.bytes_per_s().map(|rate| format!("{}/s", figures::bytes(rate as u64)));
    let parts =
        [Some(format!("Downloading {file}: {bytes}{total}")), rate, transfer.seconds_left().map(figures::time_left)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
