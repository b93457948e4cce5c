//! The workers that make a model. They compute without a pause, so the page stops one by ending it.

mod file;
mod start;

use js_sys::{Array, Uint8Array};
use photofinish_engine::{Error, Precision};
use photofinish_protocol::making::{News, Order};
use photofinish_protocol::{Failure, Reply, Request};
pub use start::folder;
use web_sys::File;

pub use crate::model::Model;
use crate::port::{Port, describe, post, scope};
use crate::update::update;

pub fn serve_search() {
    let mut searched = None;
    serve(async move |model, order| match order {
        Order::File { megabytes, text } => file::make(model, &mut searched, megabytes, text).await,
        Order::Start { layers } => start::make(model, layers).await,
        Order::Train { .. } => Err(wrong_worker()),
    });
}

pub fn wrong_worker() -> Error {
    Error::Unmade(Failure::out_of_turn().to_string())
}

/// Opens a model, and then takes orders until the page ends the worker.
pub fn serve(mut make: impl AsyncFnMut(&mut Model, Order) -> Result<(), Error> + 'static) {
    wasm_bindgen_futures::spawn_local(async move {
        let mut port =
            Port::open(|cause| Failure::Lane(format!("The worker crashed ({cause}). Choose a smaller model.")));
        let mut opened = None;
        while let Some(request) = port.next().await {
            let answer = async {
                match (request, &mut opened) {
                    (Request::Update(source), None) => update(*source).await.map(|()| Reply::Done),
                    (Request::Open { source, .. }, None) => opened
                        .insert(Model::open(*source).await?)
                        .description
                        .outline(Precision::F32)
                        .map(Reply::Opened),
                    (Request::Make(order), Some(model)) => {
                        make(model, serde_json::from_str(&order).map_err(|_| wrong_worker())?)
                            .await
                            .map(|()| Reply::Done)
                    }
                    _ => Err(wrong_worker()),
                }
            };
            post(&answer.await.unwrap_or_else(|error| Reply::Failed(error.into())));
        }
    });
}

pub fn tell(news: &News, files: &[File]) {
    if let Ok(news) = serde_wasm_bindgen::to_value(news) {
        // It fails only for a value that cannot be cloned.
        let _ = scope().post_message(&[&news].into_iter().chain(files.iter().map(AsRef::as_ref)).collect::<Array>());
    }
}

pub fn doing(what: &str, done: usize, all: usize) {
    tell(&News::Doing(what.into(), done, all), &[]);
}

/// `parts` are byte arrays.
fn file_of(name: &str, parts: &Array) -> Result<File, Error> {
    File::new_with_u8_array_sequence(parts, name).map_err(|thrown| {
        Error::Unmade(format!("This browser cannot hold {name} ({}). Choose a smaller model.", describe(thrown)))
    })
}

fn file(name: &str, bytes: &[u8]) -> Result<File, Error> {
    file_of(name, &Array::of1(&Uint8Array::from(bytes)))
}

pub fn too_short() -> Error {
    Error::Unmade("Your text is too short. Give a few pages, or let the model write its own.".into())
}
