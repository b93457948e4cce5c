//! The page's end of the conversation with one lane's worker.

use std::cell::RefCell;
use std::rc::Rc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::lock::Mutex;
use js_sys::Array;
use photofinish_protocol::{BackendKind, Failure, Reply};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use web_sys::{MessageEvent, Worker};

use crate::state::race::Question;

#[wasm_bindgen(raw_module = "./embed/start-worker.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = startWorker)]
    fn start_worker(backend: &str) -> Result<Worker, JsValue>;

    #[wasm_bindgen(js_name = whyNotLoaded)]
    fn why_not_loaded() -> String;
}

/// Why a request has no result.
#[derive(Clone, Debug, PartialEq)]
pub enum Interruption {
    Stopped,
    Failed(Failure),
    Asking(Question),
}

impl Interruption {
    pub fn out_of_turn() -> Self {
        Self::Failed(Failure::out_of_turn())
    }

    /// Names the line of a test set, if its prompt is what a lane cannot take.
    pub fn at_line(mut self, line: usize) -> Self {
        if let Self::Failed(Failure::Input(cause)) = &mut self {
            *cause = format!("Line {line} of the test set: {cause}");
        }
        self
    }
}

type OnArray = Rc<RefCell<Option<Box<dyn Fn(Array)>>>>;

pub struct LaneWorker {
    worker: Worker,
    /// Takes the messages that are no replies, which only a worker that makes models posts.
    pub on_array: OnArray,
    backend: BackendKind,
    sender: UnboundedSender<Reply>,
    replies: Mutex<UnboundedReceiver<Reply>>,
    _listener: Closure<dyn Fn(web_sys::Event)>,
}

fn lost(cause: &str) -> Failure {
    Failure::Lane(format!("A lane's worker {cause}. Reload the page, or press Race to load it again."))
}

fn not_loaded() -> Failure {
    Failure::Lane(why_not_loaded())
}

impl LaneWorker {
    pub fn spawn(backend: BackendKind) -> Result<Self, Interruption> {
        Self::over(start_worker(backend.name()), backend)
    }

    pub fn over(started: Result<Worker, JsValue>, backend: BackendKind) -> Result<Self, Interruption> {
        let worker = started.map_err(|_| Interruption::Failed(not_loaded()))?;
        let ((sender, replies), on_array) = (unbounded(), OnArray::default());
        let (forward, other) = (sender.clone(), on_array.clone());
        let listener = Closure::<dyn Fn(web_sys::Event)>::new(move |event: web_sys::Event| {
            let reply = match event.dyn_ref::<MessageEvent>() {
                Some(message) if message.data().is_array() => {
                    return other.borrow().iter().for_each(|take| take(message.data().unchecked_into()));
                }
                Some(message) => {
                    serde_wasm_bindgen::from_value(message.data()).map_err(|_| lost("is from another release"))
                }
                None => {
                    // Otherwise the host page would take it for an error of its own.
                    event.prevent_default();
                    Err(match backend {
                        BackendKind::Gpu | BackendKind::Burn => {
                            Failure::Gpu("The GPU's worker crashed, or ran out of memory.".into())
                        }
                        _ => lost("crashed, or ran out of memory"),
                    })
                }
            };
            // Nobody listens once the worker is terminated.
            let _ = forward.unbounded_send(reply.unwrap_or_else(Reply::Failed));
        });
        worker.set_onmessage(Some(listener.as_ref().unchecked_ref()));
        worker.set_onerror(Some(listener.as_ref().unchecked_ref()));
        Ok(Self { worker, on_array, backend, sender, replies: Mutex::new(replies), _listener: listener })
    }

    pub async fn ready(&self) -> Result<(), Interruption> {
        self.listen(|_| ()).await.map(drop).map_err(|interruption| match interruption {
            // The CPU's worker is much smaller, and may load where this one did not.
            Interruption::Failed(_) if self.backend.is_on_gpu() => {
                Interruption::Failed(Failure::Gpu("The GPU's worker did not load.".into()))
            }
            Interruption::Failed(_) => Interruption::Failed(not_loaded()),
            other => other,
        })
    }

    /// Returns the request's last reply. `on_news` gets the ones before it.
    pub async fn ask(&self, request: &impl Serialize, on_news: impl Fn(Reply)) -> Result<Reply, Interruption> {
        self.post(request);
        self.listen(on_news).await
    }

    pub fn post(&self, request: &impl Serialize) {
        if !serde_wasm_bindgen::to_value(request).is_ok_and(|message| self.worker.post_message(&message).is_ok()) {
            let _ = self.sender.unbounded_send(Reply::Failed(lost("could not be reached")));
        }
    }

    /// Ends the worker, frees its memory, and ends any request with `Interruption::Stopped`.
    pub fn terminate(&self) {
        self.worker.set_onmessage(None);
        self.worker.set_onerror(None);
        self.worker.terminate();
        self.sender.close_channel();
    }

    async fn listen(&self, on_news: impl Fn(Reply)) -> Result<Reply, Interruption> {
        let mut replies = self.replies.lock().await;
        loop {
            match replies.next().await {
                Some(news) if news.is_news() => on_news(news),
                Some(Reply::Failed(failure)) => return Err(Interruption::Failed(failure)),
                Some(Reply::Stopped) | None => return Err(Interruption::Stopped),
                Some(last) => return Ok(last),
            }
        }
    }
}

impl Drop for LaneWorker {
    fn drop(&mut self) {
        self.terminate();
    }
}
