//! One lane: its speed, its text and what it runs on.

use leptos::prelude::*;
use photofinish_protocol::{BackendKind, StopReason, Timing};

use super::console::Console;
use crate::figures::{self, UNMEASURED};
use crate::race::{FAST, Lane, PRECISIONS, Phase, Race};

#[component]
pub fn LaneCard(console: Console, lane: usize) -> impl IntoView {
    let figure = move |measure: fn(&Race, &Lane) -> Option<String>| {
        console.watch(move |race| measure(race, &race.lanes[lane]).unwrap_or_else(|| UNMEASURED.to_owned()))
    };
    let rate = figure(|_, lane| Some(figures::rate(headline(lane)?.decode_tokens_per_s?)));
    let manner = console.watch(move |race| match race.lanes[lane].solo_runs.len() {
        0 => "side by side".to_owned(),
        1 => "alone".to_owned(),
        runs => format!("alone, median of {runs}"),
    });
    let backend = figure(|race, _| {
        race.processor.as_ref().map(|processor| match processor.backend {
            BackendKind::Cpu => format!("CPU · {}", processor.name),
            BackendKind::Gpu => format!("WebGPU · {}", processor.name),
        })
    });
    let stop = figure(|_, lane| {
        let reason = lane.completion.as_ref().map_or("", |completion| match completion.stop {
            StopReason::End => " · end of text",
            StopReason::Length => "",
            StopReason::Context => " · context full",
        });
        lane.tokens.first().map(|_| format!("{}{reason}", lane.tokens.len()))
    });
    let name = PRECISIONS[lane].name();

    view! {
        <section class=format!("panel lane lane-{lane}") aria-label=format!("{name} lane")>
            <div class="lane-head">
                <div>
                    <h2><span class="tag">{name}</span>{if lane == FAST { " fast" } else { " reference" }}</h2>
                    <p class="rate"><b>{rate}</b><span>"tokens/s"<br />{manner}</span></p>
                </div>
                <SpeedChart console lane />
            </div>
            <Answer console lane />
            <dl class="facts">
                <div><dt>"First token"</dt><dd>{figure(|_, lane| Some(figures::duration(headline(lane)?.ttft_ms)))}</dd></div>
                <div><dt>"Weights"</dt><dd>{figure(|_, lane| lane.weight_bytes.map(figures::bytes))}</dd></div>
                <div><dt>"Tokens"</dt><dd>{stop}</dd></div>
                <div class="backend"><dt>"Backend"</dt><dd>{backend}</dd></div>
            </dl>
        </section>
    }
}

fn headline(lane: &Lane) -> Option<Timing> {
    lane.solo().or_else(|| lane.live())
}

/// Both lanes' charts have one scale, which moves only in large steps.
#[component]
fn SpeedChart(console: Console, lane: usize) -> impl IntoView {
    let top = console.watch(|race| {
        let fastest = race.lanes.iter().flat_map(Lane::speeds).map(|point| point.1).reduce(f64::max)?;
        let power = 10f64.powf(fastest.log10().floor());
        [1.0, 2.0, 3.0, 5.0, 10.0].map(|step| step * power).into_iter().find(|&top| top >= fastest)
    });
    let paths = console.watch(move |race| {
        let (top, speeds) = (top.get()?, race.lanes[lane].speeds());
        let x = |index: usize| (index + 1) as f64 * 100.0 / race.distance() as f64;
        let points = speeds.iter().map(|&(index, speed)| format!("{:.2} {:.1}", x(index), 100.0 - speed * 100.0 / top));
        let line = format!("M{}", points.collect::<Vec<_>>().join("L"));
        Some((format!("{line}V100H{:.2}Z", x(speeds.first()?.0)), line))
    });
    view! {
        <div class="chart">
            <span aria-hidden="true">{move || top.get().map(|top| format!("side by side, 0 to {top}"))}</span>
            <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Tokens per second during the race">
                <path class="area" d=move || paths.get().map(|paths| paths.0) />
                <path class="line" d=move || paths.get().map(|paths| paths.1) />
            </svg>
        </div>
    }
}

#[component]
fn Answer(console: Console, lane: usize) -> impl IntoView {
    let prompt = console.watch(|race| race.prompt.clone());
    let parts = console.watch(move |race| race.lanes[lane].split_at(race.first_divergence()));
    let has_parted = console.watch(|race| race.first_divergence().is_some());
    let is_writing = console.watch(move |race| race.phase == Phase::Racing && race.lanes[lane].completion.is_none());
    let part = move |index: usize| move || parts.read()[index].clone();

    // Follows the text as it streams. At the end it goes back to where the lanes part, or to the start.
    let (frame, mark) = (NodeRef::<leptos::html::Div>::new(), NodeRef::<leptos::html::Mark>::new());
    Effect::new(move || {
        parts.track();
        let Some(frame) = frame.get() else { return };
        frame.set_scroll_top(match mark.get().filter(|_| has_parted.get()) {
            _ if is_writing.get() => frame.scroll_height(),
            Some(mark) => mark.offset_top() - frame.client_height() / 2,
            None => 0,
        });
    });

    view! {
        <div
            class="answer"
            class:writing=is_writing
            node_ref=frame
            dir="auto"
            tabindex="0"
            role="group"
            aria-label=format!("What {} wrote", PRECISIONS[lane])
        >
            <span class="given">{prompt}</span>
            <span class="written">
                <span>{part(0)}</span>
                <Show when=move || has_parted.get()>
                    <mark node_ref=mark title="The first different token" class:blank=move || parts.read()[1].trim().is_empty()>
                        {part(1)}
                    </mark>
                </Show>
                <span>{part(2)}</span>
            </span>
        </div>
    }
}
