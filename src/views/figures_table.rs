//! Every lane's figures from the lens, each with its interval.

use leptos::prelude::*;
use photofinish_protocol::Estimate;

use super::console::Console;
use super::table::{estimate, table};
use super::terms::explained;
use super::track::tag;
use crate::figures;
use crate::state::lens::Predictions;

/// A heading, its figure, and how that is written.
type Column = (
    &'static str,
    fn(&Predictions) -> Option<Estimate>,
    fn(f64) -> String,
);

const COLUMNS: [Column; 6] = [
    (
        "Mean KL",
        |reading| Some(reading.divergence?.mean_kl),
        figures::kl,
    ),
    (
        "Median KL",
        |reading| Some(reading.divergence?.median_kl),
        figures::kl,
    ),
    (
        "99th pct. KL",
        |reading| Some(reading.divergence?.p99_kl),
        figures::kl,
    ),
    (
        "Same top token",
        |reading| Some(reading.divergence?.same_top),
        figures::percent,
    ),
    // A perplexity is per token, so it says nothing beside another tokenizer's.
    (
        "Perplexity",
        |reading| reading.perplexity.filter(|_| !reading.positions.is_empty()),
        figures::rate,
    ),
    (
        "Bits per byte",
        |reading| reading.bits_per_byte,
        figures::rate,
    ),
];

fn on_screening((predictions, name): (&Predictions, String)) -> Option<String> {
    Some(format!(
        "The figures of {name} are of its whole vocabulary, and screening changes its pick at {} of \
         {}. ",
        predictions.changed_by_screen?,
        figures::count(predictions.tokens, "step")
    ))
}

#[component]
pub fn FiguresTable(console: Console) -> impl IntoView {
    let strangers = console.watch_examined(|race| {
        let names = race.names();
        let lanes = race
            .lineup
            .rivals()
            .filter(|&lane| !race.has_reference_tokenizer(lane));
        let lanes =
            lanes.filter(|&lane| race.has_lens(lane) && race.has_lens(race.lineup.reference));
        let strangers = lanes
            .map(|lane| &names[lane][..])
            .collect::<Vec<_>>()
            .join(" and ");
        (!strangers.is_empty()).then(|| {
            format!(
                "There is no KL for {strangers}: with another tokenizer than the reference’s, a \
                 lane predicts other things at other places. Compare the bits that each needs per \
                 byte of the same text; fewer is better."
            )
        })
    });
    let warning = console.watch_examined(|race| {
        race.quantized_reference()
            .map(|quantized| quantized.warning() + " ")
    });
    let names = console.watch_examined(|race| race.names());
    let row = move |((lane, reading), name): ((usize, &Predictions), String)| {
        let figures = COLUMNS.map(|(_, figure, write)| estimate(figure(reading), write));
        [tag(lane, name), reading.tokens.to_string().into_any()]
            .into_iter()
            .chain(figures)
            .collect()
    };
    let headings = [&["Lane", "Tokens"][..], &COLUMNS.map(|column| column.0)].concat();
    move || {
        let lens = console.lens.get()?;
        let subject = match lens.prompt {
            Some(_) => "On the reference’s own answer, which flatters its perplexity. ",
            None => "On your text. ",
        };
        let lanes = lens.predictions.iter().zip(names.get());
        let screening: String = lanes.filter_map(on_screening).collect();
        Some(view! {
            {table(
                "Figures of every lane",
                &headings,
                lens.predictions.iter().enumerate().zip(names.get()).map(row).collect(),
            )}
            <p class="hint">
                {subject}
                {screening}
                {explained("A lower KL or perplexity is better. ")}
                "Under each figure is its 95% interval. It takes the tokens as independent, so \
                 another text can fall outside it."
                <b>{warning}{strangers}</b>
            </p>
        })
    }
}
