//! The sampling settings, the backend and the hub.

use leptos::prelude::*;

use super::console::Console;
use super::navigation::bring_into_view;
use crate::form::Form;
use crate::form::panel::Panel;

type Access = fn(&mut Form) -> &mut String;

#[derive(Clone, Copy)]
struct Field {
    id: &'static str,
    label: &'static str,
    hint: &'static str,
    access: Access,
}

/// Each with the keyboard that a phone shows for it.
const SAMPLING: [(Field, &str); 6] = [
    (MAX_TOKENS, "numeric"),
    (TEMPERATURE, "decimal"),
    (TOP_K, "numeric"),
    (TOP_P, "decimal"),
    (PENALTY, "decimal"),
    (SEED, "numeric"),
];
const CONSTRAINTS: [Field; 3] = [STOP, CHOICES, SCHEMA];

const MAX_TOKENS: Field = Field {
    id: "max-tokens",
    label: "Max tokens",
    hint: "Length of the answer",
    access: |form| &mut form.max_tokens,
};
const TEMPERATURE: Field = Field {
    id: "temperature",
    label: "Temperature",
    hint: "0 is greedy",
    access: |form| &mut form.temperature,
};
const TOP_K: Field = Field {
    id: "top-k",
    label: "Top-k",
    hint: "0 is no limit",
    access: |form| &mut form.top_k,
};
const TOP_P: Field = Field {
    id: "top-p",
    label: "Top-p",
    hint: "1 is no limit",
    access: |form| &mut form.top_p,
};
const PENALTY: Field = Field {
    id: "penalty",
    label: "Repetition penalty",
    hint: "1 is off",
    access: |form| &mut form.repetition_penalty,
};
const SEED: Field = Field {
    id: "seed",
    label: "Seed",
    hint: "Another seed, another text",
    access: |form| &mut form.seed,
};
const HUB: Field = Field {
    id: "hub",
    label: "Hub",
    hint: "Where the model is downloaded from",
    access: |form| &mut form.hub,
};
const STOP: Field = Field {
    id: "stop",
    label: "Stop texts",
    hint: r"One on each line. \n is a line break.",
    access: |form| &mut form.stop,
};
const CHOICES: Field = Field {
    id: "choices",
    label: "Choices",
    hint: "One on each line, mostly after a space. The likeliest is the answer.",
    access: |form| &mut form.choices,
};
const SCHEMA: Field = Field {
    id: "schema",
    label: "JSON Schema",
    hint: "The answer is JSON that fits it.",
    access: |form| &mut form.schema,
};

#[component]
pub fn Settings(console: Console) -> impl IntoView {
    let form = console.form;
    let is_at = move |lab: &str| form.read().lab.as_deref() == Some(lab);
    let samples = move || !is_at(Panel::BEST_FILE) && !is_at(Panel::DISTILL);
    let fields = NodeRef::<leptos::html::Div>::new();
    let show = move |toggle: web_sys::Event| {
        let is_open = event_target::<web_sys::Element>(&toggle).has_attribute("open");
        if let Some(fields) = fields.get_untracked().filter(|_| is_open) {
            bring_into_view(&fields);
        }
    };
    view! {
        <details class="settings" on:toggle=show>
            <summary>"Settings"</summary>
            <div class="fields" node_ref=fields>
                <Show when=samples>
                    {SAMPLING.map(|(field, keys)| field.input(form, keys))}
                </Show>
                <Show when=move || !is_at(Panel::BEST_FILE)>
                    <BackendField form />
                </Show>
                {HUB.input(form, "url")}
                <TokenField form />
                <Show when=move || form.read().lab.is_none()>
                    {CONSTRAINTS.map(|field| field.lines(form))}
                </Show>
            </div>
        </details>
    }
}

/// The same choices and schema, beside the test set.
#[component]
pub fn AnswerFields(console: Console) -> impl IntoView {
    let choices = Field {
        id: "set-choices",
        label: "Answers to choose from",
        ..CHOICES
    };
    let schema = Field {
        id: "set-schema",
        label: "Schema of an answer",
        ..SCHEMA
    };
    view! { <div class="fields">{[choices, schema].map(|field| field.lines(console.form))}</div> }
}

#[component]
fn BackendField(form: RwSignal<Form>) -> impl IntoView {
    view! {
        <div class="field">
            <label for="backend">"Backend"</label>
            <select
                id="backend"
                prop:value=move || form.read().backend.clone()
                on:change:target=move |change| form.write().backend = change.target().value()
            >
                <option value="auto">"Automatic"</option>
                <option value="cpu">"CPU (SIMD)"</option>
                <option value="gpu">"GPU (WebGPU)"</option>
                <option value="burn">"GPU in plain burn"</option>
            </select>
        </div>
    }
}

#[component]
fn TokenField(form: RwSignal<Form>) -> impl IntoView {
    let write = move |token| form.update(|form| form.token = (form.hub.clone(), token));
    view! {
        <div class="field wide">
            <label for="token">"Access token"</label>
            <input
                id="token"
                type="password"
                autocomplete="off"
                aria-describedby="token-hint"
                prop:value=move || form.read().token().to_owned()
                on:input:target=move |input| write(input.target().value())
            />
            <small id="token-hint">
                "For a gated model. It goes to that hub alone, and is not stored."
            </small>
        </div>
    }
}

impl Field {
    /// `keys` is the keyboard that a phone shows.
    fn input(self, form: RwSignal<Form>, keys: &'static str) -> impl IntoView {
        let Self { id, access, .. } = self;
        let hint_id = format!("{id}-hint");
        view! {
            <div class="field" class:wide=keys == "url">
                <label for=id>{self.label}</label>
                <input
                    id=id
                    inputmode=keys
                    autocomplete="off"
                    spellcheck="false"
                    aria-describedby=hint_id.clone()
                    prop:value=move || access(&mut form.get()).clone()
                    on:input:target=move |input| *access(&mut form.write()) = input.target().value()
                />
                <small id=hint_id>{self.hint}</small>
            </div>
        }
    }

    fn lines(self, form: RwSignal<Form>) -> impl IntoView {
        let Self { id, access, .. } = self;
        let hint_id = format!("{id}-hint");
        view! {
            <div class="field wide">
                <label for=id>{self.label}</label>
                <textarea
                    id=id
                    rows="2"
                    spellcheck="false"
                    aria-describedby=hint_id.clone()
                    prop:value=move || access(&mut form.get()).clone()
                    on:input:target=move |input| *access(&mut form.write()) = input.target().value()
                ></textarea>
                <small id=hint_id>{self.hint}</small>
            </div>
        }
    }
}
