//! Reads the options of the JavaScript API as the page reads its form. `www/api.js` does the rest.

use photofinish_protocol::{BackendKind, ModelSource, Order, Partner, Precision, Strategy};
use serde::Serialize;
use serde_wasm_bindgen::from_value;
use wasm_bindgen::prelude::*;
use web_sys::UrlSearchParams;

use crate::contest::{Contest, Paces};
use crate::form::WAY_OUT;
use crate::lane::Processor;
use crate::lineup::{LaneForm, LaneWish};
use crate::mount::{read_form, to_js};
use crate::start::Start;
use crate::{inventory, processor};

#[derive(Serialize)]
struct Plan {
    source: ModelSource,
    precision: Precision,
    backend: BackendKind,
    threads: usize,
    /// If measuring decides the backend, and has not yet.
    contest: Option<Contest>,
    strategy: Strategy,
    partner: Option<Partner<ModelSource>>,
}

fn refusal(message: String) -> JsValue {
    js_sys::TypeError::new(message.trim_end_matches(WAY_OUT)).into()
}

#[wasm_bindgen(js_name = planLane)]
pub async fn plan_lane(parameters: UrlSearchParams) -> Result<JsValue, JsValue> {
    let (form, name) = (read_form(&parameters), parameters.get("precision").unwrap_or_default());
    let unknown = || refusal(format!("Precision must be f32, int8, int4 or mxfp4, not “{name}”."));
    let precision = Precision::from_name(&name).ok_or_else(unknown)?;
    let hub = inventory::hub_url(&form.hub).map_err(refusal)?;
    let mut lane = LaneForm::new("", precision, "");
    [lane.strategy, lane.endpoint.key] = ["strategy", "key"].map(|name| parameters.get(name).unwrap_or_default());
    let wish = form.wish(&lane, &hub).map_err(refusal)?;
    let threads = parameters.get("threads").and_then(|count| count.parse().ok()).or(processor::threads()).unwrap_or(1);
    let Processor { backend, contest, .. } = processor::choose(std::slice::from_ref(&wish), threads).await.remove(0);
    let contest = contest.filter(|contest| contest.recall().is_none());
    let LaneWish { source, strategy, partner, .. } = wish;
    Ok(to_js(&Plan { source, precision, backend, threads, contest, strategy, partner }))
}

/// The backend that has won a plan's contest, if any has. Paces settle it.
#[wasm_bindgen(js_name = contestWinner)]
pub fn contest_winner(contest: JsValue, paces: JsValue) -> Result<JsValue, JsValue> {
    let contest: Contest = from_value(contest)?;
    from_value::<Option<Paces>>(paces)?.into_iter().for_each(|paces| contest.remember(paces));
    Ok(to_js(&contest.recall().map(Paces::winner)))
}

#[wasm_bindgen(js_name = planOrder)]
pub fn plan_order(parameters: &UrlSearchParams) -> Result<JsValue, JsValue> {
    let Start { prompt, max_tokens, sampling, .. } = read_form(parameters).start().map_err(refusal)?;
    Ok(to_js(&Order::plain(prompt, max_tokens, sampling)))
}

#[wasm_bindgen(js_name = removeUnfinished)]
pub async fn remove_unfinished(source: JsValue, may_resume: bool) {
    if let Ok(source) = from_value(source) {
        inventory::remove_unfinished(&source, may_resume).await;
    }
}
