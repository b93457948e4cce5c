//! Reads the options of the JavaScript API as the page reads its form. `www/embed/options.js` hands them over.
//!
//! It is a module of its own, so that an app ships no page. It also runs in a worker and in Node.js.

use photofinish_protocol::{
    BackendKind, CompletionRequest, ModelSource, Partner, Precision, StoredModel, Strategy, stored_name,
};
use serde::Serialize;
use serde_wasm_bindgen::from_value;
use wasm_bindgen::prelude::*;
use web_sys::UrlSearchParams;

use photofinish_page::browser::backend_trial::{BackendTrial, Paces};
use photofinish_page::browser::scope::{read_form, to_js};
use photofinish_page::browser::{inventory, processor, stored};
use photofinish_page::state::form::WAY_OUT;
use photofinish_page::state::lane::Processor;
use photofinish_page::state::lineup::{LaneForm, LaneSpec};
use photofinish_page::state::start::Start;

#[derive(Serialize)]
struct LaneSetup {
    source: ModelSource,
    precision: Precision,
    backend: BackendKind,
    threads: usize,
    /// Whether it may take fewer, since they were not asked for.
    fits: bool,
    /// If measuring decides the backend, and has not yet.
    trial: Option<BackendTrial>,
    strategy: Strategy,
    partner: Option<Partner<ModelSource>>,
}

fn refusal(message: String) -> JsValue {
    js_sys::TypeError::new(message.trim_end_matches(WAY_OUT)).into()
}

#[wasm_bindgen(js_name = planLane)]
pub async fn plan_lane(parameters: UrlSearchParams) -> Result<JsValue, JsValue> {
    let (mut form, name) = (read_form(&parameters), parameters.get("precision").unwrap_or_default());
    let unknown = || refusal(format!("Precision must be {}, not “{name}”.", Precision::choices()));
    let precision = Precision::from_name(&name).ok_or_else(unknown)?;
    let hub = inventory::hub_url(&form.hub).map_err(refusal)?;
    form.token = (form.hub.clone(), parameters.get("token").unwrap_or_default());
    let mut lane = LaneForm::new("", precision, "");
    lane.strategy = parameters.get("strategy").unwrap_or_default();
    lane.set_key(parameters.get("key").unwrap_or_default());
    if form.model.starts_with("file:") {
        form.opened.push(ModelSource::at(&form.model, &form.model));
    }
    let spec = form.spec(&lane, &hub).map_err(refusal)?;
    let threads = parameters.get("threads").and_then(|count| count.parse().ok()).or(processor::threads()).unwrap_or(1);
    let Processor { backend, trial, .. } = processor::choose(std::slice::from_ref(&spec), threads).await.remove(0);
    let trial = trial.filter(|trial| trial.recall().is_none());
    let LaneSpec { source, strategy, partner, .. } = spec;
    Ok(to_js(&LaneSetup {
        source,
        precision,
        backend,
        threads,
        fits: !parameters.has("threads"),
        trial,
        strategy,
        partner,
    }))
}

/// The backend that has won a setup's trial, if any has. Paces settle it.
#[wasm_bindgen(js_name = trialWinner)]
pub fn trial_winner(trial: JsValue, paces: JsValue) -> Result<JsValue, JsValue> {
    let trial: BackendTrial = from_value(trial)?;
    from_value::<Option<Paces>>(paces)?.into_iter().for_each(|paces| trial.remember(paces));
    Ok(to_js(&trial.recall().map(Paces::winner)))
}

#[wasm_bindgen(js_name = planRequest)]
pub fn plan_request(parameters: &UrlSearchParams) -> Result<JsValue, JsValue> {
    let Start { prompt, max_tokens, sampling, constraints, .. } = read_form(parameters).start().map_err(refusal)?;
    Ok(to_js(&CompletionRequest { constraints, ..CompletionRequest::plain(prompt, max_tokens, sampling) }))
}

#[wasm_bindgen(js_name = removeUnfinished)]
pub async fn remove_unfinished(source: JsValue, may_resume: bool) {
    if let Ok(source) = from_value(source) {
        inventory::remove_unfinished(&source, may_resume).await;
    }
}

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
    to_js(&stored::models().await.into_iter().flatten().map(listed).collect::<Vec<_>>())
}

#[wasm_bindgen(js_name = removeModel)]
pub async fn remove_model(parameters: UrlSearchParams) -> Result<bool, JsValue> {
    let form = read_form(&parameters);
    let is_listed = stored::models().await.into_iter().flatten().any(|model| model.name == form.model);
    let name = if is_listed {
        form.model
    } else {
        let hub = inventory::hub_url(&form.hub).map_err(refusal)?;
        stored_name(&form.source(form.model.trim(), Precision::Int8, &hub).map_err(refusal)?)
    };
    Ok(stored::remove(&[name]).await)
}

fn main() {}
