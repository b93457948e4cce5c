//! Points against two axes. A series has a shape as well as a colour.

use leptos::prelude::*;

use crate::figures;

// The plotting area within the picture.
const LEFT: f64 = 56.0;
const WIDTH: f64 = 370.0;
const BOTTOM: f64 = 196.0;
const HEIGHT: f64 = 160.0;
const SIGNS: [&str; 5] = ["●", "■", "▲", "◆", "▼"];

/// Its name with the unit, and how a value is written.
pub type Axis = (&'static str, fn(f64) -> String);

#[derive(Clone, Default, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub label: String,
    /// Makes it a disc in place of the series' sign.
    pub radius: Option<f64>,
    /// The ends of an upright bar.
    pub interval: Option<(f64, f64)>,
}

/// What there is between a series' points.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Line {
    #[default]
    Solid,
    Dashed,
    None,
    /// Dashed, and the points themselves have no signs.
    Alone,
}

#[derive(Clone, Default, PartialEq)]
pub struct Series {
    pub name: String,
    pub line: Line,
    pub points: Vec<Point>,
}

/// Both axes start at zero.
pub fn scatter(across: Axis, up: Axis, series: &[Series]) -> AnyView {
    scatter_from(0.0, across, up, series)
}

pub fn scatter_from(left: f64, across: Axis, up: Axis, series: &[Series]) -> AnyView {
    fn points(series: &Series) -> impl Iterator<Item = &Point> {
        series
            .points
            .iter()
            .filter(|point| (point.x + point.y).is_finite())
    }
    let top = |measure: fn(&Point) -> f64| {
        figures::axis_top(
            series
                .iter()
                .flat_map(points)
                .map(measure)
                .filter(|&most| most > 0.0)
                .reduce(f64::max)
                .unwrap_or(1.0),
        )
    };
    let rightmost = || {
        series
            .iter()
            .flat_map(points)
            .map(|point| point.x * 1.03)
            .fold(left, f64::max)
    };
    let right = if left > 0.0 {
        rightmost()
    } else {
        top(|point| point.x * 1.05)
    };
    let top = top(|point| {
        point
            .interval
            .map_or(point.y, |(_, high)| high.min(point.y * 2.0))
    });
    let x = move |value: f64| (LEFT + (value - left) / (right - left) * WIDTH).round();
    let y = move |value: f64| (BOTTOM - (value / top).min(1.0) * HEIGHT).round();

    let mut labels: Vec<(f64, f64, f64)> = Vec::new();
    let marks = series.iter().enumerate().map(|(index, series)| {
        let mark = |point: &Point| {
            let at_x = x(point.x);
            let at_y = y(point.y);
            let half = point.label.chars().count() as f64 * 3.6;
            // A label moves up until it is clear of the earlier ones.
            let label_x = at_x.max(LEFT + half).min(460.0 - half);
            let mut label_y = at_y - point.radius.unwrap_or(4.0) - 5.0;
            while half > 0.0
                && labels.iter().any(|other| {
                    (other.0 - label_x).abs() < half + other.2 && (other.1 - label_y).abs() < 13.0
                })
            {
                label_y -= 4.0;
            }
            labels.extend((half > 0.0).then_some((label_x, label_y, half)));
            let sign = match point.radius {
                Some(radius) => view! { <circle cx=at_x cy=at_y r=radius /> }.into_any(),
                None => view! {
                    <text class="sign" x=at_x y=at_y>
                        {SIGNS[index % SIGNS.len()]}
                    </text>
                }
                .into_any(),
            };
            view! {
                <path
                    class="bar"
                    d=point.interval.map(|(low, high)| format!("M{at_x} {}V{}", y(low), y(high)))
                />
                {sign}
                <text class="label" x=label_x y=label_y>
                    {point.label.clone()}
                </text>
            }
        };
        let line: Vec<_> = points(series)
            .map(|point| format!("{} {}", x(point.x), y(point.y)))
            .collect();
        view! {
            <g class=format!("lane-{index}")>
                <path
                    class="bar"
                    class:dashed=series.line != Line::Solid
                    d=(line.len() > 1 && series.line != Line::None)
                        .then(|| format!("M{}", line.join("L")))
                />
                {points(series).filter(|_| series.line != Line::Alone).map(mark).collect_view()}
            </g>
        }
    });
    let ticks = [0.0, 0.5, 1.0].map(|share| {
        view! {
            <path class="grid" d=format!("M{LEFT} {}h{WIDTH}", y(top * share)) />
            <text class="end" x=LEFT - 6.0 y=y(top * share) + 4.0>
                {up.1(top * share)}
            </text>
            <text x=x(left + (right - left) * share) y=BOTTOM + 28.0>
                {across.1(left + (right - left) * share)}
            </text>
        }
    });
    let marks = marks.collect_view();
    let told = |series: &Series| {
        let point = points(series).last()?;
        Some(format!(
            "{}: {} {}, {} {}",
            series.name,
            across.1(point.x),
            across.0,
            up.0,
            up.1(point.y)
        ))
    };
    let summary = [format!("{} against {}", up.0, across.0)]
        .into_iter()
        .chain(series.iter().filter_map(told));
    let summary = summary.collect::<Vec<_>>().join(". ");
    view! {
        <svg class="scatter" viewBox="0 0 460 246" role="img" aria-label=summary>
            {ticks}
            <text class="start" x="0" y="12">
                {up.0}
            </text>
            <text x=LEFT + WIDTH / 2.0 y="242">
                {across.0}
            </text>
            {marks}
        </svg>
    }
    .into_any()
}

pub fn legend(series: &[Series]) -> AnyView {
    let entry = |(index, series): (usize, &Series)| {
        view! {
            <span>
                <i class=format!("lane-{index}") aria-hidden="true">
                    {if series.line == Line::Alone { "╌" } else { SIGNS[index % SIGNS.len()] }}
                </i>
                " "
                {series.name.clone()}
            </span>
        }
    };
    view! { <p class="legend">{series.iter().enumerate().map(entry).collect_view()}</p> }.into_any()
}
