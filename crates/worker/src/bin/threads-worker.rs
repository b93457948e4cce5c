//! The worker of a CPU lane on a cross-origin isolated page. `build.rs` links it with a memory that
//! threads can share.

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: photofinish_cpu::GuardedAllocator = photofinish_cpu::GuardedAllocator;

fn main() {
    photofinish_worker::serve_on_cpu();
}
