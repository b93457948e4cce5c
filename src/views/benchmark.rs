//! The benchmark of this device: its button, its table, and the table as Markdown.

use std::rc::Rc;

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_client::device::processor;
use photofinish_protocol::bench::{self, Case, HEADINGS, METHOD};
use wasm_split_helpers::wasm_split;

use super::console::{Console, LaterJob};
use super::later::{Part, once_needed};
use super::status::{Activity, RunWith};
use super::table::{table, texts};
use crate::browser::clipboard;
use crate::browser::device_files::save;
use crate::figures;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::runner::benchmark;
use crate::state::race::Race;

fn lane_names(race: &Race) -> Vec<String> {
    let name = |lane: usize| {
        format!(
            "{} {}",
            race.lineup.lanes[lane].source.title,
            race.label(lane)
        )
    };
    (0..race.lanes.len()).map(name).collect()
}

fn markdown(race: &Race) -> Option<String> {
    let mut about = vec![format!(
        "Photofinish in {}.",
        window().navigator().user_agent().unwrap_or_default()
    )];
    about.extend(
        race.lanes
            .iter()
            .filter_map(|lane| Some(lane.runs_on()? + ".")),
    );
    about.push(race.notes());
    Some(bench::markdown(
        figures::distinct(about).trim_end(),
        race.found::<Vec<Case>>()?,
        &lane_names(race),
    ))
}

#[wasm_split(benchmark, fallible)]
fn benchmark_job(form: Form) -> LaterJob {
    Ok(
        match form
            .lineup(&form.hub)
            .is_ok_and(|lineup| lineup.lanes.iter().any(|lane| !lane.strategy.is_plain()))
        {
            true => Err(
                "The benchmark times plain decoding. Clear the strategies under “Compose lanes”, \
                 or open a lab."
                    .into(),
            ),
            false => Ok(Rc::new(benchmark::Benchmark)),
        },
    )
}

#[wasm_split(benchmark, fallible)]
fn report() -> Part {
    Ok(|console| view! { <Report console /> }.into_any())
}

#[component]
pub fn Benchmark(console: Console) -> impl IntoView {
    let threads = match processor::threads() {
        Some(_) => {
            "This page is cross-origin isolated, so a CPU lane can use several threads. Lanes that \
             run together share them."
        }
        None => "This page is not cross-origin isolated, so a CPU lane has one thread.",
    };
    let run = move |_| console.run_later(Panel::Benchmark, benchmark_job);
    view! {
        <section class="panel benchmark" aria-labelledby="benchmark-title">
            <div class="panel-head">
                <h2 id="benchmark-title" class="caption">
                    "This device"
                </h2>
                <button
                    type="button"
                    aria-disabled=move || console.is_busy().to_string()
                    on:click=run
                >
                    "Benchmark this device"
                </button>
            </div>
            <p class="hint">
                "Times the lanes above, each alone, after a short prompt and a long one. It takes a minute or more. "
                {threads}
            </p>
            <Activity console panel=Panel::Benchmark />
            {once_needed(
                console,
                move || console.outcomes.read().shown(Panel::Benchmark).is_some(),
                || Box::pin(report()),
            )}
        </section>
    }
}

#[component]
fn Report(console: Console) -> impl IntoView {
    let rows = console.watch_all(|outcomes| {
        let race = outcomes.shown(Panel::Benchmark)?;
        let names = lane_names(race);
        Some(
            race.found::<Vec<Case>>()?
                .iter()
                .map(|case| case.cells(&names[case.lane]))
                .collect::<Vec<_>>(),
        )
    });
    move || {
        let rows = rows.get()?;
        let copied = RwSignal::new("");
        let copy = move |_| {
            let Some(text) = console
                .outcomes
                .read_untracked()
                .shown(Panel::Benchmark)
                .and_then(markdown)
            else {
                return;
            };
            spawn_local(async move {
                if clipboard::copy(&text).await {
                    copied.try_set("Copied.");
                    return;
                }
                _ = save("photofinish-benchmark.md", &text);
                copied.try_set("This browser would not copy it, so it is saved as a file.");
            });
        };
        Some(view! {
            <RunWith console panel=Panel::Benchmark />
            {table(
                "Speed of every lane on this device",
                &HEADINGS,
                rows.into_iter().map(texts).collect(),
            )}
            <p class="hint">{METHOD}</p>
            <div class="chips">
                <button type="button" on:click=copy>
                    "Copy as Markdown"
                </button>
                <span class="hint" role="status">
                    {copied}
                </span>
            </div>
        })
    }
}
