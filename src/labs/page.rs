//! The labs' page: their names, the one that is chosen, and the code that embeds it.

use leptos::prelude::*;
use photofinish_client::scope;

use super::all::{self, LABS};
use super::overview::Overview;
use super::shell::ChosenLab;
use crate::browser::address;
use crate::form::panel::Panel;
use crate::views::console::Console;
use crate::views::navigation::PlaceLink;

#[component]
pub fn Page(console: Console) -> impl IntoView {
    let lab = move || all::named(console.form.read().lab.as_ref()?).ok();
    Effect::new(move || {
        if console.form.read().lab.is_some() {
            document().set_title(&format!(
                "{}: Photofinish",
                lab().map_or("Labs", |lab| &lab.wording().title)
            ));
        }
    });
    let is_overview =
        Memo::new(move |_| console.form.read().lab.as_deref() == Some(Panel::OVERVIEW));
    let tabs =
        LABS.map(|lab| view! { <PlaceLink console lab=Some(lab.name.into()) label=lab.wording().title.clone() /> });
    let code = move || match console.lineup.get() {
        Ok(lineup) if lineup.has_own_files() => {
            "A model made of your own files has no address. Choose one on a hub.".to_owned()
        }
        _ => lab()
            .map(|lab| {
                address::embed_code(&lab.attributes(&console.form.read().portable(scope::absolute)))
            })
            .unwrap_or_default(),
    };
    view! {
        <header class="masthead">
            <h1>
                <span class="icon"></span>
                "Photofinish labs"
            </h1>
            <p>
                "Every way to go fast, run on your device. "
                <PlaceLink console lab=None label="Back to the race".into() />
            </p>
        </header>
        <nav class="tabs" aria-label="Labs">
            <PlaceLink console lab=Some(Panel::OVERVIEW.into()) label="Overview".into() />
            {tabs}
        </nav>
        <main>
            <div class="panel lab-panel">
                <Show when=move || is_overview.get() fallback=move || view! { <ChosenLab console /> }>
                    <Overview console />
                </Show>
            </div>
        </main>
        <footer hidden=move || is_overview.get()>
            <details>
                <summary>"Embed this lab"</summary>
                <p class="prompt-row">
                    <textarea readonly aria-label="Embed code" prop:value=code></textarea>
                </p>
            </details>
        </footer>
    }
}
