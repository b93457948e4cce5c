//! What every lab has: one question, its controls, one button, a verdict and a live picture.

use std::rc::Rc;

use leptos::prelude::*;

use super::all;
use super::fields::LaneFields;
use super::finetune::ExamplesField;
use super::inputs::Figure;
use super::lab::{Lab, Material};
use super::past_race::{self, PastRace};
use super::reading::lanes_of;
use crate::form::panel::Panel;
use crate::form::settings;
use crate::state::race::Phase;
use crate::views::chat::{Chat, Mode};
use crate::views::composer::ModelChoice;
use crate::views::console::Console;
use crate::views::controls::PromptBox;
use crate::views::lane_rows::LaneRows;
use crate::views::model_line::ModelLines;
use crate::views::remote::RemoteLines;
use crate::views::settings::Settings;
use crate::views::status::error_line;
use crate::views::status::{Activity, Ignored, phase_in};
use crate::views::terms::explained;
use crate::views::test_set::{Grading, SetField};

#[component]
pub fn ChosenLab(console: Console) -> impl IntoView {
    let name = Memo::new(move |_| console.form.read().lab.clone());
    on_cleanup(move || _ = console.home.try_set_value(Panel::Race));
    move || {
        Some(match all::named(&name.get()?) {
            Ok(lab) => untrack(|| shell(console, lab)),
            Err(message) => error_line(message),
        })
    }
}

/// Keeps the lab's usual values in the form, names a link's mistake at once, and runs the lab when
/// it is due. Returns whether the link had more lanes than the lab runs.
fn attend(console: Console, lab: &'static Lab, past: RwSignal<Option<PastRace>>) -> RwSignal<bool> {
    let form = console.form;
    let has_spare_lanes = RwSignal::new(false);
    Effect::new(move || {
        let mut next = form.get();
        let is_due = console.is_lab_due.get();
        // This lab is about to make way for another.
        if next.lab.as_deref() != Some(lab.name) {
            return;
        }
        console.home.set_value(lab.panel());
        let is_new = next.usual.lanes.is_empty();
        if is_new {
            has_spare_lanes.set(lab.take_one_lane(&mut next));
        }
        let usual = lab.usual(&next, past.read().as_ref());
        if usual != next.usual {
            next.suggest(usual);
            form.set(next.clone());
        }
        if !is_new && !is_due {
            return;
        }
        let read = lab.reading(&next);
        let job = lab.experiment(&read);
        if is_due {
            console.is_lab_due.set(false);
            untrack(|| console.run(lab.panel(), read, job.map(|job| Rc::new(job) as _)));
        } else if let Err(message) = console.lineup.get_untracked().and(job) {
            console.fail(lab.panel(), message);
        }
    });
    has_spare_lanes
}

fn shell(console: Console, lab: &'static Lab) -> AnyView {
    let form = console.form;
    let wording = lab.wording();
    let phase = phase_in(console, lab.panel());
    let past = match lab.material {
        Material::Estimate(estimate) => past_race::follow(estimate.lanes),
        _ => RwSignal::default(),
    };
    provide_context(past);
    let has_spare_lanes = attend(console, lab, past);
    let state = move || match phase.get() {
        Phase::Done => "done",
        phase if phase.is_busy() => "busy",
        _ => "idle",
    };
    let lane = (!lab.fields.is_empty()).then(|| {
        view! {
            <ReadyMadeLanes console lab />
            <LaneFields console fields=lab.fields />
        }
    });
    let unknown_input = move || {
        let has_inputs = !lab.input_names().is_empty();
        let text = all::unknown_input(lab, &form.read().inputs).filter(|_| has_inputs)?;
        Some(view! { <p class="warning">{text}</p> })
    };
    let figures = Some(lab.material.figures()).filter(|figures| !figures.is_empty());
    let examples =
        matches!(lab.material, Material::Examples(_)).then(|| view! { <ExamplesField console /> });
    view! {
        <div class="lab" part="lab" data-state=state>
            <h2>{&wording.question[..]}</h2>
            {lane}
            {examples}
            {figures.map(|figures| view! { <FigureFields console figures /> })}
            {unknown_input}
            <Offer console action=&wording.action />
            <RemoteLines console />
            <Ignored console unread=&wording.unread />
            <Show when=move || has_spare_lanes.get()>
                <p class="warning">
                    "This lab runs one lane, so only the first of “lanes” has an effect."
                </p>
            </Show>
            <Activity console panel=lab.panel() />
            {(lab.draw)(console, lab)}
            <p class="hint">{explained(lab.method)}</p>
            <div class="options" role="group" aria-label="Options">
                {options(console, lab.material)}
            </div>
        </div>
    }
    .into_any()
}

/// The lab's one button, and what a press downloads.
#[component]
fn Offer(console: Console, action: &'static str) -> impl IntoView {
    view! {
        <div class="offer">
            <button
                type="button"
                part="button"
                class="primary"
                aria-disabled=move || console.is_busy().to_string()
                on:click=move |_| console.start()
            >
                {action}
            </button>
            <ModelLines console />
        </div>
    }
}

#[component]
fn ReadyMadeLanes(console: Console, lab: &'static Lab) -> impl IntoView {
    let form = console.form;
    let choices = Memo::new(move |_| lab.choices(&form.read().model));
    let chip = move |(label, list): (String, String)| {
        let lanes = StoredValue::new(lanes_of(&list));
        let choose = move |_| {
            let is_offered = choices
                .read_untracked()
                .iter()
                .any(|choice| lanes_of(&choice.1) == form.read_untracked().lanes);
            let loss = (!is_offered).then_some("This lane took the place of yours.");
            console.replace_lanes(loss, |form| {
                form.lanes = lanes.get_value();
                form.reference = 0;
            });
        };
        let is_pressed = move || (form.read().lanes == *lanes.read_value()).to_string();
        view! {
            <button type="button" class="chip" aria-pressed=is_pressed on:click=choose>
                {label}
            </button>
        }
    };
    view! {
        <div class="chips" role="group" aria-label="Ready-made lanes">
            {move || choices.get().into_iter().map(chip).collect_view()}
        </div>
    }
}

/// The fields below a lab's result.
fn options(console: Console, material: Material) -> AnyView {
    let own = match material {
        Material::Model(_) => return lesson_options(console),
        Material::Examples(_) => return view! { <Settings console /> }.into_any(),
        Material::TestSet => view! {
            <div class="test-set">
                <SetField console />
                <div class="chips">
                    <Grading console />
                </div>
            </div>
        }
        .into_any(),
        Material::Prompts(_) => view! { <OwnPrompt console /> }.into_any(),
        Material::Estimate(_) | Material::Lanes { .. } => view! {
            <LaneRows console />
            <OwnPrompt console />
        }
        .into_any(),
    };
    let has_own_models = matches!(material, Material::Lanes { .. });
    let has_model_choice = move || !has_own_models || console.form.read().uses_its_model();
    view! {
        <div class="panel-head">
            <Show when=has_model_choice>
                <ModelChoice console />
            </Show>
            <Mode console />
        </div>
        <Chat console />
        {own}
        <Settings console />
    }
    .into_any()
}

fn lesson_options(console: Console) -> AnyView {
    view! {
        <div class="panel-head">
            <ModelChoice console />
        </div>
        <OwnText console instead="what the model writes" field=lesson_field />
        <Settings console />
    }
    .into_any()
}

#[component]
fn OwnPrompt(console: Console) -> impl IntoView {
    view! { <OwnText console instead="the built-in ones" field=prompt_field /> }
}

fn prompt_field(console: Console) -> AnyView {
    view! {
        <label for="prompt">"Prompt"</label>
        <PromptBox console />
    }
    .into_any()
}

fn lesson_field(console: Console) -> AnyView {
    let form = console.form;
    view! {
        <label for="lesson">"A few pages of text"</label>
        <textarea
            id="lesson"
            rows="6"
            dir="auto"
            prop:value=move || form.read().lesson.to_string()
            on:input:target=move |input| form.write().lesson = input.target().value().into()
        ></textarea>
    }
    .into_any()
}

#[component]
fn OwnText(
    console: Console,
    instead: &'static str,
    field: fn(Console) -> AnyView,
) -> impl IntoView {
    let form = console.form;
    let uses_prompt = Memo::new(move |_| form.read().uses_prompt);
    view! {
        <label>
            <input
                type="checkbox"
                prop:checked=uses_prompt
                on:change:target=move |change| form.write().uses_prompt = change.target().checked()
            />
            {format!(" Use my own text in place of {instead}")}
        </label>
        <Show when=move || uses_prompt.get()>
            <div class="field">{field(console)}</div>
        </Show>
    }
}

#[component]
fn FigureFields(console: Console, figures: &'static [Figure]) -> impl IntoView {
    let field = move |&Figure {
                          name,
                          label,
                          usual,
                          is_whole,
                          ..
                      }: &Figure| {
        view! {
            <div class="field">
                <label for=name>{label}</label>
                <input
                    id=name
                    inputmode=if is_whole { "numeric" } else { "decimal" }
                    autocomplete="off"
                    placeholder=usual
                    prop:value=move || {
                        settings::get(&console.form.read().inputs, name).unwrap_or_default()
                    }
                    on:input:target=move |event| settings::set(
                        &mut console.form.write().inputs,
                        name,
                        Some(&event.target().value()),
                    )
                />
            </div>
        }
    };
    view! { <div class="fields">{figures.iter().map(field).collect_view()}</div> }
}
