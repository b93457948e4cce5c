//! What the labs that make a model share: their figures, their progress, and racing and saving what
//! they made.

use std::cell::Cell;

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_protocol::making::{Milestone, Order};
use photofinish_protocol::{ModelSource, Precision, RemoteFile};
use serde::Serialize;
use serde::de::DeserializeOwned;
use web_sys::File;

use super::lab::Lab;
use super::result::{Telling, drawn};
use crate::browser::made::Keeper;
use crate::form::lanes::LaneForm;
use crate::runner::LaneSet;
use crate::state::findings::Finding;
use crate::state::findings::making::Making;
use crate::state::race::{Event, Phase, Race};
use crate::views::console::Console;
use crate::views::made::MadeModels;
use crate::views::navigation;

/// Carries out an order and shows its progress. `on_milestone` gets each.
pub async fn make<T: Default>(
    lanes: &LaneSet<'_>,
    order: Order,
    on_milestone: &dyn Fn(Milestone, Vec<File>),
) -> Result<(), Interruption>
where
    Making<T>: Finding,
{
    let is_loading = Cell::new(true);
    let hear = |milestone: Milestone, files| {
        if is_loading.replace(false) {
            lanes.emit(Event::Entered(Phase::Making));
        }
        if let Milestone::Doing(what, done, all) = milestone.clone() {
            lanes.emit(Event::Advanced(done, all));
            lanes.sketch(|making: &mut Making<T>| making.doing = what);
        }
        on_milestone(milestone, files);
    };
    lanes.make(order, &hear).await
}

pub async fn finish_keeping(lanes: &LaneSet<'_>, keeper: Keeper) {
    if !keeper.finish().await {
        lanes.notify(
            "This browser would not store what was made, so save it before you leave.".into(),
        );
    }
}

fn making<T: 'static>(race: Option<&Race>) -> Option<&Making<T>>
where
    Making<T>: Finding,
{
    race?.found()
}

/// The verdict, what can be done with the model, and the picture. The model races in `precision`.
pub fn draw<T: Default + Serialize + DeserializeOwned>(
    console: Console,
    (lab, precision): (&'static Lab, Precision),
    telling: &'static Telling<T>,
) -> AnyView
where
    Making<T>: Finding,
{
    let made = console.watch_all(move |outcomes| {
        let race = outcomes.shown(lab.panel());
        let made = making::<T>(race)?.made.clone()?;
        let form = race?.form.as_ref()?;
        Some((made, [form.model.clone(), form.hub.clone()]))
    });
    let offers = move |(source, original)| offers(console, source, precision, original);
    draw_around(
        console,
        lab,
        telling,
        (move || made.get().map(offers)).into_any(),
    )
}

/// The same, with a lab's own `offers`.
pub fn draw_around<T: Default + Serialize + DeserializeOwned>(
    console: Console,
    lab: &'static Lab,
    telling: &'static Telling<T>,
    offers: AnyView,
) -> AnyView
where
    Making<T>: Finding,
{
    let doing = console.watch_all(move |outcomes| {
        let job = Some(&outcomes.job).filter(|job| job.panel == lab.panel() && job.phase.is_busy());
        making::<T>(job).map(|making| format!("{}…", making.doing))
    });
    view! {
        <p class="hint doing-now">{move || doing.get()}</p>
        {drawn(console, (lab, telling), |race| Some(&making(Some(race))?.found), offers)}
        <MadeModels console />
    }
    .into_any()
}

pub fn save_link(file: &RemoteFile) -> AnyView {
    view! {
        <a href=file.url.clone() download=file.name.clone()>
            {file.name.clone()}
        </a>
    }
    .into_any()
}

/// What can be done with a model that was made. `original` has the model and the hub that it came
/// from.
fn offers(
    console: Console,
    source: ModelSource,
    precision: Precision,
    original: [String; 2],
) -> AnyView {
    let links = source.files.iter().map(save_link).collect_view();
    let lead = match source.files.len() {
        1 => "Save it:",
        _ => "Save these in one folder:",
    };
    let start = move |_| race(console, (source.clone(), precision), original.clone());
    view! {
        <div class="made">
            <button type="button" on:click=start>
                "Race it against the original"
            </button>
            <p>
                <span>{lead}</span>
                {links}
            </p>
        </div>
    }
    .into_any()
}

/// Goes to the race, with the made model in one lane and its original in the other.
fn race(
    console: Console,
    (source, precision): (ModelSource, Precision),
    [model, hub]: [String; 2],
) {
    console.interrupt(move || {
        navigation::go_to_race(console);
        console.replace_lanes(Some("These lanes took the place of yours."), |form| {
            let known = form
                .opened
                .iter()
                .find(|opened| opened.files == source.files)
                .map(|opened| opened.id.clone());
            let made = known.unwrap_or_else(|| {
                form.open(source, &[]);
                form.model.clone()
            });
            form.lanes = vec![
                LaneForm::new(&made, precision, ""),
                LaneForm::new("", Precision::F32, ""),
            ];
            form.model = model;
            form.hub = hub;
            form.reference = 1;
        });
        console.start();
    });
}
