//! A remote lane, which answers the page as any lane does, and the way to an endpoint that a partner takes too.

use js_sys::Uint8Array;
use photofinish_protocol::{Completion, CompletionRequest, Failure, Loaded, Outline, Partner, Reply, Request};
use photofinish_remote::{Caller, Client, Error, Fault, Transport};
use wasm_bindgen::prelude::*;

use crate::network::Body;
use crate::port::{Port, describe, post};
use crate::schemas;

/// It ends its request when it is dropped.
#[derive(Default)]
pub struct Http(Body);

fn fault(thrown: JsValue) -> Fault {
    let name = thrown.dyn_ref::<js_sys::Error>().map(|error| String::from(error.name()));
    match name.as_deref() {
        Some("Silence") => Fault::Silence,
        Some("AbortError") => Fault::Stopped,
        _ => Fault::Broken(describe(thrown)),
    }
}

impl Transport for Http {
    async fn post(&mut self, url: &str, key: &str, body: String) -> Result<u16, Fault> {
        Ok(self.0.0.post(url, key, &body).await.map_err(fault)?.as_f64().unwrap_or_default() as u16)
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.0.0.read().await.map_err(fault)?.dyn_ref().map(Uint8Array::to_vec))
    }
}

/// Not every endpoint keeps to a schema.
async fn generate(client: &Client, request: &CompletionRequest) -> Result<Completion, Error> {
    let mut answer = client.complete(&mut Http::default(), request, &|news| post(&news)).await?;
    if let Some(schema) = &request.constraints.schema {
        schemas::load().await.map_err(|error| Error::Failed(error.to_string()))?;
        answer.validate(|text| schemas::fault_in(schema, text)).map_err(Error::Failed)?;
    }
    Ok(answer)
}

/// Answers requests until the page ends the worker.
pub fn serve_remote() {
    wasm_bindgen_futures::spawn_local(async {
        let mut port = Port::open(|cause| {
            Failure::Lane(format!("A remote lane crashed ({cause}). Press Race to start it again."))
        });
        let mut client = None;
        while let Some(request) = port.next().await {
            let reply = match (request, &client) {
                (Request::Open { precision, partner, .. }, _) => {
                    if let Some(Partner::Remote { model, endpoint }) = partner.as_deref() {
                        client = Some(Client::new(model, endpoint, Caller::Page));
                    }
                    let (peak_bytes, vocabulary, context, quantized, keeps_weights, stored_mix, published_half) =
                        Default::default();
                    Ok(Reply::Opened(Outline {
                        precision,
                        peak_bytes,
                        vocabulary,
                        context,
                        quantized,
                        keeps_weights,
                        stored_mix,
                        published_half,
                    }))
                }
                (_, None) => Ok(Reply::Failed(Failure::out_of_turn())),
                (Request::Load, _) => Ok(Reply::Loaded(Loaded::default())),
                (Request::Check(request), Some(client)) => client.check(&request).map(|()| Reply::Done),
                (Request::Generate(request), Some(client)) => generate(client, &request).await.map(Reply::Generated),
                _ => Ok(Reply::Done),
            };
            post(&reply.unwrap_or_else(|error| match error {
                Error::Stopped => Reply::Stopped,
                Error::Failed(message) => Reply::Failed(Failure::Input(message)),
            }));
        }
    });
}
