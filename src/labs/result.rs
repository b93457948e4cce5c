//! A lab's result: its plain answer, its figures, what it was run with, and its picture. Until the
//! lab has run, a recording stands in.

use leptos::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::lab::Lab;
use super::recording::{self, Recording};
use crate::browser::gists;
use crate::form::Form;
use crate::state::findings::Finding;
use crate::state::gist::Gist;
use crate::state::race::Race;
use crate::views::console::Console;
use crate::views::status::{InputsLine, headline_line, run_with};
use crate::views::terms::Passage;

/// How a lab tells findings of its kind.
pub struct Telling<T> {
    /// `None` until there is enough to answer the lab's question.
    pub gist: fn(&T) -> Option<Gist>,
    pub verdict: fn(&T) -> String,
    pub picture: fn(&T) -> AnyView,
}

#[derive(Clone, Default, PartialEq)]
pub struct Said {
    /// Such as "Estimate".
    pub label: &'static str,
    pub headline: Option<String>,
    pub figures: String,
}

pub fn verdict_line(console: Console, said: Memo<Said>) -> AnyView {
    view! {
        <div class="said" role="status" aria-busy=move || console.is_busy().to_string()>
            {move || paragraphs(&said.read())}
        </div>
    }
    .into_any()
}

fn paragraphs(said: &Said) -> AnyView {
    let passage = Passage::default();
    let headline = said.headline.as_ref();
    let label = (!said.label.is_empty() && !said.figures.is_empty()).then(|| {
        view! {
            <span class="caption">{said.label}</span>
            " "
        }
    });
    view! {
        {headline.map(|text| headline_line(text, &passage))}
        <p class="verdict" part="verdict">
            {label}
            {passage.explained(&said.figures)}
        </p>
    }
    .into_any()
}

pub fn inputs_of(lab: &Lab, race: Option<&Race>, form: &Form) -> Option<(String, Option<String>)> {
    run_with(race, &lab.reading(form))
}

/// The result of a lab whose findings are a `T`.
pub fn measured<T: Finding + Default + Serialize + DeserializeOwned>(
    console: Console,
    lab: &'static Lab,
    telling: &'static Telling<T>,
) -> AnyView {
    drawn(console, (lab, telling), Race::found, ().into_any())
}

/// `between` stands between the verdict and the picture.
pub fn drawn<T: Default + Serialize + DeserializeOwned>(
    console: Console,
    (lab, telling): (&'static Lab, &'static Telling<T>),
    found: fn(&Race) -> Option<&T>,
    between: AnyView,
) -> AnyView {
    let said = console.watch_all(move |outcomes| {
        let race = outcomes.shown(lab.panel())?;
        let label = if race.is_finished { "" } else { "So far" };
        let told = found(race).map(|found| telling.said(label, found));
        Some(told.unwrap_or_default())
    });
    let has_run = Memo::new(move |_| said.read().is_some());
    let said = Memo::new(move |_| said.get().unwrap_or_default());
    let inputs = console.watch_all(move |outcomes| {
        inputs_of(lab, outcomes.shown(lab.panel()), &console.form.read())
    });
    let picture = move || {
        let outcomes = console.outcomes.read();
        let found = outcomes.shown(lab.panel()).and_then(found);
        (telling.picture)(found.unwrap_or(&T::default()))
    };
    keep_each_result(console, (lab, telling), found);
    view! {
        <div hidden=move || !has_run.get()>
            {verdict_line(console, said)}<InputsLine said=inputs />
        </div>
        {between}
        <Show when=move || has_run.get() fallback=move || recorded(lab, telling)>
            <div class="picture">{picture}</div>
        </Show>
    }
    .into_any()
}

impl<T> Telling<T> {
    fn said(&self, label: &'static str, found: &T) -> Said {
        Said {
            label,
            headline: (self.gist)(found).map(|gist| gist.headline),
            figures: (self.verdict)(found),
        }
    }
}

fn recorded<T: DeserializeOwned>(lab: &Lab, telling: &Telling<T>) -> Option<AnyView> {
    let recording: Recording<T> = recording::read(lab.name)?;
    let view = view! {
        <section class="recorded" aria-label="A recorded run">
            <p class="hint">
                <b>"A recording, not your device. "</b>
                {recording.provenance()}
            </p>
            <div class="said">{paragraphs(&telling.said("", &recording.findings))}</div>
            <div class="picture">{(telling.picture)(&recording.findings)}</div>
        </section>
    };
    Some(view.into_any())
}

/// For the overview, and for the script that records the labs.
fn keep_each_result<T: Serialize>(
    console: Console,
    (lab, telling): (&'static Lab, &'static Telling<T>),
    found: fn(&Race) -> Option<&T>,
) {
    let has_ended = console.watch_all(move |outcomes| {
        let job = &outcomes.job;
        job.panel == lab.panel() && job.is_finished && !job.is_unfair
    });
    let keep = move || {
        let outcomes = console.outcomes.read_untracked();
        let findings = found(&outcomes.job)?;
        let gist = (telling.gist)(findings)?;
        gists::remember(lab.name, gist.clone());
        recording::offer(console, &Recording::of(&outcomes.job, gist, findings))
    };
    Effect::new(move || _ = has_ended.get().then(keep));
}
