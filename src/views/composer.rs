//! Where the visitor chooses the model and composes the lanes.

use leptos::prelude::*;
use photofinish_protocol::{Precision, catalog};

use super::console::Console;
use super::remote::EndpointField;
use crate::browser::device_files;
use crate::state::lineup::{LANE_COUNT, LaneForm, PRESETS, REMOTE};

const STRATEGIES: [(&str, &str); 9] = [
    ("draft=int8", "Speculation with an int8 draft"),
    ("draft=lookup", "Speculation by prompt lookup"),
    ("batch=8", "One of 8 simultaneous requests"),
    ("best-of=4", "Best of 4, by vote"),
    ("best-of=4;judge=f32", "Best of 4, by f32’s score"),
    ("refine=1", "Parallel-Distill-Refine"),
    ("route=f32;threshold=0.5", "Hand an unsure request to f32"),
    ("route=f32;per=token", "Hand each unsure token to f32"),
    ("planner=f32", "Carry out f32’s plan"),
];

#[component]
pub fn Composer(console: Console) -> impl IntoView {
    let form = console.form;
    let presets = PRESETS.each_ref().map(|preset| {
        let is_pressed = move || form.with(|form| preset.lanes() == (form.lanes.clone(), form.reference)).to_string();
        let choose = move |_| {
            form.update(|form| ((form.lanes, form.reference), form.fault) = (preset.lanes(), None));
            console.leave_earlier_models();
            console.show_lineup();
        };
        view! { <button type="button" class="chip" aria-pressed=is_pressed on:click=choose>{preset.label}</button> }
    });
    let opened = Memo::new(move |_| form.read().opened.iter().map(|source| source.id.clone()).collect::<Vec<_>>());
    let known = move || {
        let mut ids = opened.get();
        let hosted = form.with_untracked(|form| form.hosted.clone()).into_iter().map(|hosted| hosted.model);
        for id in hosted.chain(catalog().map(|entry| entry.id.clone())) {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids.into_iter().map(|id| view! { <option value=id></option> }).collect_view()
    };
    let count = Memo::new(move |_| form.read().lanes.len());
    let is_open = RwSignal::new(false);

    view! {
        <div class="composer">
            <div class="model-choice">
                <label for="model" class="caption">"Model"</label>
                <input
                    id="model"
                    list="models"
                    autocomplete="off"
                    spellcheck="false"
                    placeholder="A catalog id, owner/name or a URL"
                    title="A catalog id, a hub’s owner/name or owner/name/file.gguf, or a URL. Empty it to see the catalog."
                    prop:value=move || form.read().model.clone()
                    on:input:target=move |input| form.write().model = input.target().value()
                    on:change=move |_| console.leave_earlier_models()
                />
                <datalist id="models">{known}</datalist>
                <FilePicker label="Open or drop model files" is_multiple=true on_pick=move |files| console.open_model(&files) />
            </div>
            <div class="chips" role="group" aria-label="Lanes">
                <span class="caption" aria-hidden="true">"Lanes"</span>
                {presets}
                <button
                    type="button"
                    class="link"
                    aria-expanded=move || is_open.get().to_string()
                    on:click=move |_| is_open.update(|is_open| *is_open = !*is_open)
                >
                    "Compose lanes"
                </button>
            </div>
            <Show when=move || is_open.get()>
                <div class="lane-rows">
                    <datalist id="strategies">{STRATEGIES.map(|(value, label)| view! { <option value=value>{label}</option> })}</datalist>
                    {move || (0..count.get()).map(|lane| view! { <LaneRow console lane /> }).collect_view()}
                    <Show when=move || LANE_COUNT.contains(&(count.get() + 1))>
                        <button type="button" on:click=move |_| form.write().add_lane()>"Add a lane"</button>
                    </Show>
                </div>
            </Show>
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
                    // The same file can then be chosen again.
                    change.target().set_value("");
                    if !files.is_empty() {
                        on_pick(files);
                    }
                }
            />
        </label>
    }
}

#[component]
fn LaneRow(console: Console, lane: usize) -> impl IntoView {
    let (form, number) = (console.form, lane + 1);
    let read = move |field: fn(&LaneForm) -> &str| {
        move || form.read().lanes.get(lane).map(field).unwrap_or_default().to_owned()
    };
    let precisions = Precision::ALL.map(|precision| view! { <option>{precision.name()}</option> });
    let is_remote = Memo::new(move |_| read(|lane| &lane.backend)() == REMOTE);
    let can_go = move || LANE_COUNT.contains(&(form.read().lanes.len() - 1));
    view! {
        <div class=format!("lane-row lane-{lane}")>
            <span class="tag" aria-hidden="true">{number}</span>
            <input
                aria-label=format!("Lane {number} model")
                list="models"
                autocomplete="off"
                spellcheck="false"
                placeholder=move || if is_remote.get() { "The endpoint’s name for the model".into() } else { form.read().model.clone() }
                prop:value=read(|lane| &lane.model)
                on:input:target=move |input| form.write().lanes[lane].model = input.target().value()
                on:change=move |_| console.leave_earlier_models()
            />
            <select
                aria-label=format!("Lane {number} precision")
                hidden=is_remote
                prop:value=read(|lane| lane.precision.name())
                on:change:target=move |change| {
                    if let Some(precision) = Precision::from_name(&change.target().value()) {
                        form.write().lanes[lane].precision = precision;
                    }
                }
            >
                {precisions}
            </select>
            <select
                aria-label=format!("Lane {number} backend")
                prop:value=read(|lane| &lane.backend)
                on:change:target=move |change| form.write().lanes[lane].backend = change.target().value()
            >
                <option value="">"As in Settings"</option>
                <option value="cpu">"CPU"</option>
                <option value="gpu">"GPU"</option>
                <option value=REMOTE>"Remote"</option>
            </select>
            <input
                class="strategy"
                aria-label=format!("Lane {number} strategy")
                list="strategies"
                hidden=is_remote
                autocomplete="off"
                spellcheck="false"
                placeholder="Strategy, if any"
                prop:value=read(|lane| &lane.strategy)
                on:input:target=move |input| form.write().lanes[lane].strategy = input.target().value()
            />
            <Show when=move || is_remote.get()>
                <EndpointField console lane label="endpoint" hint="https://example.org/v1" access=|endpoint| &mut endpoint.url />
                <EndpointField console lane label="service tier" hint="Service tier, if any" access=|endpoint| &mut endpoint.tier />
            </Show>
            <label>
                <input
                    type="radio"
                    name="reference"
                    aria-label=format!("Reference: lane {number}")
                    prop:checked=move || form.read().reference == lane
                    on:change=move |_| form.write().reference = lane
                />
                " Reference"
            </label>
            <Show when=can_go>
                <button type="button" class="link" aria-label=format!("Remove lane {number}") on:click=move |_| form.write().remove_lane(lane)>
                    "Remove"
                </button>
            </Show>
        </div>
    }
}
