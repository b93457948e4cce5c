//! The page from top to bottom: the race, or a lab.

use leptos::prelude::*;
use web_sys::HtmlElement;

use super::benchmark::Benchmark;
use super::console::Console;
use super::controls::{Controls, on_shortcut};
use super::lane::LaneCards;
use super::later::later;
use super::navigation::{PlaceLink, follow_address, scroll_to};
use super::quality::Quality;
use super::sharing::{Sharing, SharingPanel};
use super::status::{Board, Elsewhere, UndoLine};
use super::stored::StoredModels;
use super::test_set::TestSet;
use super::track::Track;
use crate::browser::device_files;
use crate::form::panel::Panel;
use crate::labs;
use crate::state::race::Phase;

#[component]
pub fn App(console: Console, stage: HtmlElement) -> impl IntoView {
    // The listener lasts as long as the page.
    let _ = window_event_listener(leptos::ev::keydown, move |key| on_shortcut(console, &key));
    follow_address(console);
    let sharing = Sharing::new(console, stage.clone());
    accept_drops(console, sharing);
    // A replay stands in for the race until there is one, or a message about one.
    let replay = stage.clone();
    Effect::new(move || {
        if !matches!(
            console.phase.get(),
            Phase::Idle | Phase::Stopped | Phase::Done
        ) {
            replay.set_text_content(None);
        }
    });
    let is_lab = Memo::new(move |_| console.form.read().lab.is_some());
    let stage = StoredValue::new_local(stage);
    let place = move || match is_lab.get() {
        true => later(console, || Box::pin(labs::page())),
        false => view! { <RacePage console stage=stage.get_value() sharing /> }.into_any(),
    };
    view! {
        {place}
        <aside class="toast" aria-label="Undo">
            <UndoLine console />
        </aside>
    }
}

#[component]
fn RacePage(console: Console, stage: HtmlElement, sharing: Sharing) -> impl IntoView {
    document().set_title("Photofinish: what does fast cost?");
    view! {
        <Elsewhere console />
        <header class="masthead">
            <h1>
                <span class="icon"></span>
                "Photofinish"
            </h1>
            <p>
                "What does "<em>"fast"</em>
                " cost? Small language models and their precisions, measured on your device. "
                <PlaceLink console lab=Some(Panel::OVERVIEW.into()) label="Labs".into() />
            </p>
        </header>
        <main>
            <Controls console />
            <Stage element=stage />
            <section id="board" class="panel board" aria-label="Race">
                <Board console />
                <Track console />
            </section>
            <LaneCards console />
            <Quality console />
            <section class="panel sharing" aria-labelledby="sharing">
                <SharingPanel sharing />
                <StoredModels console />
            </section>
            <TestSet console />
            <Benchmark console />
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

/// Holds the element that a script plays a recorded race in.
#[component]
fn Stage(element: HtmlElement) -> impl IntoView {
    let holder = NodeRef::<leptos::html::Div>::new();
    holder.on_load(move |holder| _ = holder.append_child(&element));
    view! { <div class="stage" node_ref=holder></div> }
}

/// Files can be dropped anywhere: a model's become the model, a saved race plays, and any other is
/// the test set.
fn accept_drops(console: Console, sharing: Sharing) {
    let has_files = |event: &web_sys::DragEvent| {
        event
            .data_transfer()
            .is_some_and(|data| data.types().includes(&"Files".into(), 0))
    };
    let _ = window_event_listener(leptos::ev::dragover, move |event| {
        if has_files(&event) {
            event.prevent_default();
        }
    });
    let _ = window_event_listener(leptos::ev::drop, move |event| {
        let files = device_files::listed(event.data_transfer().and_then(|data| data.files()));
        let Some(first) = files.first().cloned() else {
            return;
        };
        event.prevent_default();
        if device_files::look_like_a_model(&files) {
            console.open_model(&files);
            return scroll_to("model");
        }
        console.open_test_set(first.clone(), move |text| {
            let is_race =
                text.trim_start().starts_with('{') && text.contains("\"photofinish-race\"");
            if is_race {
                sharing.open_file(first.clone())
            } else {
                scroll_to("test-set")
            }
            is_race
        });
    });
}
