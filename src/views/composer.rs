//! Where the visitor chooses the model and the lanes.

use leptos::prelude::*;
use photofinish_protocol::{Precision, catalog};
use wasm_split_helpers::wasm_split;

use super::console::Console;
use super::lane_rows::LaneRows;
use super::later::{Part, later};
use super::picker::Picker;
use crate::browser::device_files;
use crate::form::Form;
use crate::form::lanes::{LaneForm, PRESETS};

#[wasm_split(composer, fallible)]
fn lane_rows() -> Part {
    Ok(|console| view! { <LaneRows console /> }.into_any())
}

#[wasm_split(composer, fallible)]
fn picker() -> Part {
    Ok(|console| view! { <Picker console /> }.into_any())
}

/// The last two models that were opened, with the earlier one as the reference.
fn own_models(form: &Form) -> Option<(Vec<LaneForm>, usize)> {
    let [earlier, later] = form.opened.last_chunk()?;
    Some((
        [later, earlier]
            .map(|source| LaneForm::new(&source.id, Precision::F32, ""))
            .into(),
        1,
    ))
}

#[component]
pub fn Composer(console: Console) -> impl IntoView {
    let form = console.form;
    let chip = move |label: &'static str, lanes: (Vec<LaneForm>, usize)| {
        let lanes = StoredValue::new(lanes);
        let is_pressed = move || {
            form.with(|form| *lanes.read_value() == (form.lanes.clone(), form.reference))
                .to_string()
        };
        let choose = move |_| {
            let is_composed = form.with_untracked(|form| form.preset().is_none());
            let loss = is_composed.then_some("These lanes took the place of yours.");
            console.replace_lanes(loss, |form| {
                (form.lanes, form.reference) = lanes.get_value()
            });
            console.leave_earlier_models();
        };
        view! {
            <button type="button" class="chip" aria-pressed=is_pressed on:click=choose>
                {label}
            </button>
        }
    };
    let own = Memo::new(move |_| form.with(own_models));
    let is_open = RwSignal::new(false);

    view! {
        <div class="composer">
            <ModelChoice console />
            <div class="chips" role="group" aria-label="Lanes">
                <span class="caption" aria-hidden="true">
                    "Lanes"
                </span>
                {PRESETS.iter().map(|preset| chip(preset.label, preset.lanes())).collect_view()}
                {move || own.get().map(|lanes| chip("Your two models", lanes))}
                <button
                    type="button"
                    class="link"
                    aria-expanded=move || is_open.get().to_string()
                    on:click=move |_| is_open.update(|is_open| *is_open = !*is_open)
                >
                    "Compose lanes"
                </button>
            </div>
            {move || is_open.get().then(|| later(console, || Box::pin(lane_rows())))}
        </div>
    }
}

#[component]
pub fn ModelChoice(console: Console) -> impl IntoView {
    let form = console.form;
    let opened = Memo::new(move |_| {
        form.read()
            .opened
            .iter()
            .map(|source| source.id.clone())
            .collect::<Vec<_>>()
    });
    let known = move || {
        let mut ids = opened.get();
        let hosted = form
            .with_untracked(|form| form.hosted.clone())
            .into_iter()
            .map(|hosted| hosted.model);
        for id in hosted.chain(catalog().map(|entry| entry.id.clone())) {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids.into_iter()
            .map(|id| view! { <option value=id></option> })
            .collect_view()
    };
    let is_open = RwSignal::new(false);
    view! {
        <div class="model-choice">
            <label for="model" class="caption">
                "Model"
            </label>
            <input
                id="model"
                list="models"
                autocomplete="off"
                spellcheck="false"
                placeholder="A catalog id, owner/name or a URL"
                title="A catalog id, a hub’s owner/name or owner/name/file.gguf, a URL, or a path on this site."
                prop:value=move || form.read().model.clone()
                on:input:target=move |input| form.write().model = input.target().value()
                on:change=move |_| console.leave_earlier_models()
            />
            <datalist id="models">{known}</datalist>
            <button
                type="button"
                class="link"
                aria-expanded=move || is_open.get().to_string()
                on:click=move |_| is_open.set(!is_open.get())
            >
                "Browse the catalog"
            </button>
            <FilePicker
                label="Open or drop model files"
                is_multiple=true
                on_pick=move |files| console.open_model(&files)
            />
            {move || is_open.get().then(|| later(console, || Box::pin(picker())))}
        </div>
    }
}

#[component]
pub fn FilePicker(
    label: &'static str,
    is_multiple: bool,
    on_pick: impl Fn(Vec<web_sys::File>) + 'static,
) -> impl IntoView {
    view! {
        <label class="picker">
            {label}
            <input
                type="file"
                multiple=is_multiple
                on:change:target=move |change| {
                    let files = device_files::listed(change.target().files());
                    change.target().set_value("");
                    if !files.is_empty() {
                        on_pick(files);
                    }
                }
            />
        </label>
    }
}
