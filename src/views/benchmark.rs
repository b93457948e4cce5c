//! The benchmark of this device: its button, its table, and the table as Markdown.

use js_sys::Promise;
use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_protocol::bench::{self, Case, HEADINGS, METHOD};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::console::Console;
use super::status::Activity;
use crate::browser::device_files::save;
use crate::browser::processor;
use crate::figures;
use crate::runner::Job;
use crate::state::race::{Panel, Race, UNFAIR};

#[wasm_bindgen]
extern "C" {
    /// It throws on a page that is not served securely.
    #[wasm_bindgen(catch, js_namespace = ["navigator", "clipboard"], js_name = writeText)]
    fn write_clipboard(text: &str) -> Result<Promise, JsValue>;
}

fn lane_names(race: &Race) -> Vec<String> {
    let name = |lane: usize| format!("{} {}", race.lineup.lanes[lane].source.title, race.precision(lane));
    (0..race.lanes.len()).map(name).collect()
}

fn markdown(race: &Race) -> String {
    let mut about = vec![format!("Photofinish in {}.", window().navigator().user_agent().unwrap_or_default())];
    for lane in &race.lanes {
        about.extend(lane.runs_on().map(|name| name + "."));
        about.extend(lane.processor.as_ref().and_then(|processor| processor.note.clone()));
    }
    about.extend((!race.is_fairly_timed(Panel::Benchmark)).then(|| UNFAIR.into()));
    bench::markdown(&figures::distinct(about), &race.benchmark, &lane_names(race))
}

#[component]
pub fn Benchmark(console: Console) -> impl IntoView {
    let rows = console.watch(|race| {
        let names = lane_names(race);
        race.benchmark.iter().map(|case: &Case| case.cells(&names[case.lane])).collect::<Vec<_>>()
    });
    let warning = console.watch(|race| (!race.is_fairly_timed(Panel::Benchmark)).then_some(UNFAIR));
    let copied = RwSignal::new("");
    let run = move |_| {
        copied.set("");
        console.run(Panel::Benchmark, Ok(Job::Benchmark));
    };
    let copy = move |_| {
        let text = console.race.with_untracked(markdown);
        spawn_local(async move {
            if async { JsFuture::from(write_clipboard(&text)?).await }.await.is_ok() {
                return copied.set("Copied.");
            }
            _ = save("photofinish-benchmark.md", &text);
            copied.set("This browser would not copy it, so it is saved as a file.");
        });
    };
    let threads = match processor::threads() {
        Some(_) => {
            "This page is cross-origin isolated, so a CPU lane can use several threads. Lanes that run together share them."
        }
        None => "This page is not cross-origin isolated, so a CPU lane has one thread.",
    };
    let row = |[lane, cells @ ..]: [String; 7]| {
        view! { <tr><th scope="row">{lane}</th>{cells.into_iter().map(|cell| view! { <td>{cell}</td> }).collect_view()}</tr> }
    };
    view! {
        <section class="panel benchmark" aria-labelledby="benchmark-title">
            <div class="panel-head">
                <h2 id="benchmark-title" class="caption">"This device"</h2>
                <button type="button" aria-disabled=move || console.is_busy().to_string() on:click=run>"Benchmark this device"</button>
            </div>
            <p class="hint">"Times the lanes above, each alone, after a short prompt and a long one. It takes a minute or more. "{threads}</p>
            <Activity console panel=Panel::Benchmark />
            <div hidden=move || rows.read().is_empty()>
                <div class="table" role="group" aria-label="Speed of every lane on this device" tabindex="0">
                    <table>
                        <thead><tr>{HEADINGS.into_iter().map(|heading| view! { <th scope="col">{heading}</th> }).collect_view()}</tr></thead>
                        <tbody>{move || rows.get().into_iter().map(row).collect_view()}</tbody>
                    </table>
                </div>
                <p class="finding">{warning}</p>
                <p class="hint">{METHOD}</p>
                <div class="chips">
                    <button type="button" on:click=copy>"Copy as Markdown"</button>
                    <span class="hint" role="status">{copied}</span>
                </div>
            </div>
        </section>
    }
}
