//! A pool of the system's threads.
//!
//! A token is over a hundred kernels of some tens of microseconds each, which is about what it
//! takes to wake a thread. So helpers watch for the next kernel for a while before they sleep.
//! `www/worker/thread-pool.js` is the same in a browser.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::PieceFn;

/// Longer than the sampling between two tokens.
const WATCH: Duration = Duration::from_millis(1);

#[derive(Default)]
struct WorkQueue {
    /// Points at a `PieceFn`.
    piece_fn: AtomicPtr<()>,
    free: AtomicUsize,
    unfinished: AtomicUsize,
    has_failed: AtomicBool,
    is_closed: AtomicBool,
}

impl WorkQueue {
    fn work(&self) {
        while let Ok(free) = self
            .free
            .try_update(SeqCst, SeqCst, |free| free.checked_sub(1))
        {
            // SAFETY: `run` sets the function before it frees any piece, and keeps it alive while
            // one is unfinished.
            let piece_fn = unsafe { *self.piece_fn.load(SeqCst).cast::<PieceFn>() };
            if catch_unwind(AssertUnwindSafe(|| piece_fn(free - 1))).is_err() {
                self.has_failed.store(true, SeqCst);
            }
            self.unfinished.fetch_sub(1, SeqCst);
        }
    }

    fn help(&self) {
        while !self.is_closed.load(SeqCst) {
            let since = Instant::now();
            while !watch(|| self.free.load(SeqCst) > 0) && since.elapsed() < WATCH {}
            if self.free.load(SeqCst) == 0 {
                thread::park()
            } else {
                self.work()
            }
        }
    }
}

/// Looks for a few microseconds, then lets any other thread have the core.
fn watch(has_happened: impl Fn() -> bool) -> bool {
    for _ in 0..200 {
        if has_happened() {
            return true;
        }
        std::hint::spin_loop();
    }
    thread::yield_now();
    false
}

pub struct ThreadPool {
    queue: Arc<WorkQueue>,
    helpers: Vec<JoinHandle<()>>,
    /// One kernel runs at a time, so a pool is not shared between threads.
    _unshared: std::marker::PhantomData<std::cell::Cell<()>>,
}

impl ThreadPool {
    /// It has fewer threads if the system refuses some.
    pub fn new(threads: usize) -> Self {
        let queue = Arc::new(WorkQueue::default());
        let spawn = |_| {
            let queue = queue.clone();
            thread::Builder::new().spawn(move || queue.help()).ok()
        };
        Self {
            helpers: (1..threads).map_while(spawn).collect(),
            queue,
            _unshared: Default::default(),
        }
    }

    pub fn threads(&self) -> usize {
        self.helpers.len() + 1
    }

    pub(super) fn run(&self, pieces: usize, piece_fn: PieceFn) {
        let queue = &self.queue;
        queue
            .piece_fn
            .store((&raw const piece_fn).cast_mut().cast(), SeqCst);
        queue.unfinished.store(pieces, SeqCst);
        queue.free.store(pieces, SeqCst);
        for helper in &self.helpers {
            helper.thread().unpark();
        }
        queue.work();
        while !watch(|| queue.unfinished.load(SeqCst) == 0) {}
        assert!(
            !queue.has_failed.swap(false, SeqCst),
            "a piece of a kernel failed"
        );
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.queue.is_closed.store(true, SeqCst);
        for helper in self.helpers.drain(..) {
            helper.thread().unpark();
            // A helper catches the panics of its pieces.
            let _ = helper.join();
        }
    }
}
