//! A remote lane, which answers the page as any lane does, and the way to an endpoint that a
//! partner takes too.

use js_sys::Uint8Array;
use photofinish_protocol::requests::{Check, Generate, Load, Open};
use photofinish_protocol::{
    AnyRequest, Completion, CompletionRequest, Failure, FailureCode, Loaded, Outline, Partner,
    Reply, Request,
};
use photofinish_remote::{Caller, Client, Error, Fault, Transport};
use wasm_bindgen::prelude::*;

use crate::network::Body;
use crate::port::{Port, describe, post, tell};
use crate::schemas;

/// It ends its request when it is dropped.
#[derive(Default)]
pub struct Http(Body);

fn fault(thrown: JsValue) -> Fault {
    let name = thrown
        .dyn_ref::<js_sys::Error>()
        .map(|error| String::from(error.name()));
    match name.as_deref() {
        Some("Silence") => Fault::Silence,
        Some("AbortError") => Fault::Stopped,
        _ => Fault::Broken(describe(thrown)),
    }
}

impl Transport for Http {
    async fn post(&mut self, url: &str, key: &str, body: String) -> Result<u16, Fault> {
        Ok(self
            .0
            .0
            .post(url, key, &body)
            .await
            .map_err(fault)?
            .as_f64()
            .unwrap_or_default() as u16)
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self
            .0
            .0
            .read()
            .await
            .map_err(fault)?
            .dyn_ref()
            .map(Uint8Array::to_vec))
    }
}

/// Not every endpoint keeps to a schema.
async fn generate(client: &Client, request: &CompletionRequest) -> Result<Completion, Error> {
    let mut answer = client
        .complete(&mut Http::default(), request, &tell)
        .await?;
    if let Some(schema) = &request.constraints.schema {
        schemas::load()
            .await
            .map_err(|error| Error::Failed(error.to_string()))?;
        answer
            .validate(|text| schemas::fault_in(schema, text))
            .map_err(Error::Failed)?;
    }
    Ok(answer)
}

async fn answer(request: AnyRequest, client: &mut Option<Client>) -> Result<Reply, Error> {
    match (request, &client) {
        (
            AnyRequest::Open(Open {
                precision, partner, ..
            }),
            _,
        ) => {
            if let Some(Partner::Remote { model, endpoint }) = partner.as_deref() {
                *client = Some(Client::new(model, endpoint, Caller::Page));
            }
            Ok(Open::reply(Outline::empty(precision)))
        }
        (AnyRequest::Load(_), Some(_)) => Ok(Load::reply(Loaded::default())),
        (AnyRequest::Check(_), Some(client)) => client.check().map(Check::reply),
        (AnyRequest::Generate(Generate(request)), Some(client)) => {
            generate(client, &request).await.map(Generate::reply)
        }
        _ => Ok(Reply::Failed(Failure::out_of_order())),
    }
}

/// Answers requests until the page ends the worker.
pub fn serve_remote() {
    wasm_bindgen_futures::spawn_local(async {
        let mut port = Port::open(|cause| {
            Failure::new(
                FailureCode::Crash,
                format!("A remote lane crashed ({cause})."),
            )
        });
        let mut client = None;
        while let Some(request) = port.next().await {
            post(
                &answer(request, &mut client)
                    .await
                    .unwrap_or_else(|error| match error {
                        Error::Stopped => Reply::Stopped,
                        Error::Failed(message) => {
                            Reply::Failed(Failure::new(FailureCode::Input, message))
                        }
                    }),
            );
        }
    });
}
