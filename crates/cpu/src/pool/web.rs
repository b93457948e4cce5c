//! A pool of Web Workers that share this module's memory.
//!
//! Stable Rust has no threads on WebAssembly, and its standard library is built for one. So only
//! the lane's own worker runs ordinary Rust. A helper is a bare instance of the module, on which
//! `www/worker/thread-pool.js` calls nothing but `run_piece`. This is why that is sound:
//!
//! - **Ordering.** The script hands out and counts pieces with JavaScript's atomics. They put a
//!   kernel's inputs before its pieces, and its pieces before the return of `run_pieces`.
//! - **Writes.** A piece writes only its own `Piece` and its own stack. The kernels have no statics
//!   that they write.
//! - **The allocator** is not made for threads. While pieces run, `GuardedAllocator` traps on every
//!   call, before it touches anything.
//! - **Panics.** A panic's message and the worker's hook both allocate, so a panic in a piece is
//!   such a trap. Before that, the standard library has changed only its panic count and its hook's
//!   lock. Nothing relies on those afterwards: any trap makes `run_pieces` throw, the allocator
//!   stays shut, and the page ends the worker.
//! - **JavaScript.** Every import of a helper throws.
//! - **Stacks.** WebAssembly has no guard pages. Each helper has its own stack, with a pattern an
//!   eighth of the way down, which the script checks after each piece. So a kernel that goes that
//!   deep fails long before it leaves its stack. No kernel recurses, so its depth is the same for
//!   every input.
//! - **Statics** are set up by the first instance alone. The linker sees to that, and the script
//!   checks it for each helper.
//! - **Thread-local data.** Without the `atomics` feature there is none, and with it this file does
//!   not compile. `build.rs` in `crates/worker` has the linker's flags, and names the toolchains
//!   that they are known to work with.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::wasm32;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use wasm_bindgen::prelude::*;

use super::PieceFn;

#[cfg(target_feature = "atomics")]
compile_error!(
    "Helper threads have no thread-local data. Build without the atomics target feature."
);

#[wasm_bindgen(raw_module = "./worker/thread-pool.js")]
extern "C" {
    /// Returns once `run_piece(piece_fn, index)` has returned for each index, or throws.
    #[wasm_bindgen(js_name = runPieces)]
    fn run_pieces(piece_fn: usize, pieces: usize, threads: usize);

    /// Tells the page, which loads the lane again on one thread.
    #[wasm_bindgen(js_name = reportRefusedMemory)]
    fn report_refused_memory();
}

/// Only the lane's own worker writes it, and never while a piece runs.
static ARE_PIECES_RUNNING: AtomicBool = AtomicBool::new(false);

/// # Safety
/// `piece_fn` is what a call of `run_pieces` was given, and that call has not returned.
#[unsafe(no_mangle)]
unsafe extern "C" fn run_piece(piece_fn: *const PieceFn, index: usize) {
    // SAFETY: `ThreadPool::run` keeps the function alive until `run_pieces` returns.
    unsafe { (*piece_fn)(index) }
}

pub struct ThreadPool {
    threads: usize,
    /// One kernel runs at a time, so a pool is not shared between threads.
    _unshared: std::marker::PhantomData<std::cell::Cell<()>>,
}

impl ThreadPool {
    /// The worker has already started that many, less itself.
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
            _unshared: Default::default(),
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub(super) fn run(&self, pieces: usize, piece_fn: PieceFn) {
        ARE_PIECES_RUNNING.store(true, SeqCst);
        run_pieces(
            (&raw const piece_fn).expose_provenance(),
            pieces,
            self.threads,
        );
        ARE_PIECES_RUNNING.store(false, SeqCst);
    }
}

/// The global allocator of a module whose memory is shared.
pub struct GuardedAllocator;

impl GuardedAllocator {
    fn guard() {
        if ARE_PIECES_RUNNING.load(SeqCst) {
            wasm32::unreachable();
        }
    }

    /// Some browsers let a shared memory grow less far than an ordinary one. Near 4 GB, an ordinary
    /// one would fail too.
    fn allocate(bytes: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        const PAGE_BYTES: u64 = 64 << 10;
        Self::guard();
        let pointer = allocate();
        if pointer.is_null()
            && wasm32::memory_size(0) as u64 * PAGE_BYTES + (bytes as u64) < 4_000_000_000
        {
            report_refused_memory();
        }
        pointer
    }
}

// SAFETY: each method passes its arguments to `System`, whose contract is the same, or else traps.
unsafe impl GlobalAlloc for GuardedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        Self::allocate(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        Self::allocate(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: see above.
        Self::allocate(bytes, || unsafe { System.realloc(pointer, layout, bytes) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        Self::guard();
        // SAFETY: see above.
        unsafe { System.dealloc(pointer, layout) }
    }
}
