//! Speed against quality, with a point for each lane.

use leptos::prelude::*;
use photofinish_protocol::Estimate;

use super::console::Console;
use super::scatter::{Axis, Line, Point, Series, scatter};
use crate::figures;
use crate::state::race::Race;

const LARGEST_RADIUS: f64 = 15.0;

/// The points, and whether their loss is a KL. If one lane has none, all are in bits per byte.
/// `race` has the speeds, and `examined` the lens, which may be on the visitor's own text.
fn points(race: &Race, examined: &Race) -> Option<(Vec<Series>, bool)> {
    let is_comparable = race.lineup == examined.lineup
        && !race.lineup.rivals().any(|lane| race.has_same_weights(lane));
    let predictions = &examined
        .lens
        .as_ref()
        .filter(|_| race.is_finished && is_comparable)?
        .predictions;
    let is_kl = race
        .lineup
        .rivals()
        .all(|lane| predictions[lane].divergence.is_some());
    let largest = race
        .lanes
        .iter()
        .filter_map(|lane| lane.weight_bytes)
        .max()?;
    let series = |(lane, name): (usize, String)| {
        let kl = predictions[lane].divergence.map_or(
            Estimate {
                value: 0.0,
                low: 0.0,
                high: 0.0,
            },
            |found| found.mean_kl,
        );
        let loss = if is_kl {
            kl
        } else {
            predictions[lane].bits_per_byte?
        };
        let bytes = race.lanes[lane].weight_bytes?;
        let point = Point {
            x: race.lanes[lane].solo()?.decode_tokens_per_s?,
            y: loss.value,
            label: format!("{name} · {}", figures::bytes(bytes)),
            radius: Some((bytes as f64 / largest as f64).sqrt() * LARGEST_RADIUS),
            interval: Some((loss.low, loss.high)),
        };
        Some(Series {
            name,
            line: Line::Solid,
            points: vec![point],
        })
    };
    Some((
        race.names()
            .into_iter()
            .enumerate()
            .map(series)
            .collect::<Option<_>>()?,
        is_kl,
    ))
}

#[component]
pub fn Plot(console: Console) -> impl IntoView {
    let points = console
        .watch_examined(move |examined| points(console.outcomes.read_untracked().race(), examined));
    let picks = console.watch(|race| race.compares_picks(0));
    let picture = move |(series, is_kl): (Vec<Series>, bool)| {
        let loss: Axis = if is_kl {
            ("mean KL", figures::kl)
        } else {
            ("bits per byte", figures::rate)
        };
        let speed = if picks.get() {
            "messages per second"
        } else {
            "tokens per second"
        };
        scatter((speed, figures::significant), loss, &series)
    };
    view! {
        <figure class="plot">
            <h3>"Speed against quality"</h3>
            {move || points.get().map(picture)}
            <figcaption>
                "Further right is faster, and lower is better. A point’s area is the size of the \
                 lane’s weights, which is what your users would download. Its bar is the 95% \
                 interval."
            </figcaption>
        </figure>
    }
}
