//! The race, a lab or a report's test, in a column of someone's docs.

use leptos::prelude::*;

use super::chat::Chat;
use super::console::Console;
use super::controls::{PromptRow, on_shortcut};
use super::lane::LaneCards;
use super::later::later;
use super::model_line::ModelLines;
use super::remote::RemoteLines;
use super::scores::Scores;
use super::status::{Board, Ignored, UndoLine};
use super::test_set;
use super::track::Track;
use crate::labs;

#[component]
pub fn Widget(console: Console) -> impl IntoView {
    let place = Memo::new(move |_| {
        console
            .form
            .with(|form| (form.lab.is_some(), console.is_report(form)))
    });
    let race = move || {
        view! {
            <form novalidate>
                <Ignored console unread=&["set", "inputs", "grade", "answer-tokens", "sampled"] />
                <Chat console />
                <label for="prompt" class="caption">
                    "Prompt"
                </label>
                <PromptRow console />
                <ModelLines console />
                <RemoteLines console />
            </form>
            <div>
                <Board console />
                <Track console />
            </div>
            <LaneCards console />
            <Scores console />
        }
    };
    view! {
        <div class="widget" on:keydown=move |key| on_shortcut(console, &key)>
            <UndoLine console />
            {move || match place.get() {
                (true, _) => later(console, || Box::pin(labs::embedded())),
                (_, true) => later(console, || Box::pin(test_set::embedded())),
                _ => race().into_any(),
            }}
        </div>
    }
}
