//! The labs' first page: each way to go fast, with what it gained and what it cost.

use leptos::prelude::*;
use serde::de::IgnoredAny;

use super::all::LABS;
use super::recording;
use crate::browser::gists;
use crate::views::console::Console;
use crate::views::navigation::PlaceLink;
use crate::views::table::table;
use crate::views::terms::Passage;

const ROUNDING: &str = "Each number of the model is rounded, so there is less to read.";

#[component]
pub fn Overview(console: Console) -> impl IntoView {
    let passage = Passage::default();
    let race = row(console, None, ("Fewer bits", ROUNDING), &passage);
    let labs = LABS.into_iter().filter_map(|lab| {
        let wording = lab.wording();
        let about = (&wording.title[..], wording.idea.as_deref()?);
        row(console, Some(lab.name), about, &passage)
    });
    let rows = race.into_iter().chain(labs).collect();
    let headings = [
        "Way to go fast",
        "What it gained",
        "What it cost",
        "Measured",
    ];
    view! {
        <div class="lab overview">
            <h2>"What can a “fast mode” be, and what does each cost?"</h2>
            <p class="hint">
                "Open one and press its button, and its row here becomes your own. The models are small, so a large one can gain more or less."
            </p>
            {table("The ways to go fast", &headings, rows)}
        </div>
    }
}

/// Without a lab, it is the race's.
fn row(
    console: Console,
    lab: Option<&str>,
    (title, idea): (&str, &'static str),
    passage: &Passage,
) -> Option<Vec<AnyView>> {
    let name = lab.unwrap_or(gists::RACE);
    let (gist, origin) = match gists::recall(name) {
        Some(gist) => (gist, view! { <b>"On this device"</b> }.into_any()),
        None => (
            recording::read::<IgnoredAny>(name)?.gist,
            "A recording".into_any(),
        ),
    };
    let heading = view! {
        <PlaceLink console lab=lab.map(str::to_owned) label=title.to_owned() />
        <small>{idea}</small>
    };
    let [gain, cost] = [gist.gain, gist.cost].map(|text| passage.explained(&text));
    Some(vec![heading.into_any(), gain, cost, origin])
}
