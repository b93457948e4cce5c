//! The page from top to bottom.

use leptos::prelude::*;
use web_sys::UrlSearchParams;

use super::console::Console;
use super::controls::Controls;
use super::lane::LaneCard;
use super::quality::Quality;
use super::status::Status;
use super::track::Track;
use crate::form::{self, Form};
use crate::race::{FAST, REFERENCE};

#[component]
pub fn App() -> impl IntoView {
    let query = window().location().search().and_then(|search| UrlSearchParams::new_with_str(&search)).ok();
    let parameter = |name: &str| query.as_ref()?.get(name);
    let console = Console::new(Form::from_link(parameter));
    if form::is_on(parameter("autorun")) {
        console.start();
    }
    // The listener lasts as long as the page.
    let _ = window_event_listener(leptos::ev::keydown, move |key| match key.key().as_str() {
        _ if key.is_composing() => {}
        "Enter" if key.ctrl_key() || key.meta_key() => {
            key.prevent_default();
            console.start();
        }
        "Escape" => console.stop(),
        _ => {}
    });

    view! {
        <header class="masthead">
            <h1><img src="icon.svg" alt="" width="30" height="30" />"Photofinish"</h1>
            <p>"What does "<em>"fast"</em>" cost? One language model, two precisions, measured on your device."</p>
        </header>
        <main node_ref=console.root>
            <Controls console />
            <section class="panel board" aria-label="Race">
                <Status console />
                <Track console />
            </section>
            <div class="lanes">
                <LaneCard console lane=FAST />
                <LaneCard console lane=REFERENCE />
            </div>
            <Quality console />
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
                "Both lanes draw the same random numbers, so a difference is the precision’s doing. To score it, "
                "both read the f32 answer, and their predictions are compared at every step."
            </p>
            <p>
                <b>"Privacy. "</b>
                "The model comes to you. What you type and what it writes never leave this device. "
                "It is a small, unfiltered model: what it writes is often untrue."
            </p>
        </footer>
    }
}
