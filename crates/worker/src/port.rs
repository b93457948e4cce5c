//! The worker's end of the conversation with its client.

use std::rc::Rc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use photofinish_protocol::{
    AnyRequest, Failure, FailureCode, News, Origin, Progress, RemoteFile, Reply,
};
use wasm_bindgen::prelude::*;
use web_sys::{DedicatedWorkerGlobalScope, MessageEvent};
use web_time::Instant;

use crate::yielding::Yield;

pub fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

pub fn post(reply: &Reply) {
    if let Ok(message) = serde_wasm_bindgen::to_value(reply) {
        // It fails only for a value that cannot be cloned, and a reply is plain data.
        let _ = scope().post_message(&message);
    }
}

pub fn tell(news: News) {
    post(&Reply::News(news));
}

pub fn notify(notice: String) {
    tell(News::Notice(notice));
}

pub fn report(file: &RemoteFile, origin: Origin, bytes: u64, total: Option<u64>) {
    tell(News::Progress(Progress::Reading {
        file: file.name.clone(),
        origin,
        bytes,
        total,
    }));
}

/// The text of a JavaScript exception.
pub fn describe(thrown: JsValue) -> String {
    let message = thrown
        .dyn_ref::<js_sys::Error>()
        .map(|error| error.message().into());
    message
        .or_else(|| thrown.as_string())
        .unwrap_or_else(|| "no reason given".to_owned())
}

pub struct Port {
    requests: UnboundedReceiver<AnyRequest>,
    pub yielder: Rc<Yield>,
}

impl Port {
    /// `on_crash` is the kind of failure that a panic is.
    pub fn open(on_crash: fn(&str) -> Failure) -> Self {
        // In a piece of a kernel, the allocator traps before this hook can do anything.
        std::panic::set_hook(Box::new(move |panic| {
            post(&Reply::Failed(on_crash(
                panic.payload_as_str().unwrap_or("an internal error"),
            )));
        }));
        let (sender, requests) = unbounded();
        let yielder = Rc::<Yield>::default();
        let shared = yielder.clone();
        let on_message = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| {
            match serde_wasm_bindgen::from_value(event.data()) {
                Ok(AnyRequest::Stop) => shared.is_stopped.set(true),
                Ok(request) => {
                    shared.is_stopped.set(false);
                    // The receiver lives as long as the worker.
                    let _ = sender.unbounded_send(request);
                }
                Err(cause) => post(&Reply::Failed(Failure::new(
                    FailureCode::Lane,
                    format!(
                        "The page and its worker are from different releases ({cause}). Reload \
                         the page."
                    ),
                ))),
            }
        });
        scope().set_onmessage(Some(on_message.into_js_value().unchecked_ref()));
        post(&Reply::Ready);
        Self { requests, yielder }
    }

    pub async fn next(&mut self) -> Option<AnyRequest> {
        let request = self.requests.next().await;
        self.yielder.last.set(Instant::now());
        request
    }
}
