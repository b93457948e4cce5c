//! Passes a download's progress on to the lanes, in any tab, that wait for the same file.

use photofinish_protocol::store::cache_name;
use photofinish_protocol::{Progress, RemoteFile, Reply};
use wasm_bindgen::prelude::*;
use web_sys::{BroadcastChannel, MessageEvent};

use crate::port::post;

pub struct Relay {
    channel: BroadcastChannel,
    _listener: Option<Closure<dyn Fn(MessageEvent)>>,
}

impl Relay {
    /// `None` for the visitor's own file, and where the browser refuses a channel.
    pub fn open(file: &RemoteFile) -> Option<Self> {
        Some(Self {
            channel: BroadcastChannel::new(&cache_name(Some(file).filter(|file| !file.is_local())?)).ok()?,
            _listener: None,
        })
    }

    /// Until it is dropped, this lane reports what the one that downloads does.
    pub fn follow(file: &RemoteFile) -> Option<Self> {
        let mut relay = Self::open(file)?;
        let listener = Closure::<dyn Fn(MessageEvent)>::new(|event: MessageEvent| {
            // A tab with another release may have other messages.
            if let Ok(progress) = serde_wasm_bindgen::from_value(event.data()) {
                post(&Reply::Progress(progress));
            }
        });
        relay.channel.set_onmessage(Some(listener.as_ref().unchecked_ref()));
        relay._listener = Some(listener);
        Some(relay)
    }

    pub fn send(&self, progress: &Progress) {
        _ = serde_wasm_bindgen::to_value(progress).map(|message| self.channel.post_message(&message));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.channel.set_onmessage(None);
        self.channel.close();
    }
}
