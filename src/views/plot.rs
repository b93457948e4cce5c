//! Speed against quality, with a point for each lane.

use leptos::prelude::*;
use photofinish_protocol::Estimate;

use super::console::Console;
use crate::figures;
use crate::state::race::Race;

// The plotting area within the picture.
const LEFT: f64 = 56.0;
const WIDTH: f64 = 370.0;
const BOTTOM: f64 = 196.0;
const HEIGHT: f64 = 160.0;
const LARGEST_RADIUS: f64 = 15.0;

#[derive(Clone, PartialEq)]
struct Point {
    name: String,
    speed: f64,
    loss: Estimate,
    bytes: u64,
}

/// The points, and whether their loss is a KL. If one lane has none, all are in bits per byte.
fn points(race: &Race) -> Option<(Vec<Point>, bool)> {
    let is_comparable = !race.lineup.rivals().any(|lane| race.has_same_weights(lane));
    let predictions = &race.lens().filter(|_| race.is_finished && is_comparable)?.predictions;
    let is_kl = race.lineup.rivals().all(|lane| predictions[lane].divergence.is_some());
    let point = |(lane, name): (usize, String)| {
        let kl =
            predictions[lane].divergence.map_or(Estimate { value: 0.0, low: 0.0, high: 0.0 }, |found| found.mean_kl);
        let loss = if is_kl { kl } else { predictions[lane].bits_per_byte? };
        Some(Point {
            name,
            speed: race.lanes[lane].solo()?.decode_tokens_per_s?,
            loss,
            bytes: race.lanes[lane].weight_bytes?,
        })
    };
    Some((race.names().into_iter().enumerate().map(point).collect::<Option<_>>()?, is_kl))
}

#[component]
pub fn Plot(console: Console) -> impl IntoView {
    let points = console.watch(points);
    view! {
        <figure class="plot">
            <h3>"Speed against quality"</h3>
            {move || points.get().map(|(points, is_kl)| picture(&points, is_kl))}
            <figcaption>
                "Further right is faster, and lower is better. A point’s area is the size of the lane’s weights, "
                "which is what your users would download. Its bar is the 95% interval."
            </figcaption>
        </figure>
    }
}

fn picture(points: &[Point], is_kl: bool) -> impl IntoView + use<> {
    let most = |measure: fn(&Point) -> f64| points.iter().map(measure).fold(1e-6, f64::max);
    let fastest = figures::axis_top(most(|point| point.speed * 1.05));
    let worst = figures::axis_top(most(|point| point.loss.high.min(point.loss.value * 2.0)));
    let x = move |speed: f64| (LEFT + speed / fastest * WIDTH).round();
    let y = move |loss: f64| (BOTTOM - (loss / worst).min(1.0) * HEIGHT).round();
    let (measure, write): (_, fn(f64) -> String) =
        if is_kl { ("mean KL", figures::kl) } else { ("bits per byte", figures::rate) };

    let mut labels: Vec<(f64, f64)> = Vec::new();
    let marks = points.iter().enumerate().map(|(lane, point)| {
        let radius = (point.bytes as f64 / most(|point| point.bytes as f64)).sqrt() * LARGEST_RADIUS;
        let (across, down) = (x(point.speed), y(point.loss.value));
        // A label moves up until it is clear of the earlier ones.
        let mut label = (across.clamp(LEFT + 50.0, LEFT + WIDTH - 30.0), down - radius - 5.0);
        while labels.iter().any(|other| (other.0 - label.0).abs() < 100.0 && (other.1 - label.1).abs() < 13.0) {
            label.1 -= 4.0;
        }
        labels.push(label);
        view! {
            <g class=format!("lane-{lane}")>
                <path class="bar" d=format!("M{across} {}V{}", y(point.loss.low), y(point.loss.high)) />
                <circle cx=across cy=down r=radius />
                <text class="label" x=label.0 y=label.1>{format!("{} · {}", point.name, figures::bytes(point.bytes))}</text>
            </g>
        }
    });
    let ticks = [0.0, 0.5, 1.0].map(|share| {
        view! {
            <path class="grid" d=format!("M{LEFT} {}h{WIDTH}", y(worst * share)) />
            <text class="end" x=LEFT - 6.0 y=y(worst * share) + 4.0>{write(worst * share)}</text>
            <text x=x(fastest * share) y=BOTTOM + 28.0>{(fastest * share).to_string()}</text>
        }
    });
    let told = |point: &Point| {
        format!(
            "{}: {} tokens per second, {measure} {}",
            point.name,
            figures::rate(point.speed),
            write(point.loss.value)
        )
    };
    let summary = points.iter().map(told).collect::<Vec<_>>().join(". ");
    view! {
        <svg viewBox="0 0 460 246" role="img" aria-label=summary>
            {ticks}
            <text class="start" x="0" y="12">{measure}</text>
            <text x=LEFT + WIDTH / 2.0 y="242">"tokens per second"</text>
            {marks.collect_view()}
        </svg>
    }
}
