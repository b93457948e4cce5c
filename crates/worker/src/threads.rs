//! Starts the helper threads of a CPU lane. `pool/web.rs` in the CPU crate says why they are sound.

use std::sync::atomic::{AtomicU32, Ordering};

use wasm_bindgen::prelude::*;

/// Kernels keep little on the stack, and call few functions deep.
const STACK_BYTES: usize = 256 << 10;

/// It is cleared before any helper starts, so the script can see a helper that sets the statics up
/// again.
static IS_PRISTINE: AtomicU32 = AtomicU32::new(1);

#[wasm_bindgen(raw_module = "./worker/thread-pool.js")]
extern "C" {
    /// The threads so far, this one included.
    #[wasm_bindgen(js_name = threadCount)]
    fn thread_count() -> usize;

    #[wasm_bindgen(js_name = canStartHelper)]
    fn can_start_helper(memory: &JsValue) -> bool;

    /// Resolves once the helper has started, or has failed to.
    #[wasm_bindgen(js_name = startHelper)]
    async fn start_helper(
        module: &JsValue,
        memory: &JsValue,
        lead: &JsValue,
        stack: usize,
        bytes: usize,
        probe: usize,
    );
}

/// Returns how many of these threads there are. That is one, unless this module's memory can be
/// shared.
pub async fn start(threads: usize) -> usize {
    let module = wasm_bindgen::module();
    let memory = wasm_bindgen::memory();
    let exports = wasm_bindgen::exports();
    let start_one = |_| {
        let stack = vec![0u128; STACK_BYTES / size_of::<u128>()]
            .leak()
            .as_mut_ptr()
            .expose_provenance();
        start_helper(
            &module,
            &memory,
            &exports,
            stack,
            STACK_BYTES,
            IS_PRISTINE.as_ptr().expose_provenance(),
        )
    };
    if can_start_helper(&memory) {
        IS_PRISTINE.store(0, Ordering::SeqCst);
        futures::future::join_all((thread_count()..threads).map(start_one)).await;
    }
    thread_count().min(threads)
}
