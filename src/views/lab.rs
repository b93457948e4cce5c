//! What a lab shares with the race: downloads, consent, progress, errors and Stop. `www/labs/` draws the rest.

use leptos::prelude::*;

use super::console::Console;
use super::remote::RemoteLines;
use super::status::{Activity, Notes};
use crate::state::race::{Panel, Phase};

/// `on_state` hears whether the lab is busy, done or neither.
#[component]
pub fn Lab(console: Console, on_state: js_sys::Function) -> impl IntoView {
    Effect::new(move || {
        let state = match console.phase.get() {
            Phase::Done => "done",
            phase if phase.is_busy() => "busy",
            _ => "idle",
        };
        let _ = on_state.call1(&on_state, &state.into());
    });
    let runs_on =
        console.watch(|race| crate::figures::distinct(race.lanes.iter().filter_map(|lane| lane.runs_on()).collect()));
    view! {
        <RemoteLines console />
        <Activity console panel=Panel::Lab />
        <p class="note">{runs_on}</p>
        <Notes console />
    }
}
