//! The list of the models that were made on this device.

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_client::storage::inventory;

use super::clicks::single_click;
use super::console::Console;
use super::navigation;
use crate::browser::device_files;
use crate::browser::made::{self, Made};
use crate::figures;

#[component]
pub fn MadeModels(console: Console) -> impl IntoView {
    let models = RwSignal::new_local(Vec::new());
    let refresh = move || spawn_local(async move { _ = models.try_set(made::all().await) });
    refresh();
    let listener = window_event_listener_untyped(inventory::CHANGE, move |_| refresh());
    on_cleanup(move || listener.remove());
    move || {
        let lines: Vec<_> = models
            .get()
            .into_iter()
            .map(|model| line(console, model))
            .collect();
        (!lines.is_empty()).then(|| {
            view! {
                <h3 class="caption">"Made on this device"</h3>
                <ol class="history" aria-label="Made on this device">
                    {lines}
                </ol>
            }
        })
    }
}

fn line(
    console: Console,
    Made {
        cache,
        title,
        at,
        files,
    }: Made,
) -> impl IntoView {
    let bytes = files.iter().map(|file| file.size() as u64).sum();
    let when = js_sys::Date::new(&at.into()).to_locale_string("en-GB", &js_sys::Object::new());
    let about = format!("{} · {}", figures::bytes(bytes), String::from(when));
    let [open_label, save_label, remove_label] =
        ["Open", "Save", "Remove"].map(|verb| format!("{verb} {title}"));
    let kept = StoredValue::new_local((title.clone(), files));
    let open = move |_| {
        let source = kept.with_value(|(title, files)| device_files::model_called(title, files));
        if navigation::go_to_race(console) {
            console.open_source(source);
        }
    };
    let save = move |_| {
        kept.with_value(|(_, files)| {
            files
                .iter()
                .for_each(|file| _ = device_files::save_blob(&file.name(), file))
        })
    };
    let remove = single_click(move || {
        spawn_local(made::remove(cache.clone()));
    });
    view! {
        <li>
            <span>
                <bdi>{title}</bdi>
                <small>{about}</small>
            </span>
            <button type="button" class="link" aria-label=open_label on:click=open>
                "Open"
            </button>
            <button type="button" class="link" aria-label=save_label on:click=save>
                "Save"
            </button>
            <button type="button" class="link" aria-label=remove_label on:click=remove>
                "Remove"
            </button>
        </li>
    }
}
