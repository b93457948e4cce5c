//! The quantized models that a site serves beside its code.

use photofinish_protocol::{ModelSource, Precision, RemoteFile, catalog};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "./embed/hosted.js")]
extern "C" {
    #[wasm_bindgen(js_name = hostedFiles)]
    fn hosted_files() -> JsValue;
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Hosted {
    pub model: String,
    pub precision: Precision,
    pub file: RemoteFile,
}

pub fn on_this_site() -> Vec<Hosted> {
    serde_wasm_bindgen::from_value(hosted_files()).unwrap_or_default()
}

/// A precision that has no file of its own is made from the f32 file.
pub fn find(hosted: &[Hosted], model: &str, precision: Precision) -> Option<ModelSource> {
    let in_precision = |wanted| {
        hosted
            .iter()
            .find(|one| one.model.eq_ignore_ascii_case(model) && one.precision == wanted)
    };
    let Hosted { model, file, .. } = in_precision(precision)
        .or_else(|| in_precision(Precision::F32))?
        .clone();
    let (title, licence) = catalog()
        .find(|entry| entry.id == model)
        .map(|entry| (entry.title.clone(), entry.licence.clone()))
        .unzip();
    Some(ModelSource {
        title: title.unwrap_or_else(|| model.clone()),
        id: model,
        licence,
        files: vec![file],
        ..ModelSource::default()
    })
}
