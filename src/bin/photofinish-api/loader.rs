//! `load` and `compare`. Each call has a client and a pool of its own, so its worker is nobody
//! else's.

use std::rc::Rc;

use js_sys::Function;
use photofinish_client::device::memory::Shortage;
use photofinish_client::{
    Client, Instance, Interruption, LaneSpec, Lanes, Lineup, Options, Status, Work,
};
use photofinish_protocol::requests::{Compare, PlanComparison};
use photofinish_protocol::{Failure, FailureCode, News, Partner, Precision, Reply, figures};
use serde_wasm_bindgen::from_value;
use wasm_bindgen::prelude::*;
use web_sys::UrlSearchParams;

use crate::errors::{refusal, thrown};
use crate::lane::{Lane, pass_on};
use crate::options::read_lane;

#[wasm_bindgen]
pub struct Loader {
    client: Client,
    spec: LaneSpec,
}

#[wasm_bindgen]
impl Loader {
    #[wasm_bindgen(constructor)]
    pub fn new(parameters: &UrlSearchParams, on_news: Function) -> Result<Self, JsValue> {
        let threads = parameters
            .get("threads")
            .and_then(|count| count.parse().ok());
        let options = Options {
            threads,
            ignores_shortage: true,
            skips_warm_up: true,
        };
        let listener = move |status| {
            news_of(status)
                .into_iter()
                .for_each(|news| pass_on(&on_news, &news))
        };
        Ok(Self {
            client: Client::new(Rc::default(), options, listener),
            spec: read_lane(parameters).map_err(refusal)?,
        })
    }

    pub async fn load(&self) -> Result<Lane, JsValue> {
        self.run(self.spec.clone(), &Loading).await.map(Lane::new)
    }

    /// Resolves to the command's JSON.
    pub async fn compare(
        &self,
        reference: UrlSearchParams,
        plan: JsValue,
    ) -> Result<String, JsValue> {
        let model = read_lane(&reference).map_err(refusal)?.source;
        let partner = Some(Partner::Local {
            model,
            precision: Precision::F32,
        });
        let spec = LaneSpec {
            partner,
            is_comparison: true,
            ..self.spec.clone()
        };
        self.run(spec, &Comparing(from_value(plan)?)).await
    }

    pub fn abort(&self) {
        self.client.abort();
    }
}

impl Loader {
    async fn run<W: Work>(&self, spec: LaneSpec, work: &W) -> Result<W::Output, JsValue> {
        let outcome = self
            .client
            .run(
                &Lineup {
                    lanes: vec![spec],
                    reference: 0,
                },
                work,
            )
            .await;
        self.client.release();
        outcome.map_err(thrown)
    }
}

struct Loading;

impl Work for Loading {
    type Output = Rc<Instance>;

    async fn perform(&self, lanes: &Lanes<'_>) -> Result<Rc<Instance>, Interruption> {
        if let Some(note) = lanes.lineup.lanes[0].note_on_halving(&lanes.outline(0)) {
            lanes.notify(note);
        }
        Ok(lanes.instances[0].clone())
    }
}

struct Comparing(PlanComparison);

impl Work for Comparing {
    type Output = String;

    async fn check(&self, lanes: &Lanes<'_>, lane: usize) -> Result<(), Interruption> {
        lanes.ask(lane, self.0.clone()).await
    }

    async fn perform(&self, lanes: &Lanes<'_>) -> Result<String, Interruption> {
        lanes.ask_quietly(0, Compare).await
    }
}

/// What an app hears of it.
fn news_of(status: Status) -> Option<News> {
    match status {
        Status::Heard { reply, .. } => {
            if let Reply::News(news) = *reply {
                Some(news)
            } else {
                None
            }
        }
        Status::FellBack(failure) => Some(News::Notice(fallback_notice(&failure))),
        Status::Short(Shortage { needed, device }) => Some(News::Notice(format!(
            "This lane needs about {} of memory, estimated from its sizes, and {}.",
            figures::bytes(needed),
            device.clause()
        ))),
        Status::Entered(_) | Status::Chose { .. } => None,
    }
}

fn fallback_notice(Failure { code, message }: &Failure) -> String {
    let place = if *code == FailureCode::Gpu {
        "the CPU"
    } else {
        "one thread"
    };
    format!("{message} The lane runs on {place} instead.")
}
