//! Every answer to a test set, with filters.

use std::sync::Arc;

use leptos::prelude::*;
use photofinish_tasks::{GradedAnswer, Results};

use super::track::tag;
use crate::figures;

/// How many more are drawn at a time.
const STEP: usize = 50;

type Filter = fn(&Results, usize) -> bool;

const FILTERS: [(&str, Filter); 5] = [
    // A prompt without an expected answer cannot flip, so it is listed when its answers differ.
    ("Flipped", |results, task| {
        results.has_flipped(task) || (!results.tasks[task].is_graded() && differs(results, task))
    }),
    ("Wrong", |results, task| {
        (0..results.lanes.len()).any(|lane| results.is_right(lane, task) == Some(false))
    }),
    ("Different", differs),
    ("Cut short", |results, task| {
        results
            .lanes
            .iter()
            .any(|lane| lane.answers[task].stop.is_cut_short())
    }),
    ("All", |_, _| true),
];

fn differs(results: &Results, task: usize) -> bool {
    results
        .lanes
        .iter()
        .any(|lane| lane.answers[task].text != results.lanes[results.reference].answers[task].text)
}

fn mentions(results: &Results, task: usize, words: &str) -> bool {
    let answers = results
        .lanes
        .iter()
        .map(|lane| lane.answers[task].text.clone());
    let mut texts = [results.own_part(task), results.tasks[task].expected_text()]
        .into_iter()
        .chain(answers);
    words.is_empty() || texts.any(|text| text.to_lowercase().contains(words))
}

#[component]
pub fn Answers(results: Arc<Results>) -> impl IntoView {
    let chosen = RwSignal::new(0);
    let search = RwSignal::new(String::new());
    let most = RwSignal::new(STEP);
    let results = StoredValue::new(results);
    let passing = move |filter: usize| {
        let results = results.get_value();
        let words = search.read().trim().to_lowercase();
        (0..results.answered())
            .filter(|&task| FILTERS[filter].1(&results, task) && mentions(&results, task, &words))
            .collect::<Vec<_>>()
    };
    let listed = Memo::new(move |_| passing(chosen.get()));
    let chip = move |filter: usize| {
        let choose = move |_| {
            chosen.set(filter);
            most.set(STEP);
        };
        view! {
            <button
                type="button"
                class="chip"
                aria-pressed=move || (chosen.get() == filter).to_string()
                on:click=choose
            >
                {move || format!("{} ({})", FILTERS[filter].0, passing(filter).len())}
            </button>
        }
    };
    let items = move || {
        listed
            .read()
            .iter()
            .take(most.get())
            .map(|&task| item(&results.get_value(), task))
            .collect_view()
    };
    view! {
        <div class="chips filters" role="group" aria-label="Which answers to show">
            {(0..FILTERS.len()).map(chip).collect_view()}
            <input
                type="search"
                aria-label="Find in the answers"
                placeholder="Find"
                on:input:target=move |input| search.set(input.target().value())
            />
        </div>
        <ul class="flips">{items}</ul>
        <Show when=move || { listed.read().len() > most.get() }>
            <p>
                <button type="button" on:click=move |_| *most.write() += STEP>
                    "Show more"
                </button>
            </p>
        </Show>
    }
}

fn item(results: &Results, task: usize) -> AnyView {
    let answer = |lane: usize| {
        let grade = match (
            results.is_right(results.reference, task),
            results.is_right(lane, task),
        ) {
            (Some(true), Some(false)) => "✗ turned wrong",
            (Some(false), Some(true)) => "✓ turned right",
            (_, Some(true)) => "✓ right",
            (_, Some(false)) => "✗ wrong",
            (_, None) => "",
        };
        let GradedAnswer { text, choices, .. } = &results.lanes[lane].answers[task];
        let share = choices
            .iter()
            .find(|choice| choice.text == *text)
            .map(|choice| format!(" ({})", figures::percent(choice.probability)));
        view! {
            <p>
                {tag(lane, results.lanes[lane].name.clone())}<span class="grade">{grade}</span>
                <bdi>{text.replace('\n', "↵")}</bdi>{share}
            </p>
        }
    };
    let own = &results.tasks[task];
    let expected = own.is_graded().then(|| {
        view! {
            " → "
            <bdi>{own.expected_text()}</bdi>
        }
    });
    view! {
        <li>
            <b>
                <bdi>{results.own_part(task)}</bdi>
                {expected}
            </b>
            {(0..results.lanes.len()).map(answer).collect_view()}
        </li>
    }
    .into_any()
}
