//! The race, or a lab, in a column of someone's docs.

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
use super::track::Track;
use crate::labs;

#[component]
pub fn Widget(console: Console) -> impl IntoView {
    let is_lab = Memo::new(move |_| console.form.read().lab.is_some());
    let race = move || {
        view! {
            <form novalidate>
                <Ignored console unread=&["set", "inputs"] />
                <Chat console />
                <label for="prompt" class="caption">"Prompt"</label>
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
            {move || if is_lab.get() { later(console, || Box::pin(labs::embedded())) } else { race().into_any() }}
        </div>
    }
}
