//! The workers that make a model. They compute without a pause, so the page stops one by ending it.

mod file;
mod start;
pub mod task;

use std::cell::Cell;
use std::ops::Range;

use js_sys::{Array, Uint8Array};
use photofinish_engine::{Error, Precision};
use photofinish_protocol::making::{Milestone, Order};
use photofinish_protocol::requests::{Make, Open, Update};
use photofinish_protocol::{AnyRequest, Failure, FailureCode, Reply, Request};
pub use start::folder;
use web_sys::File;

use crate::port::{Port, describe, post, scope};
pub use crate::source::Model;
use crate::source::open_model;
use crate::update::update;

pub fn serve_search() {
    let mut searched = None;
    serve(async move |model, order| match order {
        Order::File { megabytes, text } => file::make(model, &mut searched, megabytes, text).await,
        Order::Start { layers } => start::make(model, layers).await,
        Order::Task {
            examples,
            megabytes,
            ..
        } => task::make_frozen(model, &examples, megabytes).await,
        Order::Train { .. } => Err(Error::OutOfOrder),
    });
}

/// Opens a model, and then takes orders until the page ends the worker.
pub fn serve(mut make: impl AsyncFnMut(&mut Model, Order) -> Result<(), Error> + 'static) {
    wasm_bindgen_futures::spawn_local(async move {
        let mut port = Port::open(crash);
        let mut opened = None;
        while let Some(request) = port.next().await {
            let outcome = match (request, &mut opened) {
                (AnyRequest::Update(Update(source)), None) => {
                    update(*source).await.map(Update::reply)
                }
                (AnyRequest::Open(request), None) => {
                    let model = open_model(*request.source).await;
                    model
                        .and_then(|model| opened.insert(model).description.outline(Precision::F32))
                        .map(Open::reply)
                }
                (AnyRequest::Make(Make(order)), Some(model)) => {
                    make(model, order).await.map(Make::reply)
                }
                _ => Err(Error::OutOfOrder),
            };
            post(&outcome.unwrap_or_else(|error| Reply::Failed(error.into())));
        }
    });
}

fn crash(cause: &str) -> Failure {
    Failure::new(
        FailureCode::Lane,
        format!("The worker crashed ({cause}). Choose a smaller model."),
    )
}

/// Posts an array of the milestone and then the files.
pub fn announce(milestone: &Milestone, files: &[File]) {
    if let Ok(milestone) = serde_wasm_bindgen::to_value(milestone) {
        let message: Array = [&milestone]
            .into_iter()
            .chain(files.iter().map(AsRef::as_ref))
            .collect();
        // It fails only for a value that cannot be cloned.
        let _ = scope().post_message(&message);
    }
}

pub fn doing(what: &str, done: usize, all: usize) {
    announce(&Milestone::Doing(what.into(), done, all), &[]);
}

/// A part of a long job, which fills its own stretch of the job's one bar.
struct Stage {
    name: &'static str,
    /// In thousandths, by the time that each stage takes for the usual model.
    stretch: Range<usize>,
}

impl Stage {
    const fn new(name: &'static str, stretch: Range<usize>) -> Self {
        Self { name, stretch }
    }

    fn report(&self, done: usize, all: usize) {
        let along = self.stretch.len() * done.min(all) / all.max(1);
        doing(self.name, self.stretch.start + along, 1000);
    }
}

/// Takes the reports of a job that names its stages. The bar waits during a stage that is not among
/// those still to come.
fn one_bar(stages: &[Stage]) -> impl Fn(&str, usize, usize) {
    let to_come = Cell::new(stages);
    move |name, done, all| {
        if let Some(at) = to_come.get().iter().position(|stage| stage.name == name) {
            to_come.update(|stages| &stages[at..]);
            to_come.get()[0].report(done, all);
        }
    }
}

/// `parts` are byte arrays.
fn file_of(name: &str, parts: &Array) -> Result<File, Error> {
    File::new_with_u8_array_sequence(parts, name).map_err(|thrown| {
        Error::Unmade(format!(
            "This browser cannot hold {name} ({}). Choose a smaller model.",
            describe(thrown)
        ))
    })
}

fn file(name: &str, bytes: &[u8]) -> Result<File, Error> {
    file_of(name, &Array::of1(&Uint8Array::from(bytes)))
}

pub fn too_short() -> Error {
    Error::Unmade(
        "Your text is too short. Give a few pages, or let the model write its own.".into(),
    )
}
