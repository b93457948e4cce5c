//! The one bar of the job in hand, with the time that is left.

use leptos::prelude::*;
use photofinish_protocol::Origin;
use web_time::Instant;

use super::console::Console;
use crate::figures;
use crate::state::lane::Transfer;
use crate::state::outcomes::Outcomes;
use crate::state::race::Phase;

/// A pace that is known from less work than this is mostly noise.
const SETTLING_SECONDS: f64 = 2.0;

/// When the bar was first seen, and how many of how many steps were done by then.
#[derive(Clone, Copy)]
struct Outset {
    at: Instant,
    steps: (usize, usize),
}

fn seconds_left((first, _): (usize, usize), (done, all): (usize, usize), took: f64) -> Option<f64> {
    let pace = figures::ratio(took, done.checked_sub(first)? as f64)?;
    (took >= SETTLING_SECONDS && done < all).then(|| pace * (all - done) as f64)
}

#[component]
pub fn Progress(console: Console) -> impl IntoView {
    let steps = console.watch_all(|outcomes| outcomes.job.steps);
    let outset = StoredValue::new(None::<Outset>);
    let counted = Memo::new(move |_| {
        let goes_on = |earlier: &Outset| {
            let (first, of) = earlier.steps;
            steps
                .get()
                .is_some_and(|(done, all)| all == of && done > first)
        };
        let earlier = outset.get_value().filter(goes_on);
        let begun = |steps| Outset {
            at: Instant::now(),
            steps,
        };
        outset.set_value(earlier.or(steps.get().map(begun)));
        let (done, all) = steps.get()?;
        let share = done as f64 / all.max(1) as f64;
        let mut text = match console.phase.get() {
            Phase::Making => format!("{:.0}%", 100.0 * share),
            _ => format!("{done} of {all}"),
        };
        let left =
            |from: Outset| seconds_left(from.steps, (done, all), from.at.elapsed().as_secs_f64());
        if let Some(seconds) = earlier.and_then(left) {
            text += &format!(" · {}", figures::time_left(seconds));
        }
        Some((Some(share), text))
    });
    let loading = console.watch_all(|Outcomes { job, .. }| {
        let Some(transfer) = job.transfer() else {
            return (None, "Preparing the lanes".to_owned());
        };
        let share = |all: u64| transfer.bytes as f64 / all.max(1) as f64;
        (transfer.total.map(share), describe(transfer))
    });
    let now = move || counted.get().unwrap_or_else(|| loading.get());
    view! {
        <div class="loading">
            <progress aria-label="Progress" value=move || now().0></progress>
            <p>{move || now().1}</p>
        </div>
    }
}

fn describe(transfer: &Transfer) -> String {
    let file = &transfer.file;
    let bytes = figures::bytes(transfer.bytes);
    let total = transfer
        .total
        .map(|total| format!(" of {}", figures::bytes(total)))
        .unwrap_or_default();
    if let Some(seconds) = transfer.retry {
        return format!("The download of {file} has failed for now. Trying again in {seconds} s.");
    }
    if transfer.origin == Origin::Cache {
        return format!("Reading {file} from this device: {bytes}{total}");
    }
    let rate = transfer
        .bytes_per_s()
        .map(|rate| format!("{}/s", figures::bytes(rate as u64)));
    let parts = [
        Some(format!("Downloading {file}: {bytes}{total}")),
        rate,
        transfer.seconds_left().map(figures::time_left),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_goes_by_the_steps_that_were_seen() {
        assert_eq!(seconds_left((800, 1000), (850, 1000), 10.0), Some(30.0));
        for (steps, took) in [((0, 9), 5.0), ((1, 9), 0.5), ((9, 9), 5.0)] {
            assert_eq!(seconds_left((0, 9), steps, took), None);
        }
    }
}
