//! The scored text, tinted by KL, and every lane's candidates for the token that is pointed at or
//! focused.

use std::rc::Rc;
use std::sync::Arc;

use leptos::prelude::*;
use photofinish_protocol::lens::{Candidate, PositionScore};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, KeyboardEvent};

use super::console::Console;
use super::track::tag;
use crate::figures;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::form::start::Start;
use crate::state::lens::{Fork, Lens, SHOWN_TOKENS};
use crate::state::race::Race;

/// From 0 at a KL of 0.0001 to 1 at a KL of 1. The scale is the same for every lane, so tints can
/// be compared.
fn tint(kl: f64) -> f64 {
    (kl.log10() / 4.0 + 1.0).clamp(0.0, 1.0)
}

#[component]
pub fn Inspector(console: Console) -> impl IntoView {
    move || {
        console
            .lens
            .get()
            .map(|lens| view! { <Reader console lens /> })
    }
}

/// Which token of the scored text the candidates are shown for.
#[derive(Clone, Copy)]
struct Cursor {
    console: Console,
    lens: StoredValue<Arc<Lens>>,
    /// Of the tokens.
    count: usize,
    parting: Memo<Option<usize>>,
    /// By a click or the keyboard.
    pinned: RwSignal<usize>,
    /// By the pointer, which wins while it is there.
    pointed: RwSignal<Option<usize>>,
    list: NodeRef<leptos::html::Span>,
}

impl Cursor {
    fn new(console: Console, lens: Arc<Lens>) -> Self {
        let count = lens.tokens().count();
        let cursor = Self {
            console,
            lens: StoredValue::new(lens),
            count,
            parting: console.watch_examined(move |race| {
                race.parting(console.focus.get())
                    .filter(|&index| index < count)
            }),
            pinned: RwSignal::new(0),
            pointed: RwSignal::new(None),
            list: NodeRef::new(),
        };
        cursor.pinned.set(untrack(|| cursor.opening()));
        cursor
    }

    fn score(self, index: usize) -> Option<PositionScore> {
        self.lens
            .read_value()
            .predictions
            .get(self.console.focus.get())?
            .score(index)
    }

    /// Where the lanes part, or else where they differ most.
    fn opening(self) -> usize {
        let kl = |index| self.score(index).map_or(0.0, |score| score.kl);
        let worst = || {
            (0..self.count)
                .rev()
                .max_by(|&one, &other| kl(one).total_cmp(&kl(other)))
        };
        self.parting.get().or_else(worst).unwrap_or(0)
    }

    fn element(self, index: usize) -> Option<HtmlElement> {
        let found = self
            .list
            .get_untracked()?
            .query_selector(&format!("[data-index='{index}']"))
            .ok()??;
        Some(found.unchecked_into())
    }

    /// Goes to the opening, and scrolls the page there too if the visitor has asked for it.
    fn open(self) -> Option<()> {
        let index = self.opening();
        let is_sought = self.console.seeks_parting.get();
        self.pinned.set(index);
        self.pointed.set(None);
        let text = self.list.get()?.parent_element()?;
        let token = self.element(index)?;
        text.set_scroll_top(token.offset_top() - text.client_height() / 2);
        if is_sought {
            self.console
                .seeks_parting
                .update_untracked(|seeks| *seeks = false);
            text.scroll_into_view();
            token.focus().ok()?;
        }
        Some(())
    }

    fn step(self, key: KeyboardEvent) -> Option<()> {
        let index = match key.key().as_str() {
            "ArrowLeft" | "ArrowUp" => self.pinned.get_untracked().saturating_sub(1),
            "ArrowRight" | "ArrowDown" => self.pinned.get_untracked() + 1,
            "Home" => 0,
            "End" => self.count.saturating_sub(1),
            _ => return None,
        };
        key.prevent_default();
        self.pointed.set(None);
        self.element(index)?.focus().ok()
    }
}

/// Of the token that the event is on.
fn index_of(event: &web_sys::Event) -> Option<usize> {
    event
        .target()?
        .dyn_into::<Element>()
        .ok()?
        .get_attribute("data-index")?
        .parse()
        .ok()
}

fn token(
    cursor: Cursor,
    pinned: &Selector<usize>,
    index: usize,
    text: &str,
) -> impl IntoView + use<> {
    let score = cursor.score(index);
    let for_stop = pinned.clone();
    let for_state = pinned.clone();
    let is_parting = cursor.parting.get() == Some(index);
    view! {
        <span
            role="option"
            data-index=index
            tabindex=move || if for_stop.selected(&index) { 0 } else { -1 }
            aria-selected=move || for_state.selected(&index).to_string()
            aria-label=text.trim().is_empty().then_some("no visible text")
            title=is_parting.then_some("The first different token")
            class:parting=is_parting
            class:flipped=score.is_some_and(|score| !score.same_top)
            style=("--tint", format!("{:.2}", score.map_or(0.0, |score| tint(score.kl))))
        >
            {if text.is_empty() { "·".to_owned() } else { text.replace('\n', "↵\n") }}
        </span>
    }
}

#[component]
fn Reader(console: Console, lens: Arc<Lens>) -> impl IntoView {
    let given = lens.given.clone();
    let all = lens.predictions.iter().map(|one| one.tokens).max();
    let cursor = Cursor::new(console, lens);
    let Cursor {
        lens,
        parting,
        pinned,
        pointed,
        list,
        ..
    } = cursor;
    let shown = Memo::new(move |_| pointed.get().unwrap_or(pinned.get()));
    // A selector can run once more after its view has gone.
    let selector = Selector::new(move || pinned.try_get().unwrap_or_default());
    let tokens = move || {
        let draw = |(index, (_, text)): (usize, (_, &str))| token(cursor, &selector, index, text);
        lens.read_value()
            .tokens()
            .enumerate()
            .map(draw)
            .collect_view()
    };
    Effect::new(move || _ = cursor.open());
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
                    on:focusin=move |event| {
                        index_of(&event).into_iter().for_each(|index| pinned.set(index))
                    }
                    on:keydown=move |key| _ = cursor.step(key)
                >
                    {tokens}
                </span>
            </div>
            <p class="hint">
                <span class="ramp" aria-hidden="true"></span>
                "The tint is the KL, from 0.0001 to 1, and a line under a token marks another top token. "
                {move || parting.get().map(|_| "The yellow one is where the answers part. ")}
                "Point at a token, or click to hold it. Choose a candidate to continue every lane from there."
                {(all > Some(SHOWN_TOKENS))
                    .then(|| format!(" The first {SHOWN_TOKENS} tokens are shown."))}
            </p>
            <div
                class="candidates"
                role="group"
                aria-label=move || format!("Candidates for token {}", shown.get() + 1)
            >
                {columns}
            </div>
        </div>
    }
}

/// Races the lanes of the lens from a candidate, with the form's present settings.
fn race_on(console: Console, index: usize, candidate: &Candidate) -> Option<()> {
    let (lens, raced, context) = console.with_examined(|race| {
        let contexts = race
            .lanes
            .iter()
            .filter_map(|lane| Some(lane.outline.as_ref()?.context).filter(|_| !lane.is_remote()));
        Some((race.lens.clone()?, race.form.clone()?, contexts.min()?))
    })?;
    let mut form = console.form.get_untracked();
    form.take_lanes(&raced);
    let forked_from = Some(Arc::new(form.clone()));
    // Either would begin anew in the middle of the answer.
    form.choices.clear();
    form.schema.clear();
    let answer = form
        .start_from("".into())
        .map_or(1, |start| start.max_tokens)
        .min(context / 2);
    let Fork {
        prompt,
        ids,
        dropped,
    } = lens.fork(index, candidate, context - answer)?;
    let start = form.start_from(prompt).map(|start| Start {
        tokens: Some(ids),
        dropped,
        forked_from,
        ..start
    });
    if let Ok(start) = &start {
        let is_chat = start.prompt.is_chat();
        let prompt = start.asked().to_owned();
        form = Form {
            is_chat,
            prompt,
            system: raced.system.clone(),
            skips_thinking: raced.skips_thinking,
            turns: raced.turns.clone(),
            ..form
        };
    }
    console.run(Panel::Race, form, start.map(|start| Rc::new(start) as _));
    console.show_track();
    Some(())
}

#[component]
fn Candidates(console: Console, lens: Arc<Lens>, lane: usize, index: usize) -> impl IntoView {
    let position = lens.predictions[lane].positions.get(index);
    let (name, wrote, has_same_weights) = console.with_examined(|race: &Race| {
        // Once it has parted, a lane writes after another text than this one.
        let is_on_text = lane == race.lineup.reference
            || race.parting(lane).is_none_or(|parting| index <= parting);
        let wrote = race
            .lanes
            .get(lane)
            .and_then(|lane| lane.tokens.get(index))
            .filter(|_| is_on_text);
        (
            race.names().into_iter().nth(lane).unwrap_or_default(),
            wrote.map(|token| token.id),
            race.has_same_weights(lane),
        )
    });
    let written = wrote.or(lens.tokens().nth(index).map(|token| token.0));
    let note = match position.map(|position| position.score) {
        Some(Some(score)) => format!("KL {}", figures::kl(score.kl)),
        Some(None) if has_same_weights => "same weights".to_owned(),
        Some(None) => "reference".to_owned(),
        None => "has other tokens".to_owned(),
    };
    let row = |candidate: &Candidate| {
        let share = format!("{:.1}%", candidate.probability * 100.0);
        let chosen = candidate.clone();
        let is_end = candidate.is_end;
        let text = if is_end {
            "(end of the answer)".to_owned()
        } else if candidate.text.is_empty() {
            "(part of a character)".to_owned()
        } else {
            figures::visible(&candidate.text)
        };
        view! {
            <button
                type="button"
                class:written-token=written == Some(candidate.id)
                style=("--share", share)
                aria-disabled=is_end.then_some("true")
                on:click=move |_| _ = (!is_end).then(|| race_on(console, index, &chosen))
            >
                <bdi>{text}</bdi>
                <small>{(wrote == Some(candidate.id)).then_some("wrote")}</small>
                <span>{figures::percent(candidate.probability.into())}</span>
            </button>
        }
    };
    view! {
        <div class=format!("lane-{lane}")>
            <p>{tag(lane, name)}<span class="hint">{note}</span></p>
            {position.map(|position| position.top.iter().map(row).collect_view())}
        </div>
    }
}
