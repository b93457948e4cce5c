//! The prompt, the examples, and the buttons that start and stop a race.

use leptos::prelude::*;

use super::chat::{Chat, Mode};
use super::composer::Composer;
use super::console::Console;
use super::model_line::ModelLines;
use super::remote::RemoteLines;
use super::settings::Settings;
use crate::state::race::Phase;

#[component]
pub fn Controls(console: Console) -> impl IntoView {
    let form = console.form;
    let is_chat = Memo::new(move |_| form.read().is_chat);
    let examples = [0, 1, 2, 3].map(|index| {
        let example = move || form.read().examples()[index];
        let choose = move |_| form.update(|form| form.prompt = form.examples()[index].1.to_owned());
        view! { <button type="button" class="chip" title=move || example().1 on:click=choose>{move || example().0}</button> }
    });

    view! {
        <form
            class="panel controls"
            novalidate
            on:submit=move |submit| {
                submit.prevent_default();
                console.start();
            }
        >
            <Composer console />
            <div class="prompt-head">
                <label for="prompt" class="caption">"Prompt"</label>
                <div class="examples" role="group" aria-label="Example prompts">{examples}</div>
                <Mode console />
            </div>
            <Show when=move || is_chat.get()><Chat console /></Show>
            <PromptRow console />
            <ModelLines console />
            <RemoteLines console />
            <Settings console />
        </form>
    }
}

#[component]
pub fn PromptRow(console: Console) -> impl IntoView {
    let Console { form, phase, .. } = console;
    let is_busy = move || console.is_busy();
    // The buttons use aria-disabled, since a disabled button would drop the keyboard's focus.
    view! {
        <div class="prompt-row">
            <textarea
                id="prompt"
                part="prompt"
                node_ref=console.prompt
                rows="2"
                dir="auto"
                spellcheck="false"
                placeholder=move || if form.read().is_chat { "Your message" } else { "Start a sentence, and the model continues it" }
                prop:value=move || form.read().prompt.clone()
                on:input:target=move |input| form.write().prompt = input.target().value()
            ></textarea>
            <div class="actions">
                <button
                    type="submit"
                    part="button"
                    class="primary"
                    aria-keyshortcuts="Control+Enter Meta+Enter"
                    aria-disabled=move || is_busy().to_string()
                >
                    "Race"
                    <kbd aria-hidden="true">"Ctrl/⌘ ↵"</kbd>
                </button>
                <button
                    type="button"
                    part="button"
                    aria-keyshortcuts="Escape"
                    aria-disabled=move || (!is_busy()).to_string()
                    on:click=move |_| console.stop()
                >
                    {move || if phase.get() == Phase::Loading { "Cancel" } else { "Stop" }}
                </button>
            </div>
        </div>
    }
}

pub fn on_shortcut(console: Console, key: &web_sys::KeyboardEvent) {
    match key.key().as_str() {
        _ if key.is_composing() => {}
        "Enter" if key.ctrl_key() || key.meta_key() => {
            key.prevent_default();
            console.start();
        }
        "Escape" => console.stop(),
        _ => {}
    }
}
