//! Lends the loaded lanes to a lab in `www/labs/`. The lab is a generator of requests, so Stop simply ends it where it is.

use js_sys::{Reflect, TypeError};
use photofinish_protocol::{CompletionRequest, Failure, Reply};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::LaneSet;
use crate::mount::to_js;
use crate::runner::lane_worker::Interruption;
use crate::state::race::{Event, Phase};
use crate::state::start::Start;

#[wasm_bindgen]
extern "C" {
    /// `Script` in `photofinish-page.d.ts`.
    #[derive(Clone)]
    pub type Script;

    #[wasm_bindgen(method, catch)]
    fn begin(this: &Script, lanes: JsValue) -> Result<(), JsValue>;

    /// Takes the last request's reply, and gives the next step, if there is one.
    #[wasm_bindgen(method, catch)]
    fn next(this: &Script, reply: JsValue) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method)]
    fn hear(this: &Script, news: JsValue);
}

#[derive(Serialize)]
struct LabLane<'a> {
    model: &'a str,
    precision: &'a str,
    /// The form's prompt and settings, with the lane's strategy.
    request: CompletionRequest,
}

/// A request that goes to the worker as the lab wrote it.
#[derive(Serialize)]
struct Verbatim(#[serde(with = "serde_wasm_bindgen::preserve")] JsValue);

fn exported(reply: &Reply) -> JsValue {
    match reply {
        Reply::Tokens(tokens) => to_js(tokens),
        Reply::Noted(note) => to_js(note),
        Reply::Generated(answer) | Reply::Timed(answer) => to_js(answer),
        Reply::Served(requests) => to_js(requests),
        Reply::Probed(limit) => to_js(limit),
        _ => JsValue::UNDEFINED,
    }
}

impl LaneSet<'_> {
    pub async fn experiment(&self, start: &Start, script: &Script) -> Result<(), Interruption> {
        let refused = |thrown: JsValue| {
            Interruption::Failed(Failure::Input(thrown.unchecked_into::<TypeError>().message().into()))
        };
        let describe = |lane: usize| {
            let (model, precision) = (&self.instances[lane].spec.source.title, self.outline(lane)?.precision.name());
            Ok(LabLane { model, precision, request: self.request(lane, start) })
        };
        self.emit(Event::Entered(Phase::Experimenting));
        script.begin(to_js(&self.lanes().map(describe).collect::<Result<Vec<_>, Interruption>>()?)).map_err(refused)?;
        let mut reply = JsValue::UNDEFINED;
        loop {
            let step = script.next(reply).map_err(refused)?;
            let field = |name: &str| Reflect::get(&step, &name.into()).unwrap_or_default();
            let [lane, done, all] =
                ["lane", "done", "all"].map(|name| field(name).as_f64().map(|count| count as usize));
            if let Some((done, all)) = done.zip(all) {
                self.emit(Event::Advanced(done, all));
            }
            let Some(instance) = lane.and_then(|lane| self.instances.get(lane)) else { return Ok(()) };
            let hear =
                |news| Some(exported(&news)).filter(JsValue::is_truthy).into_iter().for_each(|news| script.hear(news));
            reply = exported(&instance.ask(&Verbatim(field("request")), || self.runner.go_on(), hear).await?);
        }
    }
}
