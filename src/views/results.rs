//! Each lane's accuracy on the test set, the answers that flipped, and the exports.

use std::sync::Arc;

use leptos::prelude::*;
use photofinish_tasks::{Results, Tally};

use super::console::Console;
use super::status::RunWith;
use super::table::{estimate, table, texts};
use super::track::tag;
use crate::browser::device_files::save;
use crate::figures::{self, UNMEASURED};
use crate::state::race::Panel;

/// The exports have all of them.
const SHOWN_ANSWERS: usize = 50;

#[component]
pub fn TestResults(console: Console) -> impl IntoView {
    let changed = |old: Option<&Option<Arc<Results>>>, new: Option<&Option<Arc<Results>>>| {
        let address = |results: Option<&Option<Arc<Results>>>| results.map(|results| results.as_ref().map(Arc::as_ptr));
        address(old) != address(new)
    };
    let results =
        Memo::new_with_compare(move |_| console.outcomes.read().shown(Panel::TestSet)?.found().cloned(), changed);
    move || results.get().map(|results| view! { <RunWith console panel=Panel::TestSet /><Report results /> })
}

#[component]
fn Report(results: Arc<Results>) -> impl IntoView {
    let tallies: Vec<Tally> = (0..results.lanes.len()).map(|lane| results.tally(lane)).collect();
    let name = |lane: usize| tag(lane, results.lanes[lane].name.clone());
    let row = |(lane, tally): (usize, &Tally)| {
        let is_compared = results.is_compared(lane);
        let count = |tasks: &[usize]| if is_compared { tasks.len().to_string() } else { UNMEASURED.to_owned() };
        let counts = [&tally.broken, &tally.mended, &tally.changed].map(|tasks| count(tasks));
        let cells = texts([format!("{} of {}", tally.right, tally.graded)].into_iter().chain(counts));
        [name(lane), estimate(tally.accuracy(), figures::percent)].into_iter().chain(cells).collect()
    };
    // A prompt without an expected answer cannot flip, so it is listed when its answers differ.
    let ungraded =
        tallies.iter().flat_map(|tally| &tally.changed).filter(|&&task| results.tasks[task].expected.is_none());
    let mut is_listed = vec![false; results.tasks.len()];
    for &task in tallies.iter().flat_map(|tally| tally.broken.iter().chain(&tally.mended)).chain(ungraded) {
        is_listed[task] = true;
    }
    let listed: Vec<usize> = (0..is_listed.len()).filter(|&task| is_listed[task]).collect();
    let item = |&task: &usize| {
        let answer = |lane: usize| {
            let grade = match (results.is_right(results.reference, task), results.is_right(lane, task)) {
                (Some(true), Some(false)) => "✗ turned wrong",
                (Some(false), Some(true)) => "✓ turned right",
                (_, Some(true)) => "✓ right",
                (_, Some(false)) => "✗ wrong",
                (_, None) => "",
            };
            let text = results.lanes[lane].answers[task].replace('\n', "↵");
            view! { <p>{name(lane)}<span class="grade">{grade}</span><bdi>{text}</bdi></p> }
        };
        let expected = results.tasks[task].expected.clone().map(|text| view! { " → "<bdi>{text}</bdi> });
        view! { <li><b><bdi>{results.tasks[task].prompt.clone()}</bdi>{expected}</b>{(0..results.lanes.len()).map(answer).collect_view()}</li> }
    };
    let extent = format!(
        "{} of {} answered. An answer is right if it has the expected words, in any letter case. {}",
        results.answered(),
        figures::count(results.tasks.len(), "prompt"),
        match listed.len() {
            0 if results.lanes.iter().any(|lane| lane.has_same_weights) =>
                "A lane that holds the reference’s own weights has no flips to count.".to_owned(),
            0 => "No answer flipped.".to_owned(),
            1..=SHOWN_ANSWERS => "These flipped, or differ with nothing expected:".to_owned(),
            all =>
                format!("These are the first {SHOWN_ANSWERS} of {all} that flipped, or differ with nothing expected:"),
        }
    );
    let headings = ["Lane", "Accuracy", "Right", "Turned wrong", "Turned right", "Other text"];
    let (for_json, for_csv) = (results.clone(), results.clone());
    view! {
        {table("Accuracy of every lane", &headings, tallies.iter().enumerate().map(row).collect())}
        {(0..results.lanes.len()).filter_map(|lane| results.verdict(lane)).map(|verdict| view! { <p class="hint">{verdict}</p> }).collect_view()}
        <div class="chips">
            <button type="button" on:click=move |_| _ = save("photofinish-eval.json", &format!("{:#}\n", for_json.to_json()))>"Export JSON"</button>
            <button type="button" on:click=move |_| _ = save("photofinish-eval.csv", &for_csv.to_csv())>"Export CSV"</button>
        </div>
        <p class="hint"><b>{results.quantized_reference.as_ref().map(|quantized| quantized.warning() + " ")}</b>{extent}</p>
        <ul class="flips">{listed.iter().take(SHOWN_ANSWERS).map(item).collect_view()}</ul>
    }
}
