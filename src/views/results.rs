//! Each lane's accuracy on the test set, its answers, and the exports.

use std::sync::Arc;

use leptos::prelude::*;
use photofinish_tasks::{Confusion, Results, Tally};

use super::answers::Answers;
use super::console::Console;
use super::status::RunWith;
use super::table::{estimate, table, texts};
use super::track::tag;
use crate::browser::device_files::save;
use crate::figures::{self, UNMEASURED};
use crate::form::panel::Panel;

const HEADINGS: [&str; 9] = [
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
    let rows = (0..)
        .zip(&tallies)
        .map(|(lane, tally)| row(&results, lane, tally));
    let mut findings = results.verdicts();
    for (lane, tally) in results.lanes.iter().zip(&tallies) {
        if !tally.fields.is_empty() {
            findings.push(format!("{} by field: {}.", lane.name, tally.field_scores()));
        }
    }
    findings.extend((0..results.lanes.len()).filter_map(|lane| confused(&results, lane)));
    let hint = |finding| view! { <p class="hint">{finding}</p> };
    let warning = |warning| view! { <p class="warning">{warning}</p> };
    view! {
        {table("Accuracy of every lane", &HEADINGS, rows.collect())}
        {findings.into_iter().map(hint).collect_view()}
        {results.warnings().into_iter().map(warning).collect_view()}
        <Exports results=results.clone() />
        <p class="hint">
            <b>{results.quantized_reference.as_ref().map(|quantized| quantized.warning() + " ")}</b>
            {extent(&results)}
        </p>
        <Answers results=results.clone() />
    }
}

fn confused(results: &Results, lane: usize) -> Option<String> {
    let said = |one: Confusion| {
        format!(
            "{} for {} ({}×)",
            figures::excerpt(&one.answered),
            figures::excerpt(&one.expected),
            one.count
        )
    };
    let all: Vec<_> = results.confusions(lane).into_iter().map(said).collect();
    (!all.is_empty()).then(|| {
        format!(
            "{} most often gave {}.",
            results.lanes[lane].name,
            all.join(", ")
        )
    })
}

fn row(results: &Results, lane: usize, tally: &Tally) -> Vec<AnyView> {
    let answers = &results.lanes[lane];
    let flips = |tasks: &[usize]| match results.is_compared(lane) {
        true => tasks.len().to_string(),
        false => UNMEASURED.to_owned(),
    };
    let time = tally.median_ms.map(figures::duration);
    let mut cells = vec![
        tag(lane, answers.name.clone()),
        estimate(tally.accuracy(), figures::percent),
    ];
    cells.extend(texts([
        format!("{} of {}", tally.right, tally.graded),
        flips(&tally.broken),
        flips(&tally.mended),
        flips(&tally.changed),
        tally.cut_short.len().to_string(),
        figures::bytes(answers.weight_bytes),
        time.unwrap_or(UNMEASURED.to_owned()),
    ]));
    cells
}

/// What the table covers, and how to read it.
fn extent(results: &Results) -> String {
    let mut text = format!(
        "{} of {} answered. {} A time is the median of an answer, with the lanes side by side.",
        results.answered(),
        figures::count(results.tasks.len(), "prompt"),
        results.grading(),
    );
    if results.lanes.iter().any(|lane| lane.has_same_weights) {
        text += " A lane that holds the reference’s own weights has no flips to count.";
    }
    text
}

#[component]
fn Exports(results: Arc<Results>) -> impl IntoView {
    let for_json = results.clone();
    let save_json = move |_| {
        let json = format!("{:#}\n", for_json.to_json());
        _ = save("photofinish-eval.json", &json);
    };
    let save_csv = move |_| _ = save("photofinish-eval.csv", &results.to_csv());
    view! {
        <div class="chips">
            <button type="button" on:click=save_json>
                "Export JSON"
            </button>
            <button type="button" on:click=save_csv>
                "Export CSV"
            </button>
        </div>
    }
}
