//! The workers that are loaded or loading, and the turn to use them.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use futures::lock::Mutex;
use photofinish_protocol::{BackendKind, ModelSource};

use crate::worker::Worker;
use crate::{Instance, Interruption, LaneSpec};

/// Its workers end with it, unless someone else holds their instance.
#[derive(Default)]
pub struct Pool {
    /// Held for the whole of a piece of work, so that no other slows it.
    pub(crate) turn: Mutex<()>,
    instances: RefCell<Vec<Rc<Instance>>>,
    /// There is none beside instances.
    pub(crate) maker: RefCell<Option<Rc<Maker>>>,
}

/// A worker that makes a file or a student. It stays after its job, so that it can go on from what
/// it has measured.
pub(crate) struct Maker {
    pub worker: Worker,
    pub source: ModelSource,
}

impl Pool {
    /// The one that the page, or all the widgets in a document, share. It lasts until its last
    /// client goes.
    pub fn shared() -> Rc<Self> {
        thread_local!(static POOL: RefCell<Weak<Pool>> = RefCell::default());
        POOL.with_borrow_mut(|shared| {
            let pool = shared.upgrade().unwrap_or_default();
            *shared = Rc::downgrade(&pool);
            pool
        })
    }

    /// The instance for this lane, which may be new.
    pub(crate) fn instance(
        &self,
        spec: &LaneSpec,
        backend: BackendKind,
    ) -> Result<Rc<Instance>, Interruption> {
        let mut instances = self.instances.borrow_mut();
        if let Some(instance) = instances
            .iter()
            .find(|instance| instance.suits(spec, backend))
        {
            return Ok(instance.clone());
        }
        let instance = Rc::new(Instance::start(spec, backend)?);
        instances.push(instance.clone());
        Ok(instance)
    }

    /// Returns the instances that it has let go.
    pub(crate) fn remove(
        &self,
        mut is_unwanted: impl FnMut(&Rc<Instance>) -> bool,
    ) -> Vec<Rc<Instance>> {
        self.instances
            .borrow_mut()
            .extract_if(.., |instance| is_unwanted(instance))
            .collect()
    }

    pub(crate) fn remove_all(&self) {
        self.instances.take();
    }

    pub(crate) fn terminate(&self) {
        for instance in self.instances.borrow().iter() {
            instance.terminate();
        }
    }

    pub(crate) fn stop(&self) {
        for instance in self.instances.borrow().iter() {
            instance.stop();
        }
        if let Some(maker) = self.maker.take() {
            maker.worker.terminate();
        }
    }
}
