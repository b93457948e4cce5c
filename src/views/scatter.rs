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
    let plot = Plot::around(series, left);
    let ticks = [0.0, 0.5, 1.0].map(|share| plot.tick(share, across, up));
    let mut labels = Labels::clear_of(plot, series);
    let marks = (0..)
        .zip(series)
        .map(|(index, series)| plot.series(index, series, &mut labels))
        .collect_view();
    let summary = summary(across, up, series);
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

impl Series {
    fn drawn_points(&self) -> impl Iterator<Item = &Point> {
        self.points
            .iter()
            .filter(|point| (point.x + point.y).is_finite())
    }
}

/// The picture in words: its axes, and where each series ends.
fn summary(across: Axis, up: Axis, series: &[Series]) -> String {
    let mut sentences = vec![format!("{} against {}", up.0, across.0)];
    for series in series {
        if let Some(last) = series.drawn_points().last() {
            let x = format!("{} {}", across.1(last.x), across.0);
            let y = format!("{} {}", up.0, up.1(last.y));
            sentences.push(format!("{}: {x}, {y}", series.name));
        }
    }
    sentences.join(". ")
}

/// The values at the edges of the plotting area. The bottom is zero.
#[derive(Clone, Copy)]
struct Plot {
    left: f64,
    right: f64,
    top: f64,
}

impl Plot {
    fn around(series: &[Series], left: f64) -> Self {
        let points = || series.iter().flat_map(Series::drawn_points);
        let right = match left > 0.0 {
            true => points().map(|point| point.x * 1.03).fold(left, f64::max),
            false => round_end(points().map(|point| point.x * 1.05)),
        };
        let height = |point: &Point| match point.interval {
            Some((_, high)) => high.min(point.y * 2.0),
            None => point.y,
        };
        let top = round_end(points().map(height));
        Self { left, right, top }
    }

    fn x(self, value: f64) -> f64 {
        (LEFT + (value - self.left) / (self.right - self.left) * WIDTH).round()
    }

    fn y(self, value: f64) -> f64 {
        (BOTTOM - (value / self.top).min(1.0) * HEIGHT).round()
    }

    /// At this share of both axes.
    fn tick(self, share: f64, across: Axis, up: Axis) -> AnyView {
        let x = self.left + (self.right - self.left) * share;
        let y = self.top * share;
        view! {
            <path class="grid" d=format!("M{LEFT} {}h{WIDTH}", self.y(y)) />
            <text class="end" x=LEFT - 6.0 y=self.y(y) + 4.0>
                {up.1(y)}
            </text>
            <text x=self.x(x) y=BOTTOM + 28.0>
                {across.1(x)}
            </text>
        }
        .into_any()
    }

    fn series(self, index: usize, series: &Series, labels: &mut Labels) -> AnyView {
        let corner = |point: &Point| format!("{} {}", self.x(point.x), self.y(point.y));
        let corners: Vec<_> = series.drawn_points().map(corner).collect();
        let has_line = corners.len() > 1 && series.line != Line::None;
        let line = has_line.then(|| format!("M{}", corners.join("L")));
        let marks = series
            .drawn_points()
            .filter(|_| series.line != Line::Alone)
            .map(|point| self.mark(point, SIGNS[index % SIGNS.len()], labels))
            .collect_view();
        view! {
            <g class=format!("lane-{index}")>
                <path class="bar" class:dashed=series.line != Line::Solid d=line />
                {marks}
            </g>
        }
        .into_any()
    }

    fn mark(self, point: &Point, sign: &'static str, labels: &mut Labels) -> AnyView {
        let x = self.x(point.x);
        let y = self.y(point.y);
        let label = labels.place(&point.label, x, y, point.radius.unwrap_or(4.0));
        let bar = point
            .interval
            .map(|(low, high)| format!("M{x} {}V{}", self.y(low), self.y(high)));
        let sign = match point.radius {
            Some(radius) => view! { <circle cx=x cy=y r=radius /> }.into_any(),
            None => view! { <text class="sign" x=x y=y>{sign}</text> }.into_any(),
        };
        view! {
            <path class="bar" d=bar />
            {sign}
            <text class="label" x=label.x y=label.y>
                {point.label.clone()}
            </text>
        }
        .into_any()
    }
}

/// A round number that none of the values is above.
fn round_end(values: impl Iterator<Item = f64>) -> f64 {
    let most = values.filter(|&value| value > 0.0).reduce(f64::max);
    figures::axis_top(most.unwrap_or(1.0))
}

#[derive(Clone, Copy)]
struct Label {
    x: f64,
    y: f64,
    half_width: f64,
}

impl Label {
    fn overlaps(self, other: Self) -> bool {
        let is_level = (other.y - self.y).abs() < 13.0;
        is_level && (other.x - self.x).abs() < self.half_width + other.half_width
    }
}

/// The room that the points' signs take, and the labels that have been placed.
struct Labels(Vec<Label>);

impl Labels {
    fn clear_of(plot: Plot, series: &[Series]) -> Self {
        let marked = series.iter().filter(|series| series.line != Line::Alone);
        // A label's place is that of its baseline.
        let room = |point: &Point| Label {
            x: plot.x(point.x),
            y: plot.y(point.y) + 4.0,
            half_width: 4.0,
        };
        Self(marked.flat_map(Series::drawn_points).map(room).collect())
    }

    /// A label stays within the picture. It goes above its point, or else below, or else as far up
    /// as it must to be clear of all else.
    fn place(&mut self, text: &str, x: f64, y: f64, radius: f64) -> Label {
        let half_width = text.chars().count() as f64 * 3.6 + 1.5;
        let x = x.max(LEFT + half_width).min(460.0 - half_width);
        let at = |y| Label { x, y, half_width };
        let above = y - radius - 5.0;
        if text.is_empty() {
            return at(above);
        }
        let below = Some(y + radius + 14.0).filter(|&below| below <= BOTTOM + 14.0);
        let higher = (1..).map(|step| above - 4.0 * f64::from(step));
        let mut places = [above].into_iter().chain(below).chain(higher).map(at);
        let is_clear = |label: &Label| !self.0.iter().any(|&other| label.overlaps(other));
        let label = places.find(is_clear).unwrap_or(at(above));
        self.0.push(label);
        label
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_goes_below_where_another_point_is_above() {
        let point = |y| Point {
            x: 1.0,
            y,
            ..Point::default()
        };
        let series = [Series {
            points: vec![point(5.0), point(5.5)],
            ..Series::default()
        }];
        let plot = Plot::around(&series, 0.0);
        let mut labels = Labels::clear_of(plot, &series);
        let [lower, upper] = [5.0, 5.5].map(|value| plot.y(value));
        assert!(labels.place("low", plot.x(1.0), lower, 4.0).y > lower);
        assert!(labels.place("high", plot.x(1.0), upper, 4.0).y < upper);
    }
}
