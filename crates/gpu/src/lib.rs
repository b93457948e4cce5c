//! The engine's backend on burn.
//!
//! `burn-wgpu` starts the device, its tensors hold the weights, and our own WGSL runs as its custom
//! kernels, since burn's quantized matmul is no faster than its f32 one. They need only WebGPU's
//! default limits, and use subgroups where there are any. The model in burn's own tensor operations
//! is in `crates/train`.

mod backend;
mod backlog;
#[cfg(target_arch = "wasm32")]
mod browser;
mod buffer;
mod cache;
mod connection;
mod decoding;
mod device;
mod formats;
mod kernel;
mod matrix;
mod memory;
mod model;
mod pacing;
mod params;
mod pass;
mod screen;
mod stages;
mod tuner;
mod variants;

pub use backend::Gpu;
pub use device::GpuDevice;
#[doc(hidden)]
pub use variants::Tuning;

/// An `async fn` is compiled where it is awaited, and the worker is optimized for speed. A boxed
/// future is compiled here, for size, which suits whatever only sets things up.
type BoxedFuture<'a, T> =
    std::pin::Pin<Box<dyn Future<Output = Result<T, photofinish_engine::Error>> + 'a>>;
