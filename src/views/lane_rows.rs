//! A row of fields for each lane.

use leptos::prelude::*;
use photofinish_protocol::Precision;

use super::clicks::single_click;
use super::console::Console;
use super::remote::EndpointField;
use crate::form::lanes::{LANE_COUNT, LaneForm, REMOTE};

const STRATEGIES: [(&str, &str); 11] = [
    ("draft=int8", "Speculation with an int8 draft"),
    ("draft=lookup", "Speculation by prompt lookup"),
    ("batch=8", "One of 8 simultaneous requests"),
    ("best-of=4", "Best of 4, by vote"),
    ("best-of=4;judge=f32", "Best of 4, by f32’s score"),
    ("refine=1", "Parallel-Distill-Refine"),
    ("route=f32;threshold=0.5", "Hand an unsure request to f32"),
    ("route=f32;per=token", "Hand each unsure token to f32"),
    ("planner=f32", "Carry out f32’s plan"),
    ("experts=4", "Only 4 of a sparse model’s experts"),
    ("passes=8", "A masked model’s answer in 8 passes"),
];

#[component]
pub fn LaneRows(console: Console) -> impl IntoView {
    let count = Memo::new(move |_| console.form.read().lanes.len());
    view! {
        <div class="lane-rows">
            <datalist id="strategies">
                {STRATEGIES.map(|(value, label)| view! { <option value=value>{label}</option> })}
            </datalist>
            {move || (0..count.get()).map(|lane| view! { <LaneRow console lane /> }).collect_view()}
            <Show when=move || LANE_COUNT.contains(&(count.get() + 1))>
                <button
                    type="button"
                    on:click=move |_| console.replace_lanes(None, |form| form.add_lane())
                >
                    "Add a lane"
                </button>
            </Show>
        </div>
    }
}

#[component]
fn LaneRow(console: Console, lane: usize) -> impl IntoView {
    let form = console.form;
    let number = lane + 1;
    let read = move |field: fn(&LaneForm) -> &str| {
        move || {
            form.read()
                .lanes
                .get(lane)
                .map(field)
                .unwrap_or_default()
                .to_owned()
        }
    };
    let precisions = Precision::ALL.map(|precision| view! { <option>{precision.name()}</option> });
    let is_remote = Memo::new(move |_| read(|lane| &lane.backend)() == REMOTE);
    let can_go = move || LANE_COUNT.contains(&(form.read().lanes.len().saturating_sub(1)));
    let is_lab = form.read_untracked().lab.is_some();
    let remove =
        move || console.replace_lanes(Some("The lane was removed."), |form| form.remove_lane(lane));
    view! {
        <div class=format!("lane-row lane-{lane}")>
            <span class="tag" aria-hidden="true">
                {number}
            </span>
            <input
                aria-label=format!("Lane {number} model")
                list="models"
                autocomplete="off"
                spellcheck="false"
                placeholder=move || {
                    if is_remote.get() {
                        "The endpoint’s name for the model".into()
                    } else {
                        form.read().model.clone()
                    }
                }
                prop:value=read(|lane| &lane.model)
                on:input:target=move |input| {
                    console
                        .replace_lanes(None, |form| form.lanes[lane].model = input.target().value())
                }
                on:change=move |_| console.leave_earlier_models()
            />
            <select
                aria-label=format!("Lane {number} precision")
                hidden=is_remote
                prop:value=read(|lane| lane.precision.name())
                on:change:target=move |change| {
                    if let Some(precision) = Precision::from_name(&change.target().value()) {
                        console.replace_lanes(None, |form| form.lanes[lane].precision = precision);
                    }
                }
            >
                {precisions}
            </select>
            <select
                aria-label=format!("Lane {number} backend")
                prop:value=read(|lane| &lane.backend)
                on:change:target=move |change| {
                    console
                        .replace_lanes(
                            None,
                            |form| form.lanes[lane].backend = change.target().value(),
                        )
                }
            >
                <option value="">"As in Settings"</option>
                <option value="cpu">"CPU"</option>
                <option value="gpu">"GPU"</option>
                <option value="burn">"Plain burn"</option>
                <option value=REMOTE disabled=is_lab>
                    "Remote"
                </option>
            </select>
            <input
                class="strategy"
                aria-label=format!("Lane {number} strategy")
                list="strategies"
                hidden=move || is_remote.get() || is_lab
                autocomplete="off"
                spellcheck="false"
                placeholder="Strategy, if any"
                prop:value=read(|lane| &lane.strategy)
                on:input:target=move |input| {
                    console
                        .replace_lanes(
                            None,
                            |form| form.lanes[lane].strategy = input.target().value(),
                        )
                }
            />
            <Show when=move || is_remote.get()>
                <EndpointField
                    console
                    lane
                    label="endpoint"
                    hint="https://example.org/v1"
                    access=|endpoint| &mut endpoint.url
                />
                <EndpointField
                    console
                    lane
                    label="service tier"
                    hint="Service tier, if any"
                    access=|endpoint| &mut endpoint.tier
                />
            </Show>
            <label hidden=is_lab>
                <input
                    type="radio"
                    name="reference"
                    aria-label=format!("Reference: lane {number}")
                    prop:checked=move || form.read().reference == lane
                    on:change=move |_| console.replace_lanes(None, |form| form.reference = lane)
                />
                " Reference"
            </label>
            <Show when=can_go>
                <button
                    type="button"
                    class="link"
                    aria-label=format!("Remove lane {number}")
                    on:click=single_click(remove)
                >
                    "Remove"
                </button>
            </Show>
        </div>
    }
}
