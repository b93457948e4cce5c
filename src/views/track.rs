//! The race as a picture: a strip per lane that fills token by token towards the finish line.

use leptos::prelude::*;

use super::console::Console;
use crate::figures;
use crate::race::{FAST, PRECISIONS, REFERENCE};

#[component]
pub fn Track(console: Console) -> impl IntoView {
    let caption = console.watch(|race| {
        let (winner, reached) = race.photo()?;
        let (first, second, tokens) = (PRECISIONS[winner], PRECISIONS[1 - winner], race.lanes[winner].tokens.len());
        let tokens = figures::count(tokens, "token");
        Some(format!("Side by side, {second} had {reached} of its {tokens} when {first} crossed the line. "))
    });
    let has_parted = console.watch(|race| race.first_divergence().is_some());
    view! {
        <div class="track">
            <Strip console lane=FAST />
            <Strip console lane=REFERENCE />
            <p class="photo">{caption}{move || has_parted.get().then_some("The stripes start where the texts part.")}</p>
        </div>
    }
}

#[component]
fn Strip(console: Console, lane: usize) -> impl IntoView {
    let distance = console.watch(|race| race.distance());
    let along = move |tokens: usize| format!("{:.2}%", tokens as f64 * 100.0 / distance.get() as f64);
    let tokens = console.watch(move |race| race.lanes[lane].tokens.len());
    let parted = console.watch(|race| race.first_divergence());
    let caught = console.watch(move |race| race.photo().filter(|photo| photo.0 != lane).map(|photo| photo.1));
    let clock = console.watch(move |race| race.lanes[lane].tokens.last().map(|token| figures::duration(token.at_ms)));
    view! {
        <div class=format!("strip lane-{lane}")>
            <span class="tag">{PRECISIONS[lane].name()}</span>
            <div class="rail" aria-hidden="true" style=("--cells", move || distance.get().min(128).to_string())>
                <div class="run" style:width=move || along(tokens.get())></div>
                {move || parted.get().map(|at| view! {
                    <div class="parted" style:left=along(at) style:width=move || along(tokens.get().saturating_sub(at))></div>
                })}
                {move || caught.get().map(|at| view! { <div class="caught" style:left=along(at)></div> })}
            </div>
            <span class="clock">{move || clock.get().unwrap_or_else(|| figures::UNMEASURED.to_owned())}</span>
        </div>
    }
}
