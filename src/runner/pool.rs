//! What all the widgets in a document share: the loaded lanes, and the turn to use them.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use futures::lock::Mutex;

use super::instances::Instance;
use super::maker::Maker;

#[derive(Default)]
pub struct Pool {
    /// Held for the whole of a job, so that no other slows it.
    pub turn: Mutex<()>,
    /// The workers that are loaded, or loading. A job keeps only those that it needs.
    pub instances: RefCell<Vec<Rc<Instance>>>,
    /// There is none beside instances.
    pub maker: RefCell<Option<Rc<Maker>>>,
}

impl Pool {
    /// It lasts until its last runner goes, and its workers end with it.
    pub fn shared() -> Rc<Self> {
        thread_local!(static POOL: RefCell<Weak<Pool>> = RefCell::default());
        POOL.with_borrow_mut(|shared| {
            let pool = shared.upgrade().unwrap_or_default();
            *shared = Rc::downgrade(&pool);
            pool
        })
    }
}
