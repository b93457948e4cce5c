//! Says, before anything loads, what will be downloaded and how large it is.

use leptos::prelude::*;
use leptos::task::spawn_local;
use web_time::Duration;

use super::console::Console;
use crate::figures;
use crate::inventory::{Stock, Supply};
use crate::race::Phase;

/// A name that is still being typed is not looked up.
const TYPING_PAUSE: Duration = Duration::from_millis(400);

#[component]
pub fn ModelLine(console: Console) -> impl IntoView {
    let supply = Memo::new(move |_| console.form.with(|form| Supply::find(&form.model, &form.hub).ok()));
    let is_loading = Memo::new(move |_| console.phase.get() == Phase::Loading);
    let stock = RwSignal::new(None);
    let take_stock = move |of: Supply| {
        let is_current = move |of: &Supply| supply.with_untracked(|now| now.as_ref() == Some(of));
        spawn_local(async move {
            if is_current(&of) {
                let found = of.stock().await;
                if is_current(&of) {
                    stock.set(Some(found));
                }
            }
        });
    };
    Effect::new(move |before: Option<Option<Supply>>| {
        let (now, _) = (supply.get(), is_loading.get());
        let is_typed = before.is_some_and(|before| before != now);
        if is_typed {
            stock.set(None);
        }
        if let Some(of) = now.clone() {
            set_timeout(move || take_stock(of), if is_typed { TYPING_PAUSE } else { Duration::ZERO });
        }
        now
    });
    let remove = move |_| {
        if let Some(of) = supply.get_untracked() {
            spawn_local(async move {
                of.remove().await;
                take_stock(of);
            });
        }
    };

    let line = move || {
        let Supply { source, origin, .. } = supply.get()?;
        let host = origin.trim_start_matches("https://");
        let licence = source.licence.map(|licence| format!(" ({licence})"));
        let need = match stock.get() {
            None => String::new(),
            Some(Stock::Stored) => " is stored on this device. ".to_owned(),
            Some(Stock::Needed(bytes)) => format!(
                ": the first race downloads its weights and tokenizer{} from {host}, and keeps them on this device.",
                bytes.map(|bytes| format!(", {},", figures::bytes(bytes))).unwrap_or_default()
            ),
        };
        Some(view! { <b>{source.title}</b>{licence}{need} })
    };
    view! {
        <p class="model-line">
            {line}
            <Show when=move || stock.get() == Some(Stock::Stored) && !is_loading.get()>
                <button type="button" class="link" on:click=remove>"Remove it"</button>
            </Show>
        </p>
    }
}
