//! Where the visitor gives a test set and runs it. What reads and reports one loads when it is
//! first needed.

use std::rc::Rc;

use leptos::prelude::*;
use photofinish_tasks::{BUILT_IN, Grader, Naming, TestSet, default_max_tokens};
use wasm_split_helpers::wasm_split;

use super::composer::FilePicker;
use super::console::{Console, LaterJob};
use super::controls::take_shortcut;
use super::later::{Part, once_needed};
use super::model_line::ModelLines;
use super::remote::RemoteLines;
use super::results::TestResults;
use super::settings::AnswerFields;
use super::status::{Activity, Ignored};
use crate::browser::address::MAX_KEPT_BYTES;
use crate::figures;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::runner::test_set::{Test, read_set};

#[wasm_split(test_set, fallible)]
fn test_job(form: Form) -> LaterJob {
    Ok(Test::of(&form).map(|test| Rc::new(test) as _))
}

#[wasm_split(test_set, fallible)]
fn report() -> Part {
    Ok(|console| {
        view! {
            <About console />
            <TestResults console />
        }
        .into_any()
    })
}

/// The widget of a report, which runs that report's test again.
#[wasm_split(test_set, fallible)]
pub fn embedded() -> Part {
    Ok(|console| {
        view! {
            <section class="test-set" aria-label="The test on this device">
                <Ignored console unread=&["replay", "inputs", "prompt", "turns", "max-tokens"] />
                <h2 class="caption">"On this device"</h2>
                <ModelLines console />
                <RemoteLines console />
                <div class="chips">
                    <RunButton console />
                </div>
                <Activity console panel=Panel::TestSet />
                <TestResults console />
            </section>
        }
        .into_any()
    })
}

pub fn run(console: Console) {
    console.run_later(Panel::TestSet, test_job);
}

#[component]
fn RunButton(console: Console) -> impl IntoView {
    view! {
        <button
            type="button"
            class="primary"
            aria-disabled=move || console.is_busy().to_string()
            on:click=move |_| run(console)
        >
            "Run the test set"
        </button>
    }
}

#[component]
pub fn TestSet(console: Console) -> impl IntoView {
    let form = console.form;
    let is_json = move || {
        form.with(|form| !form.schema.trim().is_empty() || form.grader == Grader::Json.name())
    };
    let is_needed = move || {
        !form.read().set.is_empty() || console.outcomes.read().shown(Panel::TestSet).is_some()
    };
    view! {
        <section
            class="panel test-set"
            aria-labelledby="test-set-title"
            on:keydown=move |key| _ = take_shortcut(&key).then(|| run(console))
        >
            <SetField console />
            <AnswerFields console />
            <div class="chips">
                <RunButton console />
                <Grading console />
                <label class="length">
                    "Tokens per answer "
                    <input
                        inputmode="numeric"
                        placeholder=move || {
                            default_max_tokens(form.read().is_chat, is_json()).to_string()
                        }
                        prop:value=move || form.read().answer_tokens.clone()
                        on:input:target=move |input| {
                            form.write().answer_tokens = input.target().value();
                        }
                    />
                </label>
                <label class="length">
                    <input
                        type="checkbox"
                        prop:checked=move || form.read().samples_set
                        on:change:target=move |change| {
                            form.write().samples_set = change.target().checked();
                        }
                    />
                    " Sample as the race does"
                </label>
            </div>
            <Activity console panel=Panel::TestSet />
            {once_needed(console, is_needed, || Box::pin(report()))}
        </section>
    }
}

/// The grader, and the names of the columns.
#[component]
pub fn Grading(console: Console) -> impl IntoView {
    let form = console.form;
    view! {
        <label class="length">
            "Grader "
            <select
                prop:value=move || form.read().grader.clone()
                on:change:target=move |change| form.write().grader = change.target().value()
            >
                {Grader::ALL.map(|grader| view! { <option>{grader.name()}</option> })}
            </select>
        </label>
        <ColumnFields console />
    }
}

#[component]
pub fn ColumnFields(console: Console) -> impl IntoView {
    let form = console.form;
    let column = move |label: &'static str,
                       read: fn(&Naming) -> &String,
                       write: fn(&mut Naming) -> &mut String| {
        view! {
            <label class="length column">
                {label}
                <input
                    autocomplete="off"
                    placeholder="The usual"
                    prop:value=move || read(&form.read().naming).clone()
                    on:input:target=move |input| {
                        *write(&mut form.write().naming) = input.target().value();
                    }
                />
            </label>
        }
    };
    view! {
        {column("Column to ask ", |naming| &naming.prompt, |naming| &mut naming.prompt)}
        {column("Column to expect ", |naming| &naming.expected, |naming| &mut naming.expected)}
    }
}

#[component]
pub fn SetField(console: Console) -> impl IntoView {
    let form = console.form;
    let text = Memo::new(move |_| form.read().set.clone());
    let shows_built_in = RwSignal::new(false);
    // It fills an empty box, to start from. Beside a set of the visitor's own, it is only shown.
    let show = move |_| match text.get_untracked().trim() {
        _ if shows_built_in.get_untracked() => shows_built_in.set(false),
        "" => form.update(|form| {
            form.set_name = String::new();
            form.set = BUILT_IN.into();
        }),
        _ => shows_built_in.set(true),
    };
    let open = move |mut files: Vec<_>| console.open_test_set(files.remove(0), |_| false);
    view! {
        <div class="panel-head">
            <h2 id="test-set-title" class="caption">
                "Test set"
            </h2>
            <div class="chips">
                <button type="button" class="link" on:click=show>
                    {move || {
                        if shows_built_in.get() {
                            "Hide the built-in set"
                        } else {
                            "Show the built-in set"
                        }
                    }}
                </button>
                <FilePicker label="Open or drop a test set" is_multiple=false on_pick=open />
            </div>
        </div>
        <textarea
            id="test-set"
            aria-labelledby="test-set-title"
            spellcheck="false"
            placeholder="Paste a prompt on each line, or CSV or JSONL with “prompt” and “expected”. Left empty, the built-in set runs."
            prop:value=move || text.get().to_string()
            on:input:target=move |input| {
                form.update(|form| {
                    form.set_name = String::new();
                    form.set = input.target().value().into();
                })
            }
        ></textarea>
        {move || {
            shows_built_in
                .get()
                .then(|| {
                    view! {
                        <textarea
                            readonly
                            aria-label="The built-in prompts"
                            prop:value=BUILT_IN
                        ></textarea>
                    }
                })
        }}
    }
}

/// How the set was read.
#[component]
fn About(console: Console) -> impl IntoView {
    let form = console.form;
    let set = Memo::new(move |_| {
        form.with(|form| (form.set_name.clone(), form.set.clone(), form.naming.clone()))
    });
    let counts = Memo::new(move |_| {
        let TestSet { tasks, columns } = set
            .with(|(name, text, naming)| read_set(name, text, naming))
            .ok()?;
        Some((
            tasks.len(),
            tasks.iter().filter(|task| task.is_graded()).count(),
            columns.sentence(),
        ))
    });
    let about = move || {
        let (all, graded, columns) = counts.get()?;
        let columns = columns
            .map(|sentence| format!(" {sentence}"))
            .unwrap_or_default();
        let bytes = set.read().1.len();
        let whose = if bytes == 0 { "The built-in set: " } else { "" };
        let manner = if form.read().is_chat {
            "as chat messages"
        } else {
            "as texts to continue"
        };
        let sampling = if form.read().samples_set {
            "with the race’s sampling"
        } else {
            "greedily"
        };
        let caveat = if bytes > MAX_KEPT_BYTES {
            " It is over 1 MB, so a reload does not keep it."
        } else {
            ""
        };
        Some(format!(
            "{whose}{}, {graded} with an expected answer, run {sampling} \
             {manner}.{columns}{caveat}",
            figures::count(all, "prompt")
        ))
    };
    view! { <p class="hint">{about}</p> }
}
