//! Shares out the rounding of weights, and the calibration before it, where the standard library
//! has threads.

use std::sync::atomic::{AtomicUsize, Ordering};

static THREADS: AtomicUsize = AtomicUsize::new(1);

/// For all later loading in this process. No result depends on it.
pub fn set_loading_threads(threads: usize) {
    THREADS.store(threads.max(1), Ordering::Relaxed);
}

/// Gives `work` runs of whole rows, each with the index of its first.
pub fn each_run<T: Send>(items: &mut [T], row: usize, work: &(dyn Fn(usize, &mut [T]) + Sync)) {
    let threads = THREADS.load(Ordering::Relaxed);
    if cfg!(target_arch = "wasm32") || threads == 1 || items.len() <= row {
        return work(0, items);
    }
    let rows = (items.len() / row).div_ceil(threads);
    let (own, others) = items.split_at_mut(rows * row);
    std::thread::scope(|scope| {
        for (index, run) in (1..).zip(others.chunks_mut(rows * row)) {
            scope.spawn(move || work(index * rows, run));
        }
        work(0, own);
    });
}
