//! The prompt, the examples, and the buttons that start and stop a race.

use leptos::prelude::*;

use super::console::Console;
use super::model_line::ModelLine;
use super::settings::Settings;
use crate::form::EXAMPLES;
use crate::race::Phase;

#[component]
pub fn Controls(console: Console) -> impl IntoView {
    let Console { form, phase, .. } = console;
    let is_busy = move || phase.read().is_busy();
    let examples = EXAMPLES.map(|(label, prompt)| {
        view! {
            <button type="button" class="chip" title=prompt on:click=move |_| form.write().prompt = prompt.to_owned()>
                {label}
            </button>
        }
    });

    // The buttons use aria-disabled, since a disabled button would drop the keyboard's focus.
    view! {
        <form
            class="panel controls"
            novalidate
            on:submit=move |submit| {
                submit.prevent_default();
                console.start();
            }
        >
            <div class="prompt-head">
                <label for="prompt" class="caption">"Prompt"</label>
                <div class="examples" role="group" aria-label="Example prompts">{examples}</div>
            </div>
            <div class="prompt-row">
                <textarea
                    id="prompt"
                    rows="2"
                    dir="auto"
                    spellcheck="false"
                    placeholder="Start a sentence, and the model continues it"
                    prop:value=move || form.read().prompt.clone()
                    on:input:target=move |input| form.write().prompt = input.target().value()
                ></textarea>
                <div class="actions">
                    <button
                        type="submit"
                        class="primary"
                        aria-keyshortcuts="Control+Enter Meta+Enter"
                        aria-disabled=move || is_busy().to_string()
                    >
                        "Race"
                        <kbd aria-hidden="true">"Ctrl/⌘ ↵"</kbd>
                    </button>
                    <button
                        type="button"
                        aria-keyshortcuts="Escape"
                        aria-disabled=move || (!is_busy()).to_string()
                        on:click=move |_| console.stop()
                    >
                        {move || if phase.get() == Phase::Loading { "Cancel" } else { "Stop" }}
                    </button>
                </div>
            </div>
            <ModelLine console />
            <Settings console />
        </form>
    }
}
