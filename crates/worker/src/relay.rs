//! Passes a download's progress on to the lanes, in any tab, that wait for the same file.

use photofinish_protocol::store::cache_name;
use photofinish_protocol::{News, Progress, RemoteFile};
use wasm_bindgen::prelude::*;
use web_sys::{BroadcastChannel, MessageEvent};

use crate::port::tell;

/// A `BroadcastChannel` that closes when it is dropped. There is none where the browser refuses
/// one.
pub struct Channel {
    channel: BroadcastChannel,
    _listener: Closure<dyn Fn(MessageEvent)>,
}

impl Channel {
    pub fn listen(name: &str, hear: impl Fn(JsValue) + 'static) -> Option<Self> {
        let channel = BroadcastChannel::new(name).ok()?;
        let listener =
            Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| hear(event.data()));
        channel.set_onmessage(Some(listener.as_ref().unchecked_ref()));
        Some(Self {
            channel,
            _listener: listener,
        })
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.channel.set_onmessage(None);
        self.channel.close();
    }
}

pub struct Relay(Channel);

impl Relay {
    /// `None` for the visitor's own file.
    pub fn open(file: &RemoteFile) -> Option<Self> {
        if file.is_local() {
            None
        } else {
            Channel::listen(&cache_name(file), drop).map(Self)
        }
    }

    /// Until it is dropped, this lane reports what the one that downloads does.
    pub fn follow(file: &RemoteFile) -> Option<Self> {
        let report = |message| {
            // A tab with another release may have other messages.
            if let Ok(progress) = serde_wasm_bindgen::from_value(message) {
                tell(News::Progress(progress));
            }
        };
        Channel::listen(&cache_name(file), report).map(Self)
    }

    pub fn send(&self, progress: &Progress) {
        _ = serde_wasm_bindgen::to_value(progress)
            .map(|message| self.0.channel.post_message(&message));
    }
}
