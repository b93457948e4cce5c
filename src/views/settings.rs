//! The sampling settings, the backend and the hub.

use leptos::prelude::*;

use super::console::Console;
use crate::form::Form;
use crate::form::panel::Panel;

type Access = fn(&mut Form) -> &mut String;

#[component]
pub fn Settings(console: Console) -> impl IntoView {
    let form = console.form;
    let field = move |id: &'static str, label, hint, keys, access: Access| view! { <Field form id label hint keys access /> };
    let lines =
        move |id, label, hint, access: Access| view! { <Lines form id label hint access /> };
    let is_at = move |labs: &[&str]| {
        form.read()
            .lab
            .as_deref()
            .is_some_and(|lab| labs.contains(&lab))
    };
    view! {
        <details class="settings">
            <summary>"Settings"</summary>
            <div class="fields">
                <Show when=move || {
                    !is_at(&[Panel::BEST_FILE, Panel::DISTILL])
                }>
                    {field(
                        "max-tokens",
                        "Max tokens",
                        "Length of the answer",
                        "numeric",
                        |form| &mut form.max_tokens,
                    )}
                    {field(
                        "temperature",
                        "Temperature",
                        "0 is greedy",
                        "decimal",
                        |form| &mut form.temperature,
                    )}
                    {field("top-k", "Top-k", "0 is no limit", "numeric", |form| &mut form.top_k)}
                    {field("top-p", "Top-p", "1 is no limit", "decimal", |form| &mut form.top_p)}
                    {field(
                        "penalty",
                        "Repetition penalty",
                        "1 is off",
                        "decimal",
                        |form| &mut form.repetition_penalty,
                    )}
                    {field(
                        "seed",
                        "Seed",
                        "Another seed, another text",
                        "numeric",
                        |form| &mut form.seed,
                    )}
                </Show>
                <Show when=move || !is_at(&[Panel::BEST_FILE])>
                    <div class="field">
                        <label for="backend">"Backend"</label>
                        <select
                            id="backend"
                            prop:value=move || form.read().backend.clone()
                            on:change:target=move |change| {
                                form.write().backend = change.target().value();
                            }
                        >
                            <option value="auto">"Automatic"</option>
                            <option value="cpu">"CPU (SIMD)"</option>
                            <option value="gpu">"GPU (WebGPU)"</option>
                            <option value="burn">"GPU in plain burn"</option>
                        </select>
                    </div>
                </Show>
                {field(
                    "hub",
                    "Hub",
                    "Where the model is downloaded from",
                    "url",
                    |form| &mut form.hub,
                )}
                <div class="field wide">
                    <label for="token">"Access token"</label>
                    <input
                        id="token"
                        type="password"
                        autocomplete="off"
                        aria-describedby="token-hint"
                        prop:value=move || form.read().token().to_owned()
                        on:input:target=move |input| {
                            form.update(|form| {
                                form.token = (form.hub.clone(), input.target().value());
                            })
                        }
                    />
                    <small id="token-hint">
                        "For a gated model. It goes to that hub alone, and is not stored."
                    </small>
                </div>
                <Show when=move || {
                    form.read().lab.is_none()
                }>
                    {lines(
                        "stop",
                        "Stop texts",
                        r"One on each line. \n is a line break.",
                        |form| &mut form.stop,
                    )}
                    {lines(
                        "choices",
                        "Choices",
                        "One on each line, mostly after a space. The likeliest is the answer.",
                        |form| &mut form.choices,
                    )}
                    {lines(
                        "schema",
                        "JSON Schema",
                        "The answer is JSON that fits it.",
                        |form| &mut form.schema,
                    )}
                </Show>
            </div>
        </details>
    }
}

/// `keys` is the keyboard that a phone shows.
#[component]
fn Field(
    form: RwSignal<Form>,
    id: &'static str,
    label: &'static str,
    hint: &'static str,
    keys: &'static str,
    access: Access,
) -> impl IntoView {
    let hint_id = format!("{id}-hint");
    view! {
        <div class="field" class:wide=keys == "url">
            <label for=id>{label}</label>
            <input
                id=id
                inputmode=keys
                autocomplete="off"
                spellcheck="false"
                aria-describedby=hint_id.clone()
                prop:value=move || access(&mut form.get()).clone()
                on:input:target=move |input| *access(&mut form.write()) = input.target().value()
            />
            <small id=hint_id>{hint}</small>
        </div>
    }
}

#[component]
fn Lines(
    form: RwSignal<Form>,
    id: &'static str,
    label: &'static str,
    hint: &'static str,
    access: Access,
) -> impl IntoView {
    let hint_id = format!("{id}-hint");
    view! {
        <div class="field wide">
            <label for=id>{label}</label>
            <textarea
                id=id
                rows="2"
                spellcheck="false"
                aria-describedby=hint_id.clone()
                prop:value=move || access(&mut form.get()).clone()
                on:input:target=move |input| *access(&mut form.write()) = input.target().value()
            ></textarea>
            <small id=hint_id>{hint}</small>
        </div>
    }
}
