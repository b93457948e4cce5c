//! What the labs that make a model share: their figures, their progress, and racing and saving what they made.

use std::cell::Cell;
use std::ops::RangeInclusive;

use leptos::prelude::*;
use photofinish_protocol::making::{News, Order};
use photofinish_protocol::{ModelSource, Precision};
use web_sys::File;

use super::Lab;
use super::experiment::Experiment;
use super::shell::drawn;
use crate::browser::made::Keeper;
use crate::figures;
use crate::runner::{Interruption, LaneSet};
use crate::state::lineup::LaneForm;
use crate::state::race::{Event, Phase, Race};
use crate::state::{number, settings};
use crate::views::console::Console;
use crate::views::made::MadeModels;
use crate::views::navigation;

/// A number in the `inputs` parameter.
pub struct Figure {
    pub name: &'static str,
    pub label: &'static str,
    /// What an empty field stands for.
    pub usual: &'static str,
    pub range: RangeInclusive<f64>,
    pub is_whole: bool,
}

impl Figure {
    pub fn read(&self, inputs: &str) -> Result<Option<f64>, String> {
        let Some(text) = settings::get(inputs, self.name).filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        let value = if self.is_whole { number::whole::<u32>(&text).map(f64::from) } else { number::any(&text) };
        let (label, kind) = (self.label, if self.is_whole { "a whole number" } else { "a number" });
        let (least, most) = (self.range.start(), self.range.end());
        let mistake = || format!("“{label}” must be {kind} from {least} to {most}, not {}.", figures::excerpt(&text));
        value.filter(|value| self.range.contains(value)).map(Some).ok_or_else(mistake)
    }
}

#[component]
pub fn FigureFields(console: Console, lab: &'static Lab, figures: &'static [Figure]) -> impl IntoView {
    let field = move |&Figure { name, label, usual, is_whole, .. }: &Figure| {
        view! {
            <div class="field">
                <label for=name>{label}</label>
                <input
                    id=name
                    inputmode=if is_whole { "numeric" } else { "decimal" }
                    autocomplete="off"
                    placeholder=usual
                    prop:value=move || settings::get(&console.form.read().inputs, name).unwrap_or_default()
                    on:input:target=move |event| settings::set(&mut console.form.write().inputs, name, Some(&event.target().value()))
                />
            </div>
        }
    };
    view! {
        <div class="fields">{figures.iter().map(field).collect_view()}</div>
        {move || lab.unknown_input(&console.form.read().inputs).map(|text| view! { <p class="warning">{text}</p> })}
    }
}

impl Experiment {
    /// The figures have been checked by now.
    pub fn figure(&self, figure: &Figure) -> Option<f64> {
        figure.read(&self.form.inputs).ok().flatten()
    }

    pub fn own_text(&self) -> Option<String> {
        self.form.uses_prompt.then(|| self.form.prompt.clone())
    }
}

/// What a lab has found. `T` is the part that is its own.
#[derive(Default)]
pub struct Making<T> {
    pub found: T,
    /// While it works.
    pub doing: String,
    /// Its files have addresses on this device.
    pub made: Option<ModelSource>,
}

/// Carries out an order and shows its progress. `on_news` gets all news.
pub async fn make<T: Default + Send + Sync + 'static>(
    lanes: &LaneSet<'_>,
    order: Order,
    on_news: &dyn Fn(News, Vec<File>),
) -> Result<(), Interruption> {
    let is_loading = Cell::new(true);
    let hear = |news: News, files| {
        if is_loading.replace(false) {
            lanes.emit(Event::Entered(Phase::Making));
        }
        if let News::Doing(what, done, all) = news.clone() {
            lanes.emit(Event::Advanced(done, all));
            lanes.sketch(|making: &mut Making<T>| making.doing = what);
        }
        on_news(news, files);
    };
    lanes.make(&order, &hear).await
}

pub async fn finish_keeping(lanes: &LaneSet<'_>, keeper: Keeper) {
    if !keeper.finish().await {
        lanes.notify("This browser would not store what was made, so save it before you leave.".into());
    }
}

/// The verdict, what can be done with the model, and the picture. The model races in `precision`.
pub fn draw<T: Default + 'static>(
    console: Console,
    (lab, precision): (&'static Lab, Precision),
    verdict: fn(&T) -> String,
    picture: fn(&T) -> AnyView,
) -> AnyView {
    fn making<T: 'static>(race: Option<&Race>) -> Option<&Making<T>> {
        race?.found()
    }
    let doing = console.watch_all(move |outcomes| {
        let job = Some(&outcomes.job).filter(|job| job.panel == lab.panel() && job.phase.is_busy());
        making::<T>(job).map(|making| format!("{}…", making.doing))
    });
    let made = console.watch_all(move |outcomes| {
        let race = outcomes.shown(lab.panel());
        making::<T>(race)?.made.clone().zip(race?.form.as_ref().map(|form| [form.model.clone(), form.hub.clone()]))
    });
    let offers = move |(source, original): (ModelSource, [String; 2])| {
        let link = |file: &photofinish_protocol::RemoteFile| {
            view! { <a href=file.url.clone() download=file.name.clone()>{file.name.clone()}</a> }
        };
        let (links, lead) = (
            source.files.iter().map(link).collect_view(),
            if source.files.len() > 1 { "Save these in one folder:" } else { "Save it:" },
        );
        let start = move |_| race(console, (source.clone(), precision), original.clone());
        view! {
            <div class="made">
                <button type="button" on:click=start>"Race it against the original"</button>
                <p><span>{lead}</span>{links}</p>
            </div>
        }
    };
    let said = move |race: Option<&Race>| making(race).map(|making| verdict(&making.found)).unwrap_or_default();
    let shown = move |race: Option<&Race>| picture(making(race).map_or(&T::default(), |making| &making.found));
    let between = (move || made.get().map(offers)).into_any();
    view! {
        <p class="hint doing-now">{move || doing.get()}</p>
        {drawn(console, lab, (Box::new(said), Box::new(shown)), between)}
        <MadeModels console />
    }
    .into_any()
}

/// Goes to the race, with the made model in one lane and its original in the other.
fn race(console: Console, (source, precision): (ModelSource, Precision), [model, hub]: [String; 2]) {
    console.interrupt(move || {
        navigation::go_to_race(console);
        console.replace_lanes(Some("These lanes took the place of yours."), |form| {
            let known = form.opened.iter().find(|opened| opened.files == source.files).map(|opened| opened.id.clone());
            let made = known.unwrap_or_else(|| {
                form.open(source, &[]);
                form.model.clone()
            });
            form.lanes = vec![LaneForm::new(&made, precision, ""), LaneForm::new("", Precision::F32, "")];
            (form.model, form.hub, form.reference) = (model, hub, 1);
        });
        console.start();
    });
}
