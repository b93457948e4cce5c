//! The page from top to bottom.

use leptos::prelude::*;
use web_sys::HtmlElement;

use super::benchmark::Benchmark;
use super::console::Console;
use super::controls::{Controls, on_shortcut};
use super::lane::LaneCards;
use super::later::*;
use super::quality::Quality;
use super::status::Board;
use super::test_set::TestSet;
use super::track::Track;
use crate::browser::device_files;
use crate::state::race::Phase;

#[component]
pub fn App(console: Console, stage: HtmlElement, sharing: HtmlElement) -> impl IntoView {
    // The listener lasts as long as the page.
    let _ = window_event_listener(leptos::ev::keydown, move |key| on_shortcut(console, &key));
    accept_drops(console);
    // A replay stands in for the race until there is one, or a message about one.
    let replay = stage.clone();
    Effect::new(move || {
        if !matches!(console.phase.get(), Phase::Idle | Phase::Stopped | Phase::Done) {
            replay.set_text_content(None);
        }
    });

    view! {
        <header class="masthead">
            <h1><span class="icon"></span>"Photofinish"</h1>
            <p>"What does "<em>"fast"</em>" cost? Small language models and their precisions, measured on your device. "<a href="labs.html">"Labs"</a></p>
        </header>
        <main>
            <Controls console />
            <Slot element=stage class="stage" />
            <section id="board" class="panel board" aria-label="Race">
                <Board console />
                <Track console />
            </section>
            <LaneCards console />
            {later(move || lens(console))}
            <Slot element=sharing class="slot" />
            {later(move || tools(console))}
        </main>
        <footer>
            <h2>"How it is measured"</h2>
            <p>
                <b>"Speed. "</b>
                "The lanes race side by side, where they share one memory bus. Then each runs alone, and the "
                "verdict takes the median of those solo runs. Tokens per second leaves out the first token."
            </p>
            <p>
                <b>"Quality. "</b>
                "All lanes draw the same random numbers, so a difference is the weights’ doing. To score it, "
                "all read the reference’s answer, and their predictions are compared at every step."
            </p>
            <p>
                <b>"Privacy. "</b>
                "The model comes to you. What you type and what it writes stay on this device, unless you add a remote lane. "
                "It is a small, unfiltered model: what it writes is often untrue."
            </p>
        </footer>
    }
}

#[wasm_split_helpers::wasm_split(lens, fallible)]
fn lens(console: Console) -> Part {
    part(move || view! { <Quality console /> })
}
#[wasm_split_helpers::wasm_split(tools, fallible)]
fn tools(console: Console) -> Part {
    part(move || view! { <TestSet console /> <Benchmark console /> })
}

/// Holds an element that a script draws.
#[component]
fn Slot(element: HtmlElement, class: &'static str) -> impl IntoView {
    let holder = NodeRef::<leptos::html::Div>::new();
    holder.on_load(move |holder| _ = holder.append_child(&element));
    view! { <div class=class node_ref=holder></div> }
}

/// Files can be dropped anywhere: a model's become the model, and any other the test set.
fn accept_drops(console: Console) {
    let has_files = |event: &web_sys::DragEvent| {
        event.data_transfer().is_some_and(|data| data.types().includes(&"Files".into(), 0))
    };
    let _ = window_event_listener(leptos::ev::dragover, move |event| {
        if has_files(&event) {
            event.prevent_default();
        }
    });
    let _ = window_event_listener(leptos::ev::drop, move |event| {
        let files = device_files::listed(event.data_transfer().and_then(|data| data.files()));
        let Some(first) = files.first() else { return };
        event.prevent_default();
        let is_model = device_files::look_like_a_model(&files);
        if is_model {
            console.open_model(&files)
        } else {
            console.open_test_set(first.clone())
        }
        if let Some(field) = document().get_element_by_id(if is_model { "model" } else { "test-set" }) {
            field.scroll_into_view_with_bool(is_model);
        }
    });
}
