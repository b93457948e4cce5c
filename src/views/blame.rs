//! Where the error comes from: the KL that each kind of matrix, and each layer, adds alone.

use std::rc::Rc;

use leptos::prelude::*;
use photofinish_protocol::lens::{Blame, Part};

use super::console::Console;
use super::status::Activity;
use crate::figures;
use crate::form::panel::Panel;
use crate::runner::dissection::TOKENS;
use crate::state::findings::blames::{Blames, Dissection};

#[component]
pub fn Blames(console: Console) -> impl IntoView {
    // They are shown only under the text that they were measured on.
    let measured = console.watch_all(move |outcomes| {
        let Blames { of, found } = outcomes.shown(Panel::Blame)?.found().cloned()?;
        of.filter(|of| console.lens.read().as_ref() == Some(&of.lens))
            .zip(Some(found))
    });
    let blames = move || {
        measured
            .get()
            .map(|measured| measured.1)
            .unwrap_or_default()
    };
    let progress =
        move || Some((blames().len(), blames().first()?.parts)).filter(|(done, all)| done < all);
    let offered = console.watch_examined(move |race| {
        let lane = console.focus.get();
        Dissection::of(race, lane).map(|_| format!("Measure {}", race.names()[lane]))
    });
    let measure = move |_| {
        let (form, job) = console.with_examined(|race| {
            (
                race.form.clone(),
                Dissection::of(race, console.focus.get_untracked()),
            )
        });
        if let (Some(form), Ok(job)) = (form, job) {
            console.run(Panel::Blame, (*form).clone(), Ok(Rc::new(job)));
        }
    };
    let parts = move |are_layers: bool| -> Vec<Blame> {
        blames()
            .into_iter()
            .filter(|one| matches!(one.part, Part::Layer(_)) == are_layers)
            .collect()
    };
    let by_layer = move || {
        let layers = parts(true);
        let caption = layer_caption(&layers, progress().is_none())?;
        Some(view! {
            {chart(&layers, "by-layer")}
            <p class="hint">{caption}</p>
        })
    };
    let caption = move || match measured.get() {
        Some((Dissection { precision, .. }, _)) => format!(
            "The mean KL with only that part in {precision} and the rest in f32, over at most \
             {TOKENS} tokens of the text above.{}",
            if precision.bits() < 8 {
                " The lane itself may keep its token table in int8."
            } else {
                ""
            }
        ),
        None => "Quantizes one kind of matrix, then one layer, at a time, and charts the KL that \
                 each adds."
            .to_owned(),
    };
    view! {
        <div class=move || {
            format!("blame lane-{}", measured.get().map_or(0, |measured| measured.0.lane))
        }>
            <div class="panel-head">
                <h3>"Where the error comes from"</h3>
                {move || {
                    offered
                        .get()
                        .ok()
                        .map(|label| {
                            view! {
                                <button
                                    type="button"
                                    aria-disabled=move || console.is_busy().to_string()
                                    on:click=measure
                                >
                                    {label}
                                </button>
                            }
                        })
                }}
            </div>
            {move || chart(&parts(false), "by-kind")}
            {by_layer}
            <p class="hint">
                <b>
                    {move || {
                        progress()
                            .map(|(done, all)| format!("Only {done} of {all} parts are measured. "))
                    }}
                </b>
                {caption}
                " "
                {move || offered.get().err()}
            </p>
            <Activity console panel=Panel::Blame />
        </div>
    }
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
