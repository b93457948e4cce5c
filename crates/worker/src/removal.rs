//! Hears when any tab removes a model, so that its download ends.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use photofinish_protocol::store::REMOVALS;
use photofinish_protocol::{ModelSource, stored_name};

use crate::relay::Channel;

#[derive(Default)]
struct State {
    is_removed: bool,
    waiting: Option<Waker>,
}

pub struct Removal {
    state: Rc<RefCell<State>>,
    _channel: Option<Channel>,
}

impl Removal {
    pub fn watch(source: &ModelSource) -> Self {
        let state = Rc::<RefCell<State>>::default();
        let shared = state.clone();
        let name = stored_name(source);
        let channel = Channel::listen(REMOVALS, move |removed| {
            if removed.as_string().as_ref() == Some(&name) {
                let earlier = shared.replace(State {
                    is_removed: true,
                    waiting: None,
                });
                earlier.waiting.into_iter().for_each(Waker::wake);
            }
        });
        Self {
            state,
            _channel: channel,
        }
    }

    /// Ends once the model has been removed.
    pub async fn heard(&self) {
        poll_fn(|context| {
            let mut state = self.state.borrow_mut();
            state.waiting = Some(context.waker().clone());
            if state.is_removed {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    pub fn forget(&self) {
        self.state.take();
    }
}
