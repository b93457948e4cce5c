//! `storedModels` and `removeModel`.

use photofinish_client::scope::to_js;
use photofinish_client::storage::stored;
use photofinish_page::form::read_form;
use photofinish_page::form::surface::Surface;
use photofinish_protocol::{Precision, StoredModel, stored_name};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use web_sys::UrlSearchParams;

use crate::errors::refusal;

#[derive(Serialize)]
struct ListedModel {
    model: String,
    title: String,
    bytes: u64,
    complete: bool,
}

#[wasm_bindgen(js_name = storedModels)]
pub async fn stored_models() -> JsValue {
    let listed = |model: StoredModel| ListedModel {
        bytes: model.bytes(),
        complete: model.is_whole(),
        model: model.name,
        title: model.title,
    };
    to_js(
        &stored::models()
            .await
            .into_iter()
            .flatten()
            .map(listed)
            .collect::<Vec<_>>(),
    )
}

#[wasm_bindgen(js_name = removeModel)]
pub async fn remove_model(parameters: UrlSearchParams) -> Result<bool, JsValue> {
    let form = read_form(&parameters, Surface::Api);
    let is_listed = stored::models()
        .await
        .into_iter()
        .flatten()
        .any(|model| model.name == form.model);
    let name = if is_listed {
        form.model
    } else {
        let hub = form.hub_url().map_err(refusal)?;
        stored_name(
            &form
                .source(form.model.trim(), Precision::Int8, &hub)
                .map_err(refusal)?,
        )
    };
    Ok(stored::remove(&[name]).await)
}
