//! The catalog's models, with what a visitor needs to choose among them.

use leptos::prelude::*;
use photofinish_client::device::memory;
use photofinish_client::device::processor;
use photofinish_protocol::default_encoder;
use photofinish_protocol::{CatalogEntry, Precision, catalog};

use super::console::Console;
use crate::figures;
use crate::form::Form;
use crate::form::lanes::REMOTE;

/// Those of the lanes that run the form's own model on this device.
fn precisions(form: &Form) -> Vec<Precision> {
    let own = form
        .lanes
        .iter()
        .filter(|lane| lane.model.trim().is_empty() && lane.backend != REMOTE);
    let own: Vec<_> = own.map(|lane| lane.precision).collect();
    if own.is_empty() {
        vec![Precision::Int8, Precision::F32]
    } else {
        own
    }
}

fn about(entry: &CatalogEntry) -> String {
    let parameters = match entry.parameters as f64 {
        count @ 1e9.. => format!("{:.1}B", count / 1e9),
        count => format!("{:.0}M", count / 1e6),
    };
    let teacher = entry
        .distilled_from
        .as_ref()
        .map_or("no named teacher".into(), |name| {
            format!("distilled from {name}")
        });
    let kind = match entry.template {
        _ if entry.masked => "filling in masks, with passes=N",
        _ if entry.id == default_encoder() => "learning a task of your own",
        Some(_) => "chat",
        None => "text",
    };
    format!(
        "{parameters} parameters · {} download · for {kind} · {teacher}",
        figures::bytes(entry.bytes())
    )
}

#[component]
pub fn Picker(console: Console) -> impl IntoView {
    let form = console.form;
    let device = processor::memory();
    let mut entries: Vec<_> = catalog().collect();
    entries.sort_by_key(|entry| entry.parameters);
    let row = move |entry: &'static CatalogEntry| {
        let is_chosen = move || {
            form.read()
                .model
                .trim()
                .eq_ignore_ascii_case(&entry.id)
                .to_string()
        };
        let choose = move |_| {
            let is_own = |form: &Form| {
                !form.model.trim().is_empty() && catalog().all(|entry| entry.id != form.model)
            };
            let loss = form.with_untracked(|form| match form.lab {
                None if !form.uses_its_model() => Some("The lanes now run this model."),
                _ => is_own(form).then_some("This model took the place of yours."),
            });
            console.replace(
                loss,
                |form, before| {
                    form.model = before.model;
                    form.lanes = before.lanes;
                    form.reference = before.reference;
                },
                |form| {
                    form.model.clone_from(&entry.id);
                    form.make_room_for_model();
                },
            );
            console.leave_earlier_models();
        };
        view! {
            <button type="button" aria-pressed=is_chosen on:click=choose>
                <b>{entry.title.clone()}</b>
                <small>{about(entry)}</small>
                <small class="fit">
                    {move || memory::fit(entry, &form.with(precisions), device)}
                </small>
            </button>
        }
    };
    view! {
        <div class="catalog" role="group" aria-label="The catalog">
            {entries.into_iter().map(row).collect_view()}
            <p class="hint">
                "The memory is an estimate for your lanes, from each model’s parameters"
                {device
                    .map_or(
                        ", and this browser does not say how much there is".into(),
                        |device| format!(", and {}", device.clause()),
                    )} ". For any other model, type its name on the hub."
            </p>
        </div>
    }
}
