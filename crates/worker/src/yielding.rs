//! Lets the page's Stop message in while the worker computes.

use std::cell::Cell;

use js_sys::Promise;
use photofinish_engine::Error;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use web_sys::MessageChannel;
use web_time::{Duration, Instant};

/// How long the worker computes before it lets messages in.
const INTERVAL: Duration = Duration::from_millis(30);

pub struct Yield {
    pub is_stopped: Cell<bool>,
    pub last: Cell<Instant>,
    /// A message to oneself is the quickest way through the event loop. A timer takes 4 ms.
    channel: Option<MessageChannel>,
}

impl Default for Yield {
    fn default() -> Self {
        Self {
            is_stopped: Cell::new(false),
            last: Cell::new(Instant::now()),
            channel: MessageChannel::new().ok(),
        }
    }
}

impl Yield {
    /// Lets messages in now and then, and fails if the page said Stop.
    pub async fn take(&self) -> Result<(), Error> {
        if let Some(channel) = self
            .channel
            .as_ref()
            .filter(|_| self.last.get().elapsed() > INTERVAL)
        {
            let arrival =
                Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
            if channel.port2().post_message(&JsValue::NULL).is_ok() {
                let _ = JsFuture::from(arrival).await;
            }
            self.last.set(Instant::now());
        }
        if self.is_stopped.get() {
            Err(Error::Stopped)
        } else {
            Ok(())
        }
    }
}
