//! A lab's result: its verdict, what it was run with, and its picture.

use leptos::prelude::*;

use super::lab::Lab;
use crate::form::Form;
use crate::state::findings::Finding;
use crate::state::race::Race;
use crate::views::console::Console;
use crate::views::status::{InputsLine, run_with};

/// The verdict after its label, if it has one.
pub fn verdict_line(console: Console, said: Memo<(&'static str, String)>) -> AnyView {
    let label = move || {
        said.with(|(label, text)| (!label.is_empty() && !text.is_empty()).then_some(*label))
    };
    view! {
        <p
            class="verdict"
            part="verdict"
            role="status"
            aria-busy=move || console.is_busy().to_string()
        >
            {move || {
                label()
                    .map(|label| {
                        view! {
                            <span class="caption">{label}</span>
                            " "
                        }
                    })
            }}
            {move || said.get().1}
        </p>
    }
    .into_any()
}

pub fn inputs_of(lab: &Lab, race: Option<&Race>, form: &Form) -> Option<(String, Option<String>)> {
    run_with(race, &lab.reading(form))
}

/// The verdict and the picture of a lab whose findings are a `T`.
pub fn measured<T: Finding + Default>(
    console: Console,
    lab: &'static Lab,
    verdict: fn(&T) -> String,
    picture: fn(&T) -> AnyView,
) -> AnyView {
    let verdict =
        move |race: Option<&Race>| race.and_then(Race::found).map(verdict).unwrap_or_default();
    let picture =
        move |race: Option<&Race>| picture(race.and_then(Race::found).unwrap_or(&T::default()));
    drawn(
        console,
        lab,
        (Box::new(verdict), Box::new(picture)),
        ().into_any(),
    )
}

type Draw<T> = Box<dyn Fn(Option<&Race>) -> T + Send + Sync>;

pub fn drawn(
    console: Console,
    lab: &'static Lab,
    (verdict, picture): (Draw<String>, Draw<AnyView>),
    between: AnyView,
) -> AnyView {
    let verdict = console.watch_all(move |outcomes| {
        let race = outcomes.shown(lab.panel());
        (
            if race.is_some_and(|race| race.is_finished) {
                ""
            } else {
                "So far"
            },
            verdict(race),
        )
    });
    let said = console.watch_all(move |outcomes| {
        inputs_of(lab, outcomes.shown(lab.panel()), &console.form.read())
    });
    view! {
        <div>{verdict_line(console, verdict)}<InputsLine said /></div>
        {between}
        <div class="picture">{move || picture(console.outcomes.read().shown(lab.panel()))}</div>
    }
    .into_any()
}
