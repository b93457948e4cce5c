//! The switch between a text and a chat, and what a chat has beside its newest message.

use leptos::prelude::*;
use photofinish_protocol::{Message, Role};

use super::console::Console;

#[component]
pub fn Mode(console: Console) -> impl IntoView {
    let form = console.form;
    let choices = [(false, "Text"), (true, "Chat")].map(|(is_chat, label)| {
        let is_pressed = move || (form.read().is_chat == is_chat).to_string();
        view! {
            <button
                type="button"
                class="chip"
                aria-pressed=is_pressed
                on:click=move |_| form.write().set_chat(is_chat)
            >
                {label}
            </button>
        }
    });
    view! {
        <div class="chips mode" role="group" aria-label="Kind of prompt">
            {choices}
        </div>
    }
}

#[component]
pub fn Chat(console: Console) -> impl IntoView {
    let form = console.form;
    // A lab's prompts each start a chat of their own.
    let turns = Memo::new(move |_| {
        form.with(|form| {
            if form.lab.is_none() {
                form.turns.clone()
            } else {
                Vec::new()
            }
        })
    });
    let turn = |Message { role, content, .. }| {
        view! {
            <li>
                <b>{if role == Role::User { "You" } else { "Model" }}</b>
                <span dir="auto">{content}</span>
            </li>
        }
    };
    let clear = move |_| {
        console.replace(
            Some("The chat was cleared."),
            |form, before| form.turns = before.turns,
            |form| form.turns.clear(),
        );
    };
    view! {
        <div class="chat" hidden=move || !form.read().is_chat>
            <div class="field">
                <label for="system">"System prompt"</label>
                <input
                    id="system"
                    dir="auto"
                    autocomplete="off"
                    placeholder="The model’s own"
                    prop:value=move || form.read().system.clone()
                    on:input:target=move |input| form.write().system = input.target().value()
                />
            </div>
            <label class="switch">
                <input
                    type="checkbox"
                    prop:checked=move || form.read().skips_thinking
                    on:change:target=move |change| {
                        form.write().skips_thinking = change.target().checked();
                    }
                />
                " Answer without thinking first"
            </label>
            <Show when=move || !turns.read().is_empty()>
                <ol class="turns" aria-label="The chat so far">
                    {move || turns.get().into_iter().map(turn).collect_view()}
                </ol>
                <button type="button" class="link" on:click=clear>
                    "Start a new chat"
                </button>
            </Show>
        </div>
    }
}
