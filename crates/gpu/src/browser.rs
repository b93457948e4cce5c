//! What it takes in every browser for a readback to come promptly and with the errors before it,
//! and for memory to be freed.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use burn_wgpu::wgpu::{self, ErrorFilter, ErrorScopeGuard};
use burn_wgpu::{AutoCompiler, CubeTensor};
use cubecl::wgpu::WgpuServer;
use futures::channel::oneshot;
use gloo_timers::callback::Interval;
use photofinish_engine::Error;

use crate::BoxedFuture;

/// Browsers allow no shorter interval.
const NUDGE_MS: u32 = 4;

/// A buffer that is only dropped keeps its memory until JavaScript collects garbage, which the
/// GPU's memory does not bring about.
pub fn destroy_soon(tensor: CubeTensor) {
    // Not at once, since dispatches may be in the middle of being recorded.
    wasm_bindgen_futures::spawn_local(async move {
        // Work that has been submitted keeps its buffers, and other work would be refused.
        let submitted = tensor.client.flush();
        let found = submitted.and_then(|()| {
            tensor
                .client
                .get_resource::<WgpuServer<AutoCompiler>>(tensor.handle)
        });
        if let Ok(found) = found {
            found.resource().buffer.destroy();
        }
    });
}

pub struct Browser {
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// Always open, since Safari 26 has no `onuncapturederror`. The innermost is last.
    scopes: RefCell<Vec<ErrorScopeGuard>>,
    /// Runs while any readback is on its way.
    nudge: RefCell<Weak<Interval>>,
}

impl Browser {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Rc<Self> {
        let browser = Self {
            device,
            queue,
            scopes: RefCell::default(),
            nudge: RefCell::default(),
        };
        browser.open_scopes();
        Rc::new(browser)
    }

    fn open_scopes(&self) {
        let filters = [
            ErrorFilter::Internal,
            ErrorFilter::Validation,
            ErrorFilter::OutOfMemory,
        ];
        self.scopes.replace(
            filters
                .map(|filter| self.device.push_error_scope(filter))
                .into(),
        );
    }

    /// Firefox looks for finished readbacks only every 100 ms, and whenever something is submitted.
    fn nudge(&self) -> Rc<Interval> {
        let running = self.nudge.borrow().upgrade();
        running.unwrap_or_else(|| {
            let queue = self.queue.clone();
            let interval = Rc::new(Interval::new(NUDGE_MS, move || _ = queue.submit([])));
            self.nudge.replace(Rc::downgrade(&interval));
            interval
        })
    }

    /// The readback comes once `on_error` has had all errors so far. It is finished even if nobody
    /// waits for it, or else burn would use its buffer again while that is mapped.
    pub fn watch<T: 'static>(
        &self,
        readback: BoxedFuture<'static, T>,
        on_error: impl Fn(&wgpu::Error) + 'static,
    ) -> BoxedFuture<'static, T> {
        let errors: Vec<_> = self
            .scopes
            .take()
            .into_iter()
            .rev()
            .map(ErrorScopeGuard::pop)
            .collect();
        self.open_scopes();
        let nudge = self.nudge();
        let (sender, receiver) = oneshot::channel();
        wasm_bindgen_futures::spawn_local(async move {
            let words = readback.await;
            drop(nudge);
            for error in errors {
                error.await.iter().for_each(&on_error);
            }
            _ = sender.send(words);
        });
        Box::pin(async {
            receiver
                .await
                .unwrap_or_else(|_| Err(Error::Gpu("a readback was lost".into())))
        })
    }
}

impl Drop for Browser {
    /// Scopes must close from the innermost.
    fn drop(&mut self) {
        self.scopes.get_mut().reverse();
    }
}
