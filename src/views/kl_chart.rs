//! The KL at each step of the lens's text.

use leptos::prelude::*;

use super::console::Console;
use crate::figures;

#[component]
pub fn KlChart(console: Console) -> impl IntoView {
    let scores = Memo::new(move |_| {
        let lens = console.lens.get();
        let positions = lens
            .iter()
            .filter_map(|lens| lens.predictions.get(console.focus.get()))
            .flat_map(|reading| &reading.positions);
        positions
            .filter_map(|position| position.score)
            .collect::<Vec<_>>()
    });
    let highest = Memo::new(move |_| scores.read().iter().map(|score| score.kl).reduce(f64::max));
    let bars = move |same_top: bool| {
        move || {
            let scores = scores.read();
            let top = highest.get()?.max(f64::MIN_POSITIVE);
            let width = 100.0 / scores.len() as f64;
            let bars = scores
                .iter()
                .enumerate()
                .filter(|(_, score)| score.same_top == same_top)
                .map(|(index, score)| {
                    let left = index as f64 * width;
                    let height = (score.kl / top * 84.0).max(1.5);
                    // A step with another top token also gets a flag, so that colour is not the
                    // only sign.
                    let flag = if same_top {
                        String::new()
                    } else {
                        format!("M{left:.3} 0h{:.3}v7H{left:.3}Z", width * 0.75)
                    };
                    format!("M{left:.3} 100v-{height:.1}h{:.3}V100Z{flag}", width * 0.75)
                });
            Some(bars.collect::<String>())
        }
    };
    view! {
        <figure class="kl">
            <svg
                viewBox="0 0 100 100"
                preserveAspectRatio="none"
                role="img"
                aria-label="KL divergence at each step"
            >
                <path class="same" d=bars(true) />
                <path class="other" d=bars(false) />
            </svg>
            <figcaption>
                "KL at each step"
                {move || highest.get().map(|kl| format!(", up to {}", figures::kl(kl)))}
                ". A flag marks another top token."
            </figcaption>
        </figure>
    }
}
