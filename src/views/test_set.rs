//! Where the visitor gives a test set and runs it.

use leptos::prelude::*;
use photofinish_tasks::text::{MAX_BYTES, TextError};
use photofinish_tasks::{BUILT_IN, Task, default_max_tokens, parse};

use super::composer::FilePicker;
use super::console::Console;
use super::results::TestResults;
use super::status::Activity;
use crate::figures;
use crate::runner::Job;
use crate::state::race::Panel;

pub fn read_tasks(name: &str, text: &str) -> Result<Vec<Task>, String> {
    if text.len() > MAX_BYTES {
        return Err(TextError::TooLarge("The test set".into()).to_string());
    }
    parse(name, if text.is_empty() { BUILT_IN } else { text }).map_err(|error| error.to_string())
}

#[component]
pub fn TestSet(console: Console) -> impl IntoView {
    let Console { form, test_set, .. } = console;
    let tasks = Memo::new(move |_| test_set.with(|(name, text)| read_tasks(name, text)));
    let length = RwSignal::new(String::new());
    let usual_length = move || default_max_tokens(form.read().is_chat);
    let run = move |_| {
        let max_tokens = match length.get_untracked().trim() {
            "" => Ok(untrack(usual_length)),
            text => text
                .parse()
                .ok()
                .filter(|&tokens| tokens > 0)
                .ok_or(format!("Tokens per answer must be a whole number from 1, not “{text}”.")),
        };
        let system = form.with_untracked(|form| form.is_chat.then(|| form.system.clone()));
        let job = tasks.get_untracked().and_then(|tasks| Ok(Job::Test { tasks, system, max_tokens: max_tokens? }));
        console.run(Panel::TestSet, job);
    };
    let about = move || {
        tasks.with(|tasks| {
            let tasks = tasks.as_ref().ok()?;
            let (all, graded) =
                (figures::count(tasks.len(), "prompt"), tasks.iter().filter(|task| task.expected.is_some()).count());
            let whose = if test_set.read().1.is_empty() { "The built-in set: " } else { "" };
            let manner = if form.read().is_chat { "as chat messages" } else { "as texts to continue" };
            Some(format!("{whose}{all}, {graded} with an expected answer, run greedily {manner}."))
        })
    };
    view! {
        <section class="panel test-set" aria-labelledby="test-set-title">
            <div class="panel-head">
                <h2 id="test-set-title" class="caption">"Test set"</h2>
                <div class="chips">
                    <button type="button" class="link" on:click=move |_| test_set.set((String::new(), BUILT_IN.to_owned()))>
                        "Show the built-in set"
                    </button>
                    <FilePicker label="Open or drop a test set" is_multiple=false on_pick=move |mut files| console.open_test_set(files.remove(0)) />
                </div>
            </div>
            <textarea
                id="test-set"
                aria-labelledby="test-set-title"
                spellcheck="false"
                placeholder="Paste a prompt on each line, or CSV or JSONL with “prompt” and “expected”. Left empty, the built-in set runs."
                prop:value=move || test_set.read().1.clone()
                on:input:target=move |input| test_set.set((String::new(), input.target().value()))
            ></textarea>
            <div class="chips">
                <button type="button" class="primary" aria-disabled=move || console.is_busy().to_string() on:click=run>"Run the test set"</button>
                <label class="length">
                    "Tokens per answer "
                    <input inputmode="numeric" placeholder=usual_length on:input:target=move |input| length.set(input.target().value()) />
                </label>
                <span class="hint">{about}</span>
            </div>
            <Activity console panel=Panel::TestSet />
            <TestResults console />
        </section>
    }
}
