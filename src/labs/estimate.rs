//! A lab that estimates. Each number that it starts from says where it comes from, or how it was
//! read.

use leptos::prelude::*;

use super::experts;
use super::inputs::Input;
use super::lab::{Lab, Material};
use super::past_race::PastRace;
use super::result::{Said, inputs_of, verdict_line};
use crate::form::settings;
use crate::state::findings::experts::Experts;
use crate::state::findings::timed::Timed;
use crate::state::race::Race;
use crate::views::console::Console;
use crate::views::status::{InputsLine, error_line};

pub fn draw(console: Console, lab: &'static Lab) -> AnyView {
    let (Material::Estimate(estimate), Some(past)) =
        (lab.material, use_context::<RwSignal<Option<PastRace>>>())
    else {
        return ().into_any();
    };
    let inputs = Memo::new(move |_| console.form.read().inputs.clone());
    let timed = watch_timed(console, lab, past);
    let outcome = Memo::new(move |_| {
        let basis = estimate.basis(timed.get(), &inputs.read())?;
        Ok::<_, String>(((estimate.verdict)(&basis)?, basis))
    });
    let verdict = Memo::new(move |_| {
        let text = outcome.get().map(|(text, _)| text);
        Said {
            label: "Estimate",
            headline: None,
            figures: text.unwrap_or_default(),
        }
    });
    let said = console.watch_all(move |outcomes| {
        let is_measured = timed.read().measured_ms.is_some();
        let race = outcomes.shown(lab.panel()).filter(|_| is_measured);
        inputs_of(lab, race, &console.form.read())
    });

    let fields = Fields {
        console,
        inputs,
        timed,
    };
    let chip = |&(label, values): &(&'static str, [f64; 2])| {
        fields.example(estimate.inputs, label, values)
    };
    let examples = (!estimate.examples.is_empty()).then(|| {
        view! {
            <div class="chips" role="group" aria-label="Examples">
                {estimate.examples.iter().map(chip).collect_view()}
            </div>
        }
    });
    view! {
        <div class="estimate">
            <div class="conclusion">
                {verdict_line(console, verdict)}
                {move || outcome.get().err().map(error_line)}
            </div>
            <InputsLine said />
            {examples}
            <div class="fields">
                {estimate.inputs.iter().map(|input| fields.field(input)).collect_view()}
            </div>
        </div>
        <div class="picture">
            {move || outcome.get().ok().map(|outcome| (estimate.picture)(&outcome.1))}
        </div>
    }
    .into_any()
}

/// The newest speeds that this device has measured, here or in a race.
fn watch_timed(
    console: Console,
    lab: &'static Lab,
    past: RwSignal<Option<PastRace>>,
) -> Memo<Timed> {
    let right_calls = crate::browser::right_calls::recall();
    console.watch_all(move |outcomes| {
        let own = outcomes.shown(lab.panel()).and_then(Race::found);
        let experts = outcomes.shown(experts::LAB.panel()).and_then(Race::found);
        Timed {
            active_share: experts.and_then(Experts::active_share),
            right_calls: right_calls.clone(),
            ..Timed::newer(own, past.read().as_ref())
        }
    })
}

/// What an estimate's fields show and change.
#[derive(Clone, Copy)]
struct Fields {
    console: Console,
    /// The form's parameter.
    inputs: Memo<String>,
    timed: Memo<Timed>,
}

impl Fields {
    fn set(self, input: &Input, text: Option<&str>) {
        settings::set(&mut self.console.form.write().inputs, input.name, text);
    }

    fn usual(self, input: &Input) -> f64 {
        input.usual_value(&self.timed.read(), &self.inputs.read())
    }

    fn value(self, input: &Input) -> Result<f64, String> {
        input
            .own(&self.inputs.read())
            .unwrap_or(Ok(self.usual(input)))
    }

    /// Where the field's value comes from, or how it was read.
    fn origin(self, input: &Input) -> String {
        match input.own(&self.inputs.read()) {
            None => (input.usual)(&self.timed.read(), &self.inputs.read()).1,
            Some(Ok(value)) => format!("Read as {value}"),
            Some(Err(_)) => format!("From {} to {}", input.range.start(), input.range.end()),
        }
    }

    /// A button that gives the first inputs these values.
    fn example(
        self,
        inputs: &'static [Input],
        label: &'static str,
        values: [f64; 2],
    ) -> impl IntoView {
        // A value that is the usual one is left unset, so that it goes on following the others.
        let choose = move |_| {
            for (input, value) in inputs.iter().zip(values) {
                let own = (value != self.usual(input)).then(|| value.to_string());
                self.set(input, own.as_deref());
            }
        };
        let is_pressed = move || {
            inputs
                .iter()
                .zip(values)
                .all(|(input, value)| self.value(input) == Ok(value))
        };
        view! {
            <button
                type="button"
                class="chip"
                aria-pressed=move || is_pressed().to_string()
                on:click=choose
            >
                {label}
            </button>
        }
    }

    fn field(self, input: &'static Input) -> impl IntoView {
        let usual = move || self.usual(input).to_string();
        let about = format!("{}-about", input.name);
        let unset_if_empty = move |text: String| {
            if text.trim().is_empty() {
                self.set(input, None);
            }
        };
        view! {
            <div class="field">
                <label for=input.name>{input.label}</label>
                <input
                    id=input.name
                    inputmode="decimal"
                    autocomplete="off"
                    aria-describedby=about.clone()
                    aria-invalid=move || self.value(input).is_err().to_string()
                    placeholder=usual
                    prop:value=move || {
                        settings::get(&self.inputs.read(), input.name).unwrap_or_else(usual)
                    }
                    on:input:target=move |event| self.set(input, Some(&event.target().value()))
                    on:change:target=move |event| unset_if_empty(event.target().value())
                />
                <small id=about>{move || self.origin(input)}</small>
            </div>
        }
    }
}
