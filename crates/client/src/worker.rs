//! The client's end of the conversation with one worker.

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::lock::Mutex;
use js_sys::Array;
use photofinish_protocol::making::Milestone;
use photofinish_protocol::{AnyRequest, BackendKind, Failure, FailureCode, News, Reply, Request};
use wasm_bindgen::prelude::*;
use web_sys::{Event, File, MessageEvent};

use crate::Interruption;

#[wasm_bindgen(raw_module = "./embed/start-worker.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = startWorker)]
    fn start_worker(backend: &str) -> Result<web_sys::Worker, JsValue>;

    #[wasm_bindgen(js_name = whyNotLoaded)]
    fn why_not_loaded() -> String;

    #[wasm_bindgen(js_name = whyNotStored)]
    fn why_not_stored(cause: &str) -> String;
}

/// What comes from a worker.
enum Incoming {
    Reply(Box<Reply>),
    /// Only from a worker that makes models.
    Milestone(Milestone, Vec<File>),
}

impl From<Failure> for Incoming {
    fn from(failure: Failure) -> Self {
        Self::Reply(Box::new(Reply::Failed(failure)))
    }
}

pub struct Worker {
    worker: web_sys::Worker,
    backend: BackendKind,
    sender: UnboundedSender<Incoming>,
    incoming: Mutex<UnboundedReceiver<Incoming>>,
    _on_message: Closure<dyn Fn(MessageEvent)>,
    _on_error: Closure<dyn Fn(Event)>,
}

impl Worker {
    /// For a lane on this backend.
    pub fn start(backend: BackendKind) -> Result<Self, Interruption> {
        Self::over(start_worker(backend.name()), backend)
    }

    pub fn over(
        started: Result<web_sys::Worker, JsValue>,
        backend: BackendKind,
    ) -> Result<Self, Interruption> {
        let worker = started.map_err(|_| not_loaded())?;
        // Nobody listens once the worker is terminated, so a send may fail.
        let (sender, incoming) = unbounded();
        let messages = sender.clone();
        let on_message = Closure::<dyn Fn(MessageEvent)>::new(move |message: MessageEvent| {
            _ = messages
                .unbounded_send(decode(message.data()).unwrap_or_else(|| other_release().into()));
        });
        let errors = sender.clone();
        let on_error = Closure::<dyn Fn(Event)>::new(move |error: Event| {
            // Otherwise the host page would take it for an error of its own.
            error.prevent_default();
            _ = errors.unbounded_send(crash(backend).into());
        });
        worker.set_onmessage(Some(on_message.as_ref().unchecked_ref()));
        worker.set_onerror(Some(on_error.as_ref().unchecked_ref()));
        Ok(Self {
            worker,
            backend,
            sender,
            incoming: Mutex::new(incoming),
            _on_message: on_message,
            _on_error: on_error,
        })
    }

    /// Waits for the worker to start. It is called once.
    pub async fn ready(&self) -> Result<(), Interruption> {
        match self.listen(&drop, &|_, _| ()).await {
            // The CPU's worker is much smaller, and may load where this one did not.
            Err(Interruption::Failed(_)) if self.backend.is_on_gpu() => Err(Interruption::failure(
                FailureCode::Gpu,
                "The GPU's worker did not load.",
            )),
            Err(Interruption::Failed(_)) => Err(not_loaded()),
            other => other.map(drop),
        }
    }

    pub async fn ask<R: Request>(
        &self,
        request: R,
        on_news: &dyn Fn(News),
    ) -> Result<R::Output, Interruption> {
        self.ask_for_milestones(request, on_news, &|_, _| ()).await
    }

    pub async fn ask_for_milestones<R: Request>(
        &self,
        request: R,
        on_news: &dyn Fn(News),
        on_milestone: &dyn Fn(Milestone, Vec<File>),
    ) -> Result<R::Output, Interruption> {
        self.post(&request.into());
        let reply = self.listen(on_news, on_milestone).await?;
        Ok(R::output(reply).ok_or_else(Failure::out_of_order)?)
    }

    /// Ends the request in progress, and keeps the worker.
    pub fn stop(&self) {
        self.post(&AnyRequest::Stop);
    }

    /// Ends the worker, frees its memory, and ends any request with `Interruption::Stopped`.
    pub fn terminate(&self) {
        self.worker.set_onmessage(None);
        self.worker.set_onerror(None);
        self.worker.terminate();
        self.sender.close_channel();
    }

    fn post(&self, request: &AnyRequest) {
        if !serde_wasm_bindgen::to_value(request)
            .is_ok_and(|message| self.worker.post_message(&message).is_ok())
        {
            let failure = Failure::new(FailureCode::Crash, "A lane's worker could not be reached.");
            _ = self.sender.unbounded_send(failure.into());
        }
    }

    /// Returns the next reply that is no news.
    async fn listen(
        &self,
        on_news: &dyn Fn(News),
        on_milestone: &dyn Fn(Milestone, Vec<File>),
    ) -> Result<Reply, Interruption> {
        let mut incoming = self.incoming.lock().await;
        while let Some(next) = incoming.next().await {
            match next {
                Incoming::Milestone(milestone, files) => on_milestone(milestone, files),
                Incoming::Reply(reply) => match *reply {
                    Reply::News(News::NotStored(cause)) => {
                        on_news(News::Notice(why_not_stored(cause.trim_end_matches('.'))))
                    }
                    Reply::News(news) => on_news(news),
                    Reply::Failed(failure) => return Err(failure.into()),
                    Reply::Stopped => break,
                    last => return Ok(last),
                },
            }
        }
        Err(Interruption::Stopped)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.terminate();
    }
}

/// A milestone comes as an array, with its files after it.
fn decode(data: JsValue) -> Option<Incoming> {
    match data.dyn_into::<Array>() {
        Ok(array) => {
            let milestone = serde_wasm_bindgen::from_value(array.shift()).ok()?;
            Some(Incoming::Milestone(
                milestone,
                array.iter().map(JsCast::unchecked_into).collect(),
            ))
        }
        Err(data) => serde_wasm_bindgen::from_value(data)
            .ok()
            .map(Incoming::Reply),
    }
}

fn not_loaded() -> Interruption {
    Interruption::failure(FailureCode::Lane, why_not_loaded())
}

fn other_release() -> Failure {
    Failure::new(
        FailureCode::Lane,
        "A lane's worker is from another release. Reload the page.",
    )
}

fn crash(backend: BackendKind) -> Failure {
    if backend.is_on_gpu() {
        Failure::new(
            FailureCode::Gpu,
            "The GPU's worker crashed, or ran out of memory.",
        )
    } else {
        Failure::new(
            FailureCode::Crash,
            "A lane's worker crashed, or ran out of memory.",
        )
    }
}
