//! A lab that estimates. Each number that it starts from says where it comes from, or how it was read.

use crate::state::findings::experts::Experts;
use leptos::prelude::*;

use super::experts;
use super::inputs::Input;
use super::lab::{Lab, Material};
use super::past_race::PastRace;
use super::result::{inputs_of, verdict_line};
use crate::form::settings;
use crate::state::findings::timed::Timed;
use crate::state::race::Race;
use crate::views::console::Console;
use crate::views::status::InputsLine;

pub fn draw(console: Console, lab: &'static Lab) -> AnyView {
    let (Material::Estimate(estimate), Some(past)) = (lab.material, use_context::<RwSignal<Option<PastRace>>>()) else {
        return ().into_any();
    };
    let inputs = Memo::new(move |_| console.form.read().inputs.clone());
    let timed = console.watch_all(move |outcomes| {
        let timed = Timed::newer(outcomes.shown(lab.panel()).and_then(Race::found), past.read().as_ref());
        let experts = outcomes.shown(experts::LAB.panel()).and_then(Race::found);
        Timed { active_share: experts.and_then(Experts::active_share), ..timed }
    });
    let outcome = Memo::new(move |_| {
        let basis = estimate.basis(timed.get(), &inputs.read())?;
        Ok::<_, String>(((estimate.verdict)(&basis)?, basis))
    });
    let verdict = Memo::new(move |_| ("Estimate", outcome.get().map(|outcome| outcome.0).unwrap_or_default()));
    let said = console.watch_all(move |outcomes| {
        inputs_of(lab, outcomes.shown(lab.panel()).filter(|_| timed.read().measured_ms.is_some()), &console.form.read())
    });

    let set =
        move |input: &Input, text: Option<&str>| settings::set(&mut console.form.write().inputs, input.name, text);
    let example = move |values: [f64; 2]| {
        let value =
            |input: &Input| input.own(&inputs.read()).unwrap_or(Ok(input.usual_value(&timed.read(), &inputs.read())));
        estimate.inputs.iter().zip(values).all(|(input, example)| value(input) == Ok(example))
    };
    let chip = |&(label, values): &(&'static str, [f64; 2])| {
        // A value that is the usual one is left unset, so that it goes on following the others.
        let choose = move |_| {
            for (input, value) in estimate.inputs.iter().zip(values) {
                let usual = input.usual_value(&timed.read_untracked(), &console.form.read_untracked().inputs);
                set(input, (value != usual).then(|| value.to_string()).as_deref());
            }
        };
        view! { <button type="button" class="chip" aria-pressed=move || example(values).to_string() on:click=choose>{label}</button> }
    };
    let field = |input: &'static Input| {
        let usual = move || input.usual_value(&timed.read(), &inputs.read()).to_string();
        let about = format!("{}-about", input.name);
        let own = Memo::new(move |_| input.own(&inputs.read()));
        let origin = move || match own.get() {
            None => (input.usual)(&timed.read(), &inputs.read()).1,
            Some(Ok(value)) => format!("Read as {value}"),
            Some(Err(_)) => format!("From {} to {}", input.range.start(), input.range.end()),
        };
        view! {
            <div class="field">
                <label for=input.name>{input.label}</label>
                <input
                    id=input.name
                    inputmode="decimal"
                    autocomplete="off"
                    aria-describedby=about.clone()
                    aria-invalid=move || matches!(own.get(), Some(Err(_))).to_string()
                    placeholder=usual
                    prop:value=move || settings::get(&inputs.read(), input.name).unwrap_or_else(usual)
                    on:input:target=move |event| set(input, Some(&event.target().value()))
                    on:change:target=move |event| _ = event.target().value().trim().is_empty().then(|| set(input, None))
                />
                <small id=about>{origin}</small>
            </div>
        }
    };
    let examples = (!estimate.examples.is_empty())
        .then(|| view! { <div class="chips" role="group" aria-label="Examples">{estimate.examples.iter().map(chip).collect_view()}</div> });
    view! {
        <div class="estimate">
            <div class="conclusion">
                {verdict_line(console, verdict)}
                {move || outcome.get().err().map(|message| view! { <p class="error" role="alert">{message}</p> })}
            </div>
            <InputsLine said />
            {examples}
            <div class="fields">{estimate.inputs.iter().map(field).collect_view()}</div>
        </div>
        <div class="picture">{move || outcome.get().ok().map(|outcome| (estimate.picture)(&outcome.1))}</div>
    }
    .into_any()
}
