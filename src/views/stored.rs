//! The list of the models that are stored on this device.

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_client::storage::{inventory, stored};
use photofinish_protocol::{StoredModel, stored_name};

use super::clicks::single_click;
use super::console::Console;
use super::made::MadeModels;
use super::status::error_line;
use crate::state::race::Phase;

const NO_STORAGE: &str =
    "This browser allows the page no storage, so each race downloads its model.";

/// A line of the list, with the names of the models that its button removes.
struct Row {
    title: String,
    about: String,
    names: Vec<String>,
}

fn megabytes(bytes: u64) -> String {
    let megabytes = bytes as f64 / 1e6;
    format!("{megabytes:.*} MB", usize::from(megabytes < 10.0))
}

fn row_of(model: &StoredModel) -> Row {
    let remark = if model.is_whole() {
        ""
    } else {
        ", unfinished. The next race goes on from there."
    };
    Row {
        title: model.title.clone(),
        about: megabytes(model.bytes()) + remark,
        names: vec![model.name.clone()],
    }
}

/// A file that several models share counts once.
fn row_of_all(models: &[StoredModel]) -> Row {
    let mut bytes = 0;
    for (index, model) in models.iter().enumerate() {
        let is_counted = |cache: &str| {
            models[..index]
                .iter()
                .any(|earlier| earlier.has_cache(cache))
        };
        bytes += model
            .files
            .iter()
            .filter(|file| !is_counted(&file.cache))
            .map(|file| file.bytes)
            .sum::<u64>();
    }
    Row {
        title: "All of them".into(),
        about: megabytes(bytes),
        names: models.iter().map(|model| model.name.clone()).collect(),
    }
}

fn remove(console: Console, names: Vec<String>) {
    let outcomes = console.outcomes.read_untracked();
    let is_in_use = outcomes
        .job
        .lineup
        .sources()
        .into_iter()
        .any(|source| names.contains(&stored_name(source)));
    drop(outcomes);
    if is_in_use && console.phase.get_untracked() == Phase::Loading {
        console.stop();
    }
    spawn_local(async move { _ = stored::remove(&names).await });
}

fn rows(models: &[StoredModel]) -> Vec<Row> {
    let mut rows: Vec<_> = models.iter().map(row_of).collect();
    if models.len() > 1 {
        rows.push(row_of_all(models));
    }
    rows
}

/// The focus goes to the list's `summary` when the line goes.
fn line(console: Console, row: Row, summary: NodeRef<leptos::html::Summary>) -> impl IntoView {
    let label = format!("Remove {}", row.title);
    let on_click = single_click(move || {
        remove(console, row.names.clone());
        _ = summary.get_untracked().map(|summary| summary.focus());
    });
    view! {
        <li>
            <span>
                <bdi>{row.title}</bdi>
                <small>{row.about}</small>
            </span>
            <button type="button" class="link" aria-label=label on:click=on_click>
                "Remove"
            </button>
        </li>
    }
}

#[component]
pub fn StoredModels(console: Console) -> impl IntoView {
    let summary = NodeRef::<leptos::html::Summary>::new();
    // `None` if the page may store nothing.
    let models = RwSignal::new(Some(Vec::new()));
    let is_open = RwSignal::new(false);
    let refresh = move || {
        if is_open.get_untracked() {
            spawn_local(async move { _ = models.try_set(stored::models().await) });
        }
    };
    let listeners = [inventory::CHANGE, "focus"]
        .map(|name| window_event_listener_untyped(name, move |_| refresh()));
    on_cleanup(move || listeners.into_iter().for_each(|listener| listener.remove()));

    let line = move |row| line(console, row, summary);
    let lines = move || match models.get() {
        None => view! { <li>{error_line(NO_STORAGE.into())}</li> }.into_any(),
        Some(models) if models.is_empty() => view! { <li>"None."</li> }.into_any(),
        Some(models) => rows(&models)
            .into_iter()
            .map(line)
            .collect_view()
            .into_any(),
    };
    let on_toggle = move |toggle| {
        is_open.set(event_target::<web_sys::Element>(&toggle).has_attribute("open"));
        refresh();
    };
    view! {
        <details on:toggle=on_toggle>
            <summary node_ref=summary>"Models stored on this device"</summary>
            <ol class="history">{lines}</ol>
            <Show when=move || is_open.get()>
                <MadeModels console />
            </Show>
        </details>
    }
}
