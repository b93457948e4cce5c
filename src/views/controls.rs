//! The prompt, the examples, and the buttons that start and stop a race.

use leptos::prelude::*;

use super::chat::{Chat, Mode};
use super::composer::Composer;
use super::console::Console;
use super::model_line::ModelLines;
use super::remote::RemoteLines;
use super::settings::Settings;
use super::status::Ignored;
use crate::form::Form;
use crate::state::race::Phase;

#[component]
pub fn Controls(console: Console) -> impl IntoView {
    let form = console.form;
    let examples = [0, 1, 2, 3].map(|index| {
        let example = move || form.read().examples()[index];
        let choose = move |_| {
            if form.with_untracked(|form| form.prompt != form.examples()[index].1) {
                console.go_on_with_chat();
            }
            console.replace(
                form.with_untracked(Form::has_own_prompt)
                    .then_some("The example took the place of your prompt."),
                |form, before| form.prompt = before.prompt,
                |form| form.prompt = form.examples()[index].1.to_owned(),
            );
        };
        view! {
            <button type="button" class="chip" title=move || example().1 on:click=choose>
                {move || example().0}
            </button>
        }
    });

    view! {
        <form class="panel controls" novalidate>
            <Composer console />
            <div class="prompt-head">
                <label for="prompt" class="caption">
                    "Prompt"
                </label>
                <div class="examples" role="group" aria-label="Example prompts">
                    {examples}
                </div>
                <Mode console />
            </div>
            <Chat console />
            <PromptRow console />
            <ModelLines console />
            <RemoteLines console />
            <Ignored console unread=&["replay", "report", "inputs"] />
            <Settings console />
        </form>
    }
}

#[component]
pub fn PromptBox(console: Console) -> impl IntoView {
    let form = console.form;
    view! {
        <textarea
            id="prompt"
            part="prompt"
            node_ref=console.prompt
            rows="2"
            dir="auto"
            spellcheck="false"
            placeholder=move || {
                if form.read().is_chat {
                    "Your message"
                } else {
                    "Start a sentence, and the model continues it"
                }
            }
            prop:value=move || form.read().prompt.clone()
            on:input:target=move |input| {
                let text = input.target().value();
                console.go_on_with_chat();
                form.write().prompt = text;
            }
        ></textarea>
    }
}

#[component]
pub fn PromptRow(console: Console) -> impl IntoView {
    let phase = console.phase;
    let is_busy = move || console.is_busy();
    // Enter in a field clicks it too. A sandboxed frame may submit no form, so nothing waits for
    // that.
    let race = move |click: web_sys::MouseEvent| {
        click.prevent_default();
        console.start();
        console.show_track();
    };
    // The buttons use aria-disabled, since a disabled button would drop the keyboard's focus.
    view! {
        <div class="prompt-row">
            <PromptBox console />
            <div class="actions">
                <button
                    type="submit"
                    part="button"
                    class="primary"
                    aria-keyshortcuts="Control+Enter Meta+Enter"
                    aria-disabled=move || is_busy().to_string()
                    on:click=race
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

/// Whether it is Ctrl+Enter, and no box nearer to the focus has taken it. It is then taken.
pub fn take_shortcut(key: &web_sys::KeyboardEvent) -> bool {
    let is_ours = key.key() == "Enter"
        && (key.ctrl_key() || key.meta_key())
        && !key.is_composing()
        && !key.default_prevented();
    if is_ours {
        key.prevent_default();
    }
    is_ours
}

pub fn on_shortcut(console: Console, key: &web_sys::KeyboardEvent) {
    if take_shortcut(key) {
        console.start();
        console.show_track();
    } else if key.key() == "Escape" && !key.is_composing() {
        console.stop();
    }
}
