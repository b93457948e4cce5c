//! One lane: its speed, its text and what it runs on.

use leptos::prelude::*;
use photofinish_protocol::{Message, ScoredChoice, StopReason, Timing};

use super::console::Console;
use super::track::Tag;
use crate::figures::{self, UNMEASURED};
use crate::form::lanes::REMOTE;
use crate::form::surface::Surface;
use crate::state::lane::LaneState;
use crate::state::race::{Phase, Race};

#[component]
pub fn LaneCards(console: Console) -> impl IntoView {
    let count = console.watch(|race| race.lanes.len());
    view! {
        <div class="lanes">
            {move || {
                (0..count.get()).map(|lane| view! { <LaneCard console lane /> }).collect_view()
            }}
        </div>
    }
}

fn timing_manner(lane: &LaneState) -> String {
    match lane.solo_runs.len() {
        _ if lane.sends_out => "as streamed".to_owned(),
        0 => "side by side".to_owned(),
        1 => "alone".to_owned(),
        runs => format!("alone, median of {runs}"),
    }
}

/// With why it stopped, once it has.
fn token_count(race: &Race, lane: &LaneState) -> Option<String> {
    lane.tokens.first()?;
    let Some(completion) = &lane.completion else {
        return Some(lane.tokens.len().to_string());
    };
    let reason = match completion.stop {
        StopReason::End => " · end of text",
        StopReason::Length if race.start.constraints.schema.is_some() => " · cut short",
        StopReason::Length => "",
        StopReason::Sequence => " · stop text",
        StopReason::Invalid => " · breaks the schema",
        StopReason::Context => " · context full",
    };
    // An endpoint can send several tokens at once, and counts them at the end.
    Some(format!("{}{reason}", completion.ids.len()))
}

fn choice_shares(lane: &LaneState) -> Option<String> {
    let share = |choice: &ScoredChoice| {
        format!(
            "{} {}",
            figures::excerpt(&choice.text),
            figures::percent(choice.probability)
        )
    };
    let completion = lane.completion.as_ref()?;
    let mut choices = completion.choices.clone();
    if lane
        .outline
        .as_ref()
        .is_some_and(|outline| outline.task.is_some())
    {
        choices = ScoredChoice::likeliest(&choices);
    }
    let shares: Vec<_> = choices
        .iter()
        .chain(&completion.fields)
        .map(share)
        .collect();
    (!shares.is_empty()).then(|| shares.join(" · "))
}

/// Goes on with the chat from these turns.
fn reply_to(console: Console, turns: Vec<Message>) {
    console.form.update(|form| {
        // The message that was answered moves into the turns. One that has been typed since stays.
        if turns
            .iter()
            .rev()
            .nth(1)
            .is_some_and(|asked| asked.content == form.prompt)
        {
            form.prompt.clear();
        }
        form.is_chat = true;
        form.turns = turns;
    });
    console
        .prompt
        .get_untracked()
        .and_then(|field| field.focus().ok());
}

#[component]
fn LaneCard(console: Console, lane: usize) -> impl IntoView {
    let rate = watch_figure(console, lane, |_, lane| {
        Some(figures::rate(headline(lane)?.decode_tokens_per_s?))
    });
    let manner = watch_figure(console, lane, |_, lane| Some(timing_manner(lane)));
    let unit = console.watch_lane(lane, |_, lane| Some(lane.unit()));
    let about = console.watch_lane(lane, move |race, _| Some(about(race, lane)));
    view! {
        <div
            role="group"
            part="lane"
            class=format!("panel lane lane-{lane}")
            aria-label=move || format!("{} lane", console.name(lane))
        >
            <div class="lane-head">
                <div>
                    <h2>
                        <Tag console lane />
                        <span>{about}</span>
                    </h2>
                    <p class="rate">
                        <b>{rate}</b>
                        <span>{move || format!("{}/s", unit.get().unwrap_or("tokens"))}<br />{manner}</span>
                    </p>
                </div>
                <SpeedChart console lane />
            </div>
            <LaneText console lane />
            <Remarks console lane />
            <Facts console lane />
            <ReplyButton console lane />
        </div>
    }
}

fn watch_figure(
    console: Console,
    lane: usize,
    measure: fn(&Race, &LaneState) -> Option<String>,
) -> Memo<String> {
    console.watch(move |race| {
        let figure = race.lanes.get(lane).and_then(|lane| measure(race, lane));
        figure.unwrap_or_else(|| UNMEASURED.to_owned())
    })
}

fn about(race: &Race, lane: usize) -> String {
    let is_reference = lane == race.lineup.reference;
    let role = if is_reference { "Reference: " } else { "" };
    let model = &race.lineup.lanes[lane].source.title;
    match race.lineup.is_remote(lane) {
        true => format!("{role}{model}, {REMOTE}"),
        false => format!("{role}{model}, {}", race.label(lane)),
    }
}

/// What an answer has beside its text.
#[component]
fn Remarks(console: Console, lane: usize) -> impl IntoView {
    let choices = console.watch_lane(lane, |_, lane| choice_shares(lane));
    let fault = console.watch_lane(lane, |_, lane| lane.completion.as_ref()?.fault.clone());
    let reasoning = console.watch_lane(lane, |_, lane| {
        // A lane on the device shows its reasoning among its tokens.
        let answer = lane.completion.as_ref().filter(|_| lane.is_remote())?;
        Some(answer.reasoning.clone()).filter(|text| !text.is_empty())
    });
    let folded = |text| {
        view! {
            <details class="hint">
                <summary>"Its reasoning"</summary>
                {text}
            </details>
        }
    };
    view! {
        {move || choices.get().map(|text| view! { <p class="hint shares">{text}</p> })}
        {move || fault.get().map(|text| view! { <p class="warning">{text}</p> })}
        {move || reasoning.get().map(folded)}
    }
}

#[component]
fn Facts(console: Console, lane: usize) -> impl IntoView {
    let figure = |measure: fn(&Race, &LaneState) -> _| watch_figure(console, lane, measure);
    let stop = figure(token_count);
    let backend = figure(|_, lane| lane.runs_on());
    view! {
        <dl class="facts">
            <div>
                <dt>"First token"</dt>
                <dd>{figure(|_, lane| Some(figures::duration(headline(lane)?.ttft_ms)))}</dd>
            </div>
            <div>
                <dt>"Weights"</dt>
                <dd>{figure(|_, lane| lane.weight_bytes.map(figures::bytes))}</dd>
            </div>
            <div>
                <dt>"Tokens"</dt>
                <dd>{stop}</dd>
            </div>
            <div class="backend">
                <dt>"Backend"</dt>
                <dd>{backend}</dd>
            </div>
        </dl>
    }
}

#[component]
fn ReplyButton(console: Console, lane: usize) -> impl IntoView {
    let is_chat = console.watch(|race| race.start.prompt.is_chat());
    let turns = console.watch_lane(lane, |race, lane| {
        race.start.turns_with(&lane.completion.as_ref()?.text)
    });
    let reply = move |_| {
        if let Some(turns) = turns.get_untracked() {
            reply_to(console, turns);
        }
    };
    view! {
        <Show when=move || is_chat.get()>
            <button
                type="button"
                aria-disabled=move || turns.read().is_none().to_string()
                on:click=reply
            >
                "Reply to this answer"
            </button>
        </Show>
    }
}

fn headline(lane: &LaneState) -> Option<Timing> {
    lane.solo().or_else(|| lane.live())
}

/// All lanes' charts have one scale, which moves only in large steps.
#[component]
fn SpeedChart(console: Console, lane: usize) -> impl IntoView {
    let top = console.watch(|race| {
        race.lanes
            .iter()
            .flat_map(LaneState::speeds)
            .map(|point| point.1)
            .reduce(f64::max)
            .map(figures::axis_top)
    });
    let paths = console.watch(move |race| {
        let top = top.get()?;
        let speeds = race.lanes.get(lane)?.speeds();
        let x = |index: usize| (index + 1) as f64 * 100.0 / race.distance() as f64;
        let points = speeds
            .iter()
            .map(|&(index, speed)| format!("{:.2} {:.1}", x(index), 100.0 - speed * 100.0 / top));
        let line = format!("M{}", points.collect::<Vec<_>>().join("L"));
        Some((format!("{line}V100H{:.2}Z", x(speeds.first()?.0)), line))
    });
    view! {
        <div class="chart">
            <span aria-hidden="true">
                {move || top.get().map(|top| format!("side by side, 0 to {top}"))}
            </span>
            <svg
                viewBox="0 0 100 100"
                preserveAspectRatio="none"
                role="img"
                aria-label="Tokens per second during the race"
            >
                <path class="area" d=move || paths.get().map(|paths| paths.0) />
                <path class="line" d=move || paths.get().map(|paths| paths.1) />
            </svg>
        </div>
    }
}

#[component]
fn LaneText(console: Console, lane: usize) -> impl IntoView {
    // A task model's answer does not go on from the message.
    let prompt = console.watch(move |race| {
        let task = race
            .lanes
            .get(lane)
            .and_then(|lane| lane.outline.as_ref()?.task);
        let is_joined = task.is_some() && !race.start.prompt.is_chat();
        race.start.given() + if is_joined { " → " } else { "" }
    });
    let parts = console.watch(move |race| {
        race.lanes
            .get(lane)
            .map(|own| own.split_at(race.parting(lane)))
            .unwrap_or_default()
    });
    let has_parted = console.watch(move |race| race.parting(lane).is_some());
    let is_writing = console.watch(move |race| {
        race.phase == Phase::Racing
            && race
                .lanes
                .get(lane)
                .is_some_and(|lane| lane.completion.is_none())
    });
    let has_lens = console.surface == Surface::Page;
    let part = move |index: usize| move || parts.read()[index].clone();

    // Follows the text as it streams. At the end it goes back to where the lanes part, or to the
    // start.
    let frame = NodeRef::<leptos::html::Div>::new();
    let mark = NodeRef::<leptos::html::Mark>::new();
    Effect::new(move || {
        parts.track();
        let Some(frame) = frame.get() else { return };
        frame.set_scroll_top(match mark.get().filter(|_| has_parted.get()) {
            _ if is_writing.get() => frame.scroll_height(),
            Some(mark) => mark.offset_top() - frame.client_height() / 2,
            None => 0,
        });
    });

    view! {
        <div
            class="answer"
            part="answer"
            class:writing=is_writing
            node_ref=frame
            dir="auto"
            tabindex="0"
            role="group"
            aria-label=move || format!("What {} wrote", console.name(lane))
        >
            <span class="given">{prompt}</span>
            <span class="written">
                <span>{part(0)}</span>
                <Show when=move || has_parted.get()>
                    <mark
                        node_ref=mark
                        title=if has_lens {
                            "The first different token. Open it in the lens."
                        } else {
                            "The first different token"
                        }
                        role=has_lens.then_some("button")
                        tabindex=has_lens.then_some("0")
                        class:blank=move || parts.read()[1].trim().is_empty()
                        on:click=move |_| console.seek_parting(lane)
                        on:keydown=move |key| {
                            if matches!(&key.key()[..], "Enter" | " ") && !key.ctrl_key()
                                && !key.meta_key()
                            {
                                key.prevent_default();
                                console.seek_parting(lane);
                            }
                        }
                    >
                        {part(1)}
                    </mark>
                </Show>
                <span>{part(2)}</span>
            </span>
        </div>
    }
}
