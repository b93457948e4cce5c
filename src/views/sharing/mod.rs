//! The panel for links, embed code, saved races, images and the history.

mod actions;

pub use actions::Sharing;
use actions::{Outcome, SaveAs};
use leptos::prelude::*;

use super::clicks::single_click;
use crate::browser::device_files;
use crate::browser::history::KeptRace;
use crate::browser::saved_race::summary_of;
use crate::views::status::error_line;

#[component]
pub fn SharingPanel(sharing: Sharing) -> impl IntoView {
    let summary = NodeRef::<leptos::html::Summary>::new();
    let pick = move |input: web_sys::HtmlInputElement| {
        if let Some(file) = device_files::listed(input.files()).pop() {
            sharing.open_file(file);
        }
        // The same file can then be chosen again.
        input.set_value("");
    };
    let lines = move || {
        sharing
            .history
            .get()
            .into_iter()
            .map(|kept| history_line(sharing, kept, summary))
            .collect_view()
    };
    view! {
        <h2 id="sharing" class="caption">
            "Share and keep"
        </h2>
        <div class="chips">
            <button type="button" on:click=move |_| sharing.copy_link()>
                "Copy link"
            </button>
            <button type="button" on:click=move |_| sharing.copy_embed_code()>
                "Copy embed code"
            </button>
            <button type="button" on:click=move |_| sharing.save(SaveAs::Json)>
                "Save race"
            </button>
            <button type="button" on:click=move |_| sharing.save(SaveAs::Image)>
                "Save as image"
            </button>
            <label class="picker">
                "Open a saved race"
                <input
                    type="file"
                    accept=".json,application/json"
                    on:change:target=move |change| pick(change.target())
                />
            </label>
        </div>
        <div id="shared" class="hint" aria-live="polite">
            {move || sharing.outcome.get().map(|outcome| outcome_line(sharing, outcome, summary))}
        </div>
        <details>
            <summary node_ref=summary>
                {move || format!("Races kept on this device: {}", sharing.history.read().len())}
            </summary>
            <ol class="history">{lines}</ol>
        </details>
    }
}

/// For when the button that had the focus has gone.
fn focus(summary: NodeRef<leptos::html::Summary>) {
    let options = web_sys::FocusOptions::new();
    options.set_prevent_scroll(true);
    _ = summary
        .get_untracked()
        .map(|summary| summary.focus_with_options(&options));
}

fn outcome_line(
    sharing: Sharing,
    outcome: Outcome,
    summary: NodeRef<leptos::html::Summary>,
) -> AnyView {
    match outcome {
        Outcome::Said(text) => text.into_any(),
        Outcome::Failed(message) => error_line(message),
        Outcome::NotCopied { remark, text } => view! {
            <label class="prompt-row">
                {format!("{remark} Copy it from here:").trim().to_owned()}
                <textarea readonly prop:value=text></textarea>
            </label>
        }
        .into_any(),
        Outcome::Forgotten(race) => {
            let said = format!("The race of {} is forgotten. ", race.when());
            let undo = move |_| {
                sharing.restore(&race);
                focus(summary);
            };
            view! {
                <div class="toast undo">
                    <p>
                        {said}<button type="button" on:click=undo>
                            "Undo"
                        </button>
                        <button type="button" class="link" on:click=move |_| sharing.outcome.set(None)>
                            "Dismiss"
                        </button>
                    </p>
                </div>
            }
            .into_any()
        }
    }
}

fn history_line(
    sharing: Sharing,
    kept: KeptRace,
    summary: NodeRef<leptos::html::Summary>,
) -> impl IntoView {
    let race = kept.race.clone();
    let prompt = race.prompt();
    let about = format!("{} · {}", race.when(), summary_of(&race));
    let forget = single_click(move || {
        sharing.forget(&kept);
        focus(summary);
    });
    view! {
        <li>
            <span>
                <bdi>{prompt}</bdi>
                <small>{about}</small>
            </span>
            <button type="button" class="link" on:click=move |_| sharing.open(race.clone())>
                "Open"
            </button>
            <button type="button" class="link" on:click=forget>
                "Forget"
            </button>
        </li>
    }
}
