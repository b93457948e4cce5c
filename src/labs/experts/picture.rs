//! The experts that each token woke, and the lab's charts and tables.

use leptos::prelude::*;
use photofinish_protocol::Divergence;

use super::findings::median;
use crate::figures::{self, UNMEASURED, amount};
use crate::labs::bars::{Bar, bars};
use crate::state::findings::experts::{Batch, Experts, Token, Width};
use crate::views::scatter::{Point, Series, scatter};
use crate::views::table::{estimate, table, texts};

const SHOWN_TOKENS: usize = 24;

fn grid(Token { text, layers }: &Token, experts: usize) -> AnyView {
    let cell = |layer: usize| move |expert: &u8| format!("M{expert} {layer}h1v1h-1z");
    let cells: String = layers
        .iter()
        .enumerate()
        .flat_map(|(layer, chosen)| chosen.iter().map(cell(layer)))
        .collect();
    let first: Vec<_> = layers
        .iter()
        .take(1)
        .flatten()
        .map(|expert| (expert + 1).to_string())
        .collect();
    let about = format!("In the first layer, experts {}", figures::listed(&first));
    view! {
        <figure>
            <svg
                class="lane-0"
                viewBox=format!("0 0 {experts} {}", layers.len())
                preserveAspectRatio="none"
                role="img"
                aria-label=about
            >
                <path d=cells />
            </svg>
            <figcaption>
                <bdi>{figures::visible(text.trim_start_matches(' '))}</bdi>
            </figcaption>
        </figure>
    }
    .into_any()
}

fn speeds(found: &Experts) -> AnyView {
    let bar = |name: &String, rate: Option<f64>| {
        Some(Bar {
            name: name.clone(),
            value: rate?,
            text: format!("{} tokens/s", amount(rate?)),
            limit: None,
        })
    };
    let rivals = found
        .rivals
        .iter()
        .map(|rival| bar(&rival.name, median(&rival.rates)));
    bars(
        [bar(&found.name, found.rate())]
            .into_iter()
            .chain(rivals)
            .flatten()
            .collect(),
    )
}

fn widths(found: &Experts) -> AnyView {
    let kl = |width: &Width| Divergence::of(&width.scores).map(|found| found.mean_kl);
    let point = |(count, width): (usize, &Width)| {
        let (y, interval) = kl(width).map_or((0.0, None), |kl| (kl.value, Some((kl.low, kl.high))));
        Some(Point {
            x: median(&width.rates)?,
            y,
            interval,
            label: count.to_string(),
            radius: None,
        })
    };
    let points = (1..).zip(&found.widths).filter_map(point).collect();
    let series = Series {
        name: "Experts for a token".into(),
        points,
        ..Series::default()
    };
    let row = |(count, width): (usize, &Width)| {
        let name = figures::count(count, "expert")
            + if count == found.trained {
                ", the reference"
            } else {
                ""
            };
        let mut cells = texts([name, amount(median(&width.rates).unwrap_or(f64::NAN))]);
        cells.push(estimate(kl(width), figures::kl));
        cells.push(estimate(
            Divergence::of(&width.scores).map(|found| found.same_top),
            figures::percent,
        ));
        cells
    };
    view! {
        <div class="pair">
            <figure>
                {scatter(("Tokens/s", figures::significant), ("Mean KL", figures::kl), &[series])}
                <figcaption>
                    "Each point is a count of experts for a token. Its bar is the 95% interval."
                </figcaption>
            </figure>
            <div>{speeds(found)}</div>
        </div>
        {table(
            "Each count of experts",
            &["For a token", "Tokens/s", "Mean KL", "Same top token"],
            (1..).zip(&found.widths).map(row).collect(),
        )}
    }
    .into_any()
}

fn batches(found: &Experts) -> AnyView {
    let mut headings = ["Batch", "Experts awake", "Tokens/s in all"]
        .map(String::from)
        .to_vec();
    headings.extend(
        found
            .rivals
            .iter()
            .map(|rival| format!("Speed ÷ {}", rival.name)),
    );
    let row = |batch: &Batch| {
        let ratio = |rival: &Option<f64>| {
            batch
                .rate
                .zip(*rival)
                .and_then(|(ours, theirs)| figures::ratio(ours, theirs))
        };
        let ratios = batch
            .rivals
            .iter()
            .map(|rival| ratio(rival).map_or(UNMEASURED.into(), |ratio| format!("{ratio:.2}×")));
        let own = [
            format!("{} at once", batch.width),
            figures::percent(batch.awake),
            amount(batch.rate.unwrap_or(f64::NAN)),
        ];
        texts(own.into_iter().chain(ratios))
    };
    table(
        "Each size of batch",
        &headings,
        found.batches.iter().map(row).collect(),
    )
}

pub fn picture(found: &Experts) -> AnyView {
    if found.tokens.is_empty() {
        return ().into_any();
    }
    let bar = |(name, bytes): (&str, u64)| Bar {
        name: name.into(),
        value: bytes as f64,
        text: figures::bytes(bytes),
        limit: None,
    };
    view! {
        <p class="hint">
            "The experts that each token woke after "{figures::excerpt(&found.prompt)}
            ". A row is a layer, the first on top, and a column is an expert."
        </p>
        <div class="experts">
            {found
                .tokens
                .iter()
                .take(SHOWN_TOKENS)
                .map(|token| grid(token, found.experts))
                .collect_view()}
        </div>
        {bars([("Read for a token", found.read_bytes), ("Held", found.held_bytes)].map(bar).into())}
        {widths(found)}
        {(!found.batches.is_empty()).then(|| batches(found))}
    }
    .into_any()
}
