//! A strategy's second model: in this worker beside the lane, or at an endpoint that `www/worker/remote.js` asks.

use photofinish_engine::{Device, Error, Lane, LoadedPartner};
use photofinish_protocol::{CompletionRequest, Endpoint, Partner};
use serde_wasm_bindgen::to_value;
use wasm_bindgen::prelude::*;

use crate::model::Model;
use crate::port::describe;

#[wasm_bindgen(raw_module = "./worker/remote.js")]
extern "C" {
    #[wasm_bindgen(catch)]
    async fn consult(endpoint: JsValue, model: &str, request: JsValue) -> Result<JsValue, JsValue>;
}

pub async fn join<D: Device>(
    partner: &mut Partner<Model>,
    device: &D,
    lane: &mut Lane<D::Backend>,
) -> Result<(), Error> {
    match partner {
        Partner::Local { model, precision } => lane.set_partner(model.load(device, *precision).await?),
        Partner::Remote { model, endpoint } => {
            let (model, endpoint) = (model.clone(), endpoint.clone());
            lane.partner = Some(LoadedPartner::Remote(Box::new(move |request| {
                Box::pin(ask(endpoint.clone(), model.clone(), request))
            })));
        }
    }
    Ok(())
}

/// The script gives no text if the page said Stop.
async fn ask(endpoint: Endpoint, model: String, request: CompletionRequest) -> Result<String, Error> {
    let call = async { consult(to_value(&endpoint)?, &model, to_value(&request)?).await };
    call.await.map_err(|thrown| Error::Remote(describe(thrown)))?.as_string().ok_or(Error::Stopped)
}
