//! Each lane's accuracy on the test set, its answers, and the exports.

use std::sync::Arc;

use leptos::prelude::*;
use photofinish_tasks::{Results, Tally};

use super::answers::Answers;
use super::console::Console;
use super::status::RunWith;
use super::table::{estimate, table, texts};
use super::track::tag;
use crate::browser::device_files::save;
use crate::figures::{self, UNMEASURED};
use crate::form::panel::Panel;

#[component]
pub fn TestResults(console: Console) -> impl IntoView {
    let changed = |old: Option<&Option<Arc<Results>>>, new: Option<&Option<Arc<Results>>>| {
        let address = |results: Option<&Option<Arc<Results>>>| {
            results.map(|results| results.as_ref().map(Arc::as_ptr))
        };
        address(old) != address(new)
    };
    let results = Memo::new_with_compare(
        move |_| {
            console
                .outcomes
                .read()
                .shown(Panel::TestSet)?
                .found()
                .cloned()
        },
        changed,
    );
    move || {
        results.get().map(|results| {
            view! {
                <RunWith console panel=Panel::TestSet />
                <Report results />
            }
        })
    }
}

#[component]
fn Report(results: Arc<Results>) -> impl IntoView {
    let tallies: Vec<Tally> = (0..results.lanes.len())
        .map(|lane| results.tally(lane))
        .collect();
    let name = |lane: usize| tag(lane, results.lanes[lane].name.clone());
    let row = |(lane, tally): (usize, &Tally)| {
        let is_compared = results.is_compared(lane);
        let count = |tasks: &[usize]| {
            if is_compared {
                tasks.len().to_string()
            } else {
                UNMEASURED.to_owned()
            }
        };
        let counts = [&tally.broken, &tally.mended, &tally.changed].map(|tasks| count(tasks));
        let costs = [
            tally.cut_short.len().to_string(),
            figures::bytes(results.lanes[lane].weight_bytes),
            tally
                .median_ms
                .map_or(UNMEASURED.to_owned(), figures::duration),
        ];
        let cells = texts(
            [format!("{} of {}", tally.right, tally.graded)]
                .into_iter()
                .chain(counts)
                .chain(costs),
        );
        [name(lane), estimate(tally.accuracy(), figures::percent)]
            .into_iter()
            .chain(cells)
            .collect()
    };
    let fields = |(lane, tally): (usize, &Tally)| {
        (!tally.fields.is_empty()).then(|| {
            format!(
                "{} by field: {}.",
                results.lanes[lane].name,
                tally.field_scores()
            )
        })
    };
    let findings = results
        .verdicts()
        .into_iter()
        .chain(tallies.iter().enumerate().filter_map(fields));
    let extent = format!(
        "{} of {} answered. {} A time is the median of an answer, with the lanes side by side.{}",
        results.answered(),
        figures::count(results.tasks.len(), "prompt"),
        results.setup.grader.sentence(),
        if results.lanes.iter().any(|lane| lane.has_same_weights) {
            " A lane that holds the reference’s own weights has no flips to count."
        } else {
            ""
        }
    );
    let headings = [
        "Lane",
        "Accuracy",
        "Right",
        "Turned wrong",
        "Turned right",
        "Other text",
        "Cut short",
        "Weights",
        "Time",
    ];
    let for_json = results.clone();
    let for_csv = results.clone();
    view! {
        {table("Accuracy of every lane", &headings, tallies.iter().enumerate().map(row).collect())}
        {findings.map(|finding| view! { <p class="hint">{finding}</p> }).collect_view()}
        {results
            .warnings()
            .into_iter()
            .map(|warning| view! { <p class="warning">{warning}</p> })
            .collect_view()}
        <div class="chips">
            <button
                type="button"
                on:click=move |_| {
                    _ = save("photofinish-eval.json", &format!("{:#}\n", for_json.to_json()));
                }
            >
                "Export JSON"
            </button>
            <button
                type="button"
                on:click=move |_| _ = save("photofinish-eval.csv", &for_csv.to_csv())
            >
                "Export CSV"
            </button>
        </div>
        <p class="hint">
            <b>{results.quantized_reference.as_ref().map(|quantized| quantized.warning() + " ")}</b>
            {extent}
        </p>
        <Answers results=results.clone() />
    }
}
