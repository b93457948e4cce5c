//! Says, before anything loads, what will be downloaded and how large it is.

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_client::storage::inventory;
use photofinish_client::storage::inventory::CacheStatus;
use photofinish_client::storage::stored;
use photofinish_protocol::ModelSource;
use photofinish_protocol::hub::Choice;
use web_time::Duration;

use super::clicks::single_click;
use super::console::Console;
use crate::figures;
use crate::state::race::Phase;

/// A name that is still being typed is not looked up.
const TYPING_PAUSE: Duration = Duration::from_millis(400);

#[component]
pub fn ModelLines(console: Console) -> impl IntoView {
    let sources = Memo::new(move |_| {
        console.lineup.with(|lineup| {
            lineup
                .iter()
                .flat_map(|lineup| lineup.sources())
                .cloned()
                .collect::<Vec<_>>()
        })
    });
    let mut pause = Duration::ZERO;
    let lines = move || {
        let pause = std::mem::replace(&mut pause, TYPING_PAUSE);
        sources
            .get()
            .into_iter()
            .map(|source| view! { <ModelLine console source pause /> })
            .collect_view()
    };
    view! { <div class="model-line">{lines}</div> }
}

#[component]
fn ModelLine(console: Console, source: ModelSource, pause: Duration) -> impl IntoView {
    let host = inventory::origin(&source)
        .trim_start_matches("https://")
        .to_owned();
    // A site has a file for each precision of a model.
    let title = source
        .gguf()
        .filter(|file| file.parts.is_some())
        .map_or(&source.title, |file| &file.name)
        .clone();
    let licence = source
        .licence
        .as_ref()
        .map(|licence| format!(" ({licence})"));
    let source = StoredValue::new(source);
    let is_loading = Memo::new(move |_| console.phase.get() == Phase::Loading);
    let status = watch_status(source, is_loading, pause);
    let is_stored = Memo::new(move |_| status.get() == Some(CacheStatus::Stored));
    let remove = move || {
        let source = source.get_value();
        spawn_local(async move { stored::remove_source(&source).await });
    };
    let run = if console.form.read_untracked().lab.is_some() {
        "run"
    } else {
        "race"
    };

    let need = move || {
        status
            .get()
            .map(|status| status_clause(&status, &host, run))
    };
    let choice = move |choice: Choice| {
        let refusal = choice.refusal();
        let Choice { path, model, bytes } = choice;
        let why = refusal
            .as_ref()
            .map_or(String::new(), |why| format!(" ({why})"));
        let choose = move |_| {
            console.form.write().rename(&source.read_value().id, &model);
            console.leave_earlier_models();
        };
        view! {
            <button type="button" class="chip" disabled=refusal.is_some() on:click=choose>
                {format!("{path}, {}{why}", figures::bytes(bytes))}
            </button>
        }
    };
    let choices = move || match status.get() {
        Some(CacheStatus::Listed(all)) => Some(
            view! { <div class="chips files">{all.into_iter().map(choice).collect_view()}</div> },
        ),
        _ => None,
    };
    view! {
        <p>
            <b>{title}</b>
            {licence}
            {need}
            <Show when=move || is_stored.get() && !is_loading.get()>
                <button type="button" class="link" on:click=single_click(remove)>
                    "Remove it"
                </button>
            </Show>
        </p>
        {choices}
    }
}

/// Whether the model is stored. It is looked up after the `pause`, and whenever that may change.
fn watch_status(
    source: StoredValue<ModelSource>,
    is_loading: Memo<bool>,
    pause: Duration,
) -> RwSignal<Option<CacheStatus>> {
    let status = RwSignal::new(None);
    let looks = StoredValue::new(0usize);
    // The line may be gone by the time that any of this runs.
    let look = async move || {
        let source = source.try_get_value()?;
        let own = looks.try_get_value()? + 1;
        looks.set_value(own);
        let found = inventory::status(&source).await;
        // An earlier look may still be waiting for the hub, and must not have the last word.
        (looks.try_get_value()? == own).then(|| status.set(Some(found)))
    };
    let take_stock = move || spawn_local(async move { _ = look().await });
    Effect::new(move || {
        is_loading.with(|_| ());
        set_timeout(take_stock, pause);
    });
    // Another tab may have stored or removed it.
    let listeners = [inventory::CHANGE, "focus"]
        .map(|name| window_event_listener_untyped(name, move |_| take_stock()));
    on_cleanup(move || listeners.into_iter().for_each(|listener| listener.remove()));
    status
}

/// What follows the model's name. `run` is what the place calls its job.
fn status_clause(status: &CacheStatus, host: &str, run: &str) -> String {
    match status {
        CacheStatus::Local => " is read from your own files, and goes nowhere.".to_owned(),
        CacheStatus::Listed(_) => " has GGUF files. Choose one:".to_owned(),
        CacheStatus::Stored => " is stored on this device. ".to_owned(),
        CacheStatus::Unstorable => {
            format!(
                " is downloaded from {host} on each visit, since this browser lets the page store \
                 nothing."
            )
        }
        CacheStatus::Needed(bytes) => {
            let size = bytes
                .map(|bytes| format!(", {},", figures::bytes(bytes)))
                .unwrap_or_default();
            format!(
                ": the first {run} downloads its weights and tokenizer{size} from {host}, and \
                 keeps them on this device."
            )
        }
    }
}
