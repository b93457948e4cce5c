//! Where the error comes from: the KL that each kind of matrix, and each layer, adds alone.

use std::rc::Rc;

use leptos::prelude::*;
use photofinish_protocol::Precision;
use photofinish_protocol::lens::{Blame, Part};

use super::console::Console;
use super::status::Activity;
use crate::figures;
use crate::form::panel::Panel;
use crate::runner::dissection::TOKENS;
use crate::state::findings::blames::{Blames, Dissection};

const OFFER: &str =
    "Quantizes one kind of matrix, then one layer, at a time, and charts the KL that each adds.";

#[component]
pub fn Blames(console: Console) -> impl IntoView {
    let latest =
        console.watch_all(|outcomes| outcomes.shown(Panel::Blame)?.found::<Blames>().cloned());
    // The latest for each lane, as long as the text that they were measured on is the same.
    let all = Memo::new(move |earlier: Option<&Vec<(Dissection, Vec<Blame>)>>| {
        let mut all = earlier.cloned().unwrap_or_default();
        if let Some(Blames {
            of: Some(of),
            found,
        }) = latest.get()
        {
            all.retain(|(other, _)| other.lens == of.lens && other.lane != of.lane);
            all.push((of, found));
        }
        all
    });
    let measured = Memo::new(move |_| {
        let is_chosen = |of: &Dissection| {
            of.lane == console.focus.get() && console.lens.read().as_ref() == Some(&of.lens)
        };
        all.get().into_iter().find(|(of, _)| is_chosen(of))
    });
    let lane = move || measured.read().as_ref().map_or(0, |(of, _)| of.lane);
    let precision = move || measured.read().as_ref().map(|(of, _)| of.precision);
    let blames = move || measured.get().map(|(_, blames)| blames).unwrap_or_default();
    let offered = console.watch_examined(move |race| {
        let lane = console.focus.get();
        Dissection::of(race, lane).map(|_| format!("Measure {}", race.names()[lane]))
    });
    let button = move |label| {
        view! {
            <button
                type="button"
                aria-disabled=move || console.is_busy().to_string()
                on:click=move |_| measure(console)
            >
                {label}
            </button>
        }
    };
    view! {
        <div id="blame" class=move || format!("blame lane-{}", lane())>
            <div class="panel-head">
                <h3>"Where the error comes from"</h3>
                {move || offered.get().ok().map(button)}
            </div>
            {move || charts(&blames())}
            <p class="hint">
                <b>{move || unfinished(&blames())}</b>
                {move || precision().map_or(OFFER.to_owned(), method)}
                " "
                {move || offered.get().err()}
            </p>
            <Activity console panel=Panel::Blame />
        </div>
    }
}

fn measure(console: Console) {
    let lane = console.focus.get_untracked();
    let form = console.with_examined(|race| race.form.clone());
    let job = console.with_examined(|race| Dissection::of(race, lane));
    if let (Some(form), Ok(job)) = (form, job) {
        console.run(Panel::Blame, (*form).clone(), Ok(Rc::new(job)));
    }
}

fn method(precision: Precision) -> String {
    let mut text = format!(
        "The mean KL with only that part in {precision} and the rest in f32, over at most \
         {TOKENS} tokens of the text above."
    );
    if precision.bits() < 8 {
        text += " The lane itself may keep its token table in int8.";
    }
    text
}

fn unfinished(blames: &[Blame]) -> Option<String> {
    let done = blames.len();
    let all = blames.first()?.parts;
    (done < all).then(|| format!("Only {done} of {all} parts are measured. "))
}

fn charts(blames: &[Blame]) -> AnyView {
    let is_layer = |blame: &Blame| matches!(blame.part, Part::Layer(_));
    let (layers, kinds): (Vec<_>, Vec<_>) = blames.iter().copied().partition(is_layer);
    let is_whole = unfinished(blames).is_none();
    let by_layer = layer_caption(&layers, is_whole).map(|caption| {
        view! {
            {chart(&layers, "by-layer")}
            <p class="hint">{caption}</p>
        }
    });
    (chart(&kinds, "by-kind"), by_layer).into_any()
}

fn worst(blames: &[Blame]) -> Option<Blame> {
    blames
        .iter()
        .copied()
        .max_by(|one, other| one.mean_kl.total_cmp(&other.mean_kl))
}

fn chart(blames: &[Blame], class: &'static str) -> Option<impl IntoView + use<>> {
    let most = worst(blames)?.mean_kl.max(f64::MIN_POSITIVE);
    let bar = |&Blame { part, mean_kl, .. }: &Blame| {
        let share = format!("{:.1}%", mean_kl / most * 100.0);
        view! {
            <li title=format!("{part}: {}", figures::kl(mean_kl))>
                <span>{part.to_string()}</span>
                <i style=("--share", share)></i>
                <span>{figures::kl(mean_kl)}</span>
            </li>
        }
    };
    Some(view! { <ul class=class>{blames.iter().map(bar).collect_view()}</ul> })
}

fn layer_caption(layers: &[Blame], are_all_measured: bool) -> Option<String> {
    let worst = worst(layers)?;
    let most = figures::kl(worst.mean_kl);
    let is_alone = layers
        .iter()
        .filter(|one| figures::kl(one.mean_kl) == most)
        .count()
        == 1;
    Some(match are_all_measured {
        true if is_alone => format!(
            "By layer, from the first. The most is {}: {most}.",
            worst.part
        ),
        true => format!("By layer, from the first. Several share the most: {most}."),
        false => "By layer, from the first.".to_owned(),
    })
}
