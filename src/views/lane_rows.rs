//! A row of fields for each lane.

use leptos::prelude::*;
use photofinish_protocol::Precision;

use super::clicks::single_click;
use super::console::Console;
use super::remote::EndpointField;
use crate::form::lanes::{LANE_COUNT, LaneForm, REMOTE};

const STRATEGIES: [(&str, &str); 13] = [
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
    ("screen=off", "Read the whole vocabulary at every step"),
    ("kv=bf16", "Keep keys and values in bf16"),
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
    let backend = read(console, lane, |lane| &lane.backend);
    let row = Row {
        console,
        lane,
        is_remote: Memo::new(move |_| backend() == REMOTE),
        is_lab: console.form.read_untracked().lab.is_some(),
    };
    view! {
        <div class=format!("lane-row lane-{lane}")>
            <span class="tag" aria-hidden="true">
                {lane + 1}
            </span>
            {row.model()}
            {row.precision()}
            {row.backend()}
            {row.strategy()}
            {row.endpoint()}
            {row.reference()}
            {row.remove_button()}
        </div>
    }
}

/// A lane that has just been removed reads as empty.
fn read(console: Console, lane: usize, field: fn(&LaneForm) -> &str) -> impl Fn() -> String + Copy {
    move || {
        let form = console.form.read();
        form.lanes.get(lane).map_or("", field).to_owned()
    }
}

#[derive(Clone, Copy)]
struct Row {
    console: Console,
    lane: usize,
    is_remote: Memo<bool>,
    is_lab: bool,
}

impl Row {
    fn label(self, field: &str) -> String {
        format!("Lane {} {field}", self.lane + 1)
    }

    fn edit(self, change: impl FnOnce(&mut LaneForm)) {
        self.console
            .replace_lanes(None, |form| change(&mut form.lanes[self.lane]));
    }

    fn model(self) -> impl IntoView {
        let placeholder = move || match self.is_remote.get() {
            true => "The endpoint’s name for the model".into(),
            false => self.console.form.read().model.clone(),
        };
        view! {
            <input
                aria-label=self.label("model")
                list="models"
                autocomplete="off"
                spellcheck="false"
                placeholder=placeholder
                prop:value=read(self.console, self.lane, |lane| &lane.model)
                on:input:target=move |input| self.edit(|lane| lane.model = input.target().value())
                on:change=move |_| self.console.leave_earlier_models()
            />
        }
    }

    fn precision(self) -> impl IntoView {
        let choose = move |name: String| {
            if let Some(precision) = Precision::from_name(&name) {
                self.edit(|lane| lane.precision = precision);
            }
        };
        view! {
            <select
                aria-label=self.label("precision")
                hidden=self.is_remote
                prop:value=read(self.console, self.lane, |lane| lane.precision.name())
                on:change:target=move |change| choose(change.target().value())
            >
                {Precision::ALL.map(|precision| view! { <option>{precision.name()}</option> })}
            </select>
        }
    }

    fn backend(self) -> impl IntoView {
        let choose = move |name| self.edit(|lane| lane.backend = name);
        view! {
            <select
                aria-label=self.label("backend")
                prop:value=read(self.console, self.lane, |lane| &lane.backend)
                on:change:target=move |change| choose(change.target().value())
            >
                <option value="">"As in Settings"</option>
                <option value="cpu">"CPU"</option>
                <option value="gpu">"GPU"</option>
                <option value="burn">"Plain burn"</option>
                <option value=REMOTE disabled=self.is_lab>
                    "Remote"
                </option>
            </select>
        }
    }

    fn strategy(self) -> impl IntoView {
        let write = move |text| self.edit(|lane| lane.strategy = text);
        view! {
            <input
                class="strategy"
                aria-label=self.label("strategy")
                list="strategies"
                hidden=move || self.is_remote.get() || self.is_lab
                autocomplete="off"
                spellcheck="false"
                placeholder="Strategy, if any"
                prop:value=read(self.console, self.lane, |lane| &lane.strategy)
                on:input:target=move |input| write(input.target().value())
            />
        }
    }

    fn endpoint(self) -> impl IntoView {
        let Self { console, lane, .. } = self;
        view! {
            <Show when=move || self.is_remote.get()>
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
        }
    }

    fn reference(self) -> impl IntoView {
        let Self { console, lane, .. } = self;
        view! {
            <label hidden=self.is_lab>
                <input
                    type="radio"
                    name="reference"
                    aria-label=format!("Reference: lane {}", lane + 1)
                    prop:checked=move || console.form.read().reference == lane
                    on:change=move |_| console.replace_lanes(None, |form| form.reference = lane)
                />
                " Reference"
            </label>
        }
    }

    fn remove_button(self) -> impl IntoView {
        let Self { console, lane, .. } = self;
        let can_go = move || {
            let others = console.form.read().lanes.len().saturating_sub(1);
            LANE_COUNT.contains(&others)
        };
        let remove = move || {
            console.replace_lanes(Some("The lane was removed."), |form| form.remove_lane(lane))
        };
        view! {
            <Show when=can_go>
                <button
                    type="button"
                    class="link"
                    aria-label=format!("Remove lane {}", lane + 1)
                    on:click=single_click(remove)
                >
                    "Remove"
                </button>
            </Show>
        }
    }
}
