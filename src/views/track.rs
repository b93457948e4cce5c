//! The race as a picture: a strip per lane that fills token by token towards the finish line.

use leptos::prelude::*;

use super::console::Console;
use crate::figures;
use crate::state::headline::on_the_clocks;

#[component]
pub fn Track(console: Console) -> impl IntoView {
    let caption = console.watch(|race| {
        let (winner, reached) = race.photo()?;
        let names = race.names();
        let last = (0..reached.len())
            .filter(|&lane| lane != winner)
            .min_by_key(|&lane| reached[lane])?;
        let first = &names[winner];
        let second = &names[last];
        let tokens = figures::count(reached[winner], "token");
        Some(format!(
            "Side by side, {second} had {} of its {tokens} when {first} crossed the line. ",
            reached[last]
        ))
    });
    let has_parted = console.watch(|race| race.parting(race.lineup.reference).is_some());
    let clocks = console.watch(on_the_clocks);
    let count = console.watch(|race| race.lanes.len());
    view! {
        <div class="track" part="track" node_ref=console.track>
            {move || (0..count.get()).map(|lane| view! { <Strip console lane /> }).collect_view()}
            <p class="photo">
                {caption}
                {move || has_parted.get().then_some("The stripes start where the texts part. ")}
                {clocks}
            </p>
        </div>
    }
}

/// The name of a lane on the board, in its colour.
#[component]
pub fn Tag(console: Console, lane: usize) -> impl IntoView {
    move || tag(lane, console.name(lane))
}

pub fn tag(lane: usize, name: String) -> AnyView {
    view! {
        <span class=format!("tag lane-{lane}") title=name.clone()>
            {name.clone()}
        </span>
    }
    .into_any()
}

#[component]
fn Strip(console: Console, lane: usize) -> impl IntoView {
    let distance = console.watch(|race| race.distance());
    let along =
        move |tokens: usize| format!("{:.2}%", tokens as f64 * 100.0 / distance.get() as f64);
    let tokens =
        console.watch(move |race| race.lanes.get(lane).map_or(0, |lane| lane.tokens.len()));
    let parted = console.watch(move |race| race.parting(lane));
    let caught = console.watch_lane(lane, move |race, _| {
        race.photo()
            .filter(|photo| photo.0 != lane)
            .map(|photo| photo.1[lane])
    });
    let clock = console.watch_lane(lane, |_, lane| {
        lane.tokens
            .last()
            .map(|token| figures::duration(token.at_ms))
    });
    view! {
        <div class=format!("strip lane-{lane}")>
            <Tag console lane />
            <div
                class="rail"
                aria-hidden="true"
                style=("--cells", move || distance.get().min(128).to_string())
            >
                <div class="run" style:width=move || along(tokens.get())></div>
                {move || {
                    parted
                        .get()
                        .map(|at| {
                            view! {
                                <div
                                    class="parted"
                                    style:left=along(at)
                                    style:width=move || along(tokens.get().saturating_sub(at))
                                ></div>
                            }
                        })
                }}
                {move || {
                    caught.get().map(|at| view! { <div class="caught" style:left=along(at)></div> })
                }}
            </div>
            <span class="clock">
                {move || clock.get().unwrap_or_else(|| figures::UNMEASURED.to_owned())}
            </span>
        </div>
    }
}
