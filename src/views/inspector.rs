//! The scored text, tinted by KL, and every lane's candidates for the token that is pointed at or focused.

use std::sync::Arc;

use leptos::prelude::*;
use photofinish_protocol::lens::Candidate;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, KeyboardEvent};

use super::console::Console;
use super::track::Tag;
use crate::figures;
use crate::runner::Job;
use crate::state::lens::{Lens, SHOWN_TOKENS};
use crate::state::race::Panel;
use crate::state::start::Start;

/// From 0 at a KL of 0.0001 to 1 at a KL of 1. The scale is the same for every lane, so tints can be compared.
fn tint(kl: f64) -> f64 {
    (kl.log10() / 4.0 + 1.0).clamp(0.0, 1.0)
}

#[component]
pub fn Inspector(console: Console) -> impl IntoView {
    move || match console.lens.get() {
        Some(lens) => view! { <Reader console lens /> }.into_any(),
        None => {
            view! { <p class="inspector empty">"After a race, every token of the answer can be inspected here."</p> }
                .into_any()
        }
    }
}

#[component]
fn Reader(console: Console, lens: Arc<Lens>) -> impl IntoView {
    let (given, count, all) =
        (lens.given.clone(), lens.tokens().count(), lens.predictions.iter().map(|one| one.tokens).max());
    let lens = StoredValue::new(lens);
    let score = move |index: usize| lens.with_value(|lens| lens.predictions.get(console.focus.get())?.score(index));
    let kl = |index| score(index).map_or(0.0, |score| score.kl);
    let worst = untrack(|| (0..count).rev().max_by(|&one, &other| kl(one).total_cmp(&kl(other))));
    let (pinned, pointed) = (RwSignal::new(worst.unwrap_or(0)), RwSignal::new(None));
    let shown = Memo::new(move |_| pointed.get().unwrap_or(pinned.get()));
    let is_pinned = Selector::new(move || pinned.get());

    let tokens = move || {
        let token = |(index, (_, text)): (usize, (_, &str))| {
            let (score, for_stop, for_state) = (score(index), is_pinned.clone(), is_pinned.clone());
            view! {
                <span
                    role="option"
                    data-index=index
                    tabindex=move || if for_stop.selected(&index) { 0 } else { -1 }
                    aria-selected=move || for_state.selected(&index).to_string()
                    aria-label=text.trim().is_empty().then_some("no visible text")
                    class:flipped=score.is_some_and(|score| !score.same_top)
                    style=("--tint", format!("{:.2}", score.map_or(0.0, |score| tint(score.kl))))
                >
                    {if text.is_empty() { "·".to_owned() } else { text.replace('\n', "↵\n") }}
                </span>
            }
        };
        lens.with_value(|lens| lens.tokens().enumerate().map(token).collect_view())
    };
    let index_of =
        |event: &web_sys::Event| event.target()?.dyn_into::<Element>().ok()?.get_attribute("data-index")?.parse().ok();
    let list = NodeRef::<leptos::html::Span>::new();
    let step = move |key: KeyboardEvent| {
        let index = match key.key().as_str() {
            "ArrowLeft" | "ArrowUp" => pinned.get_untracked().saturating_sub(1),
            "ArrowRight" | "ArrowDown" => pinned.get_untracked() + 1,
            "Home" => 0,
            "End" => count.saturating_sub(1),
            _ => return None,
        };
        key.prevent_default();
        pointed.set(None);
        let token = list.get_untracked()?.query_selector(&format!("[data-index='{index}']")).ok()??;
        token.unchecked_into::<HtmlElement>().focus().ok()
    };
    let columns = move || {
        let lanes = 0..lens.with_value(|lens| lens.predictions.len());
        lanes.map(|lane| view! { <Candidates console lens=lens.get_value() lane index=shown.get() /> }).collect_view()
    };

    view! {
        <div class="inspector">
            <div class="tinted" dir="auto">
                <span class="lead">{given}</span>
                <span
                    role="listbox"
                    aria-label="Scored tokens"
                    aria-orientation="horizontal"
                    node_ref=list
                    on:mouseover=move |event| pointed.set(index_of(&event))
                    on:mouseleave=move |_| pointed.set(None)
                    on:focusin=move |event| index_of(&event).into_iter().for_each(|index| pinned.set(index))
                    on:keydown=move |key| _ = step(key)
                >
                    {tokens}
                </span>
            </div>
            <p class="hint">
                <span class="ramp" aria-hidden="true"></span>
                "The tint is the KL, from 0.0001 to 1, and a line under a token marks another top token. "
                "Point at a token, or click to hold it. Choose a candidate to continue every lane from there."
                {(all > Some(SHOWN_TOKENS)).then(|| format!(" The first {SHOWN_TOKENS} tokens are shown."))}
            </p>
            <div class="candidates" role="group" aria-label=move || format!("Candidates for token {}", shown.get() + 1)>{columns}</div>
        </div>
    }
}

#[component]
fn Candidates(console: Console, lens: Arc<Lens>, lane: usize, index: usize) -> impl IntoView {
    let (position, written) =
        (lens.predictions[lane].positions.get(index), lens.tokens().nth(index).map(|token| token.0));
    let note = match position.map(|position| position.score) {
        Some(Some(score)) => format!("KL {}", figures::kl(score.kl)),
        Some(None) if console.race.read_untracked().has_same_weights(lane) => "same weights".to_owned(),
        Some(None) => "reference".to_owned(),
        None => "has other tokens".to_owned(),
    };
    let row = |candidate: &Candidate| {
        let (share, lens, chosen) = (figures::percent(candidate.probability.into()), lens.clone(), candidate.clone());
        let choose = move |_| {
            let Some((prompt, tokens)) = lens.fork(index, &chosen) else { return };
            match console.form.with_untracked(|form| form.start_from(prompt)) {
                Ok(start) => console.follow_up(Job::Race(Start { tokens: Some(tokens), ..start })),
                Err(message) => console.fail(Panel::Race, message),
            }
            document().get_element_by_id("board").inspect(|board| board.scroll_into_view());
        };
        view! {
            <button type="button" class:written-token=written == Some(candidate.id) style=("--share", share.clone()) on:click=choose>
                <bdi>{figures::visible(&candidate.text)}</bdi>
                <span>{share.clone()}</span>
            </button>
        }
    };
    view! {
        <div class=format!("lane-{lane}")>
            <p><Tag console lane /><span class="hint">{note}</span></p>
            {position.map(|position| position.top.iter().map(row).collect_view())}
        </div>
    }
}
