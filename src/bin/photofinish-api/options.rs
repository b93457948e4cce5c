//! Reads the options of a call, which `www/embed/options.js` hands over as a link's parameters.

use photofinish_client::LaneSpec;
use photofinish_client::scope::to_js;
use photofinish_page::form::lanes::LaneForm;
use photofinish_page::form::read_form;
use photofinish_page::form::start::Start;
use photofinish_page::form::surface::Surface;
use photofinish_protocol::{CompletionRequest, ModelSource, Precision};
use wasm_bindgen::prelude::*;
use web_sys::UrlSearchParams;

use crate::errors::refusal;

pub fn read_lane(parameters: &UrlSearchParams) -> Result<LaneSpec, String> {
    let given = |name| parameters.get(name).unwrap_or_default();
    let name = given("precision");
    let unknown = || format!("Precision must be {}, not “{name}”.", Precision::choices());
    let mut lane = LaneForm::new("", Precision::from_name(&name).ok_or_else(unknown)?, "");
    lane.strategy = given("strategy");
    lane.set_key(given("key"));
    let mut form = read_form(parameters, Surface::Api);
    form.token = (form.hub.clone(), given("token"));
    if form.model.starts_with("file:") {
        form.opened.push(ModelSource::at(&form.model, &form.model));
    }
    let mut spec = form.spec(&lane, &form.hub_url()?)?;
    spec.shortcuts.stores_prompts = given("store-prompts") != "false";
    Ok(spec)
}

#[wasm_bindgen(js_name = planRequest)]
pub fn plan_request(parameters: &UrlSearchParams) -> Result<JsValue, JsValue> {
    let Start {
        prompt,
        max_tokens,
        sampling,
        constraints,
        ..
    } = read_form(parameters, Surface::Api)
        .start()
        .map_err(refusal)?;
    Ok(to_js(&CompletionRequest {
        constraints,
        ..CompletionRequest::plain(prompt, max_tokens, sampling)
    }))
}
