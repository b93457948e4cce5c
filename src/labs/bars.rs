//! Named bars on one scale, each with its figure.

use leptos::prelude::*;

pub struct Bar {
    pub name: String,
    pub value: f64,
    pub text: String,
    /// A mark on the bar's rail.
    pub limit: Option<f64>,
}

pub fn bars(bars: Vec<Bar>) -> AnyView {
    let values = bars
        .iter()
        .flat_map(|bar| [bar.value, bar.limit.unwrap_or(0.0)]);
    let top = values
        .filter(|value| value.is_finite())
        .fold(1e-9, f64::max);
    let share = |value: f64| format!("{:.2}%", (100.0 * value / top).min(100.0));
    let row = |(index, bar): (usize, Bar)| {
        view! {
            <span>{bar.name}</span>
            <svg class=format!("lane-{index}") aria-hidden="true">
                <rect width=share(bar.value) height="100%" />
                {bar
                    .limit
                    .map(|limit| {
                        view! { <line x1=share(limit) x2=share(limit) y1="0" y2="100%" /> }
                    })}
            </svg>
            <b>{bar.text}</b>
        }
    };
    view! { <div class="bars">{bars.into_iter().enumerate().map(row).collect_view()}</div> }
        .into_any()
}
