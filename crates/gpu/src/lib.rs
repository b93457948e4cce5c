//! The engine's backend on burn.
//!
//! burn's runtime, CubeCL, owns the device, the buffers and the queue. The kernels are our own WGSL, since burn's
//! quantized matmul is no faster than its f32 one. They need only WebGPU's default limits, and use subgroups where
//! there are any. burn's tensor operations are only in `crates/train`.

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
mod stages;
mod tuner;
mod variants;
mod wgsl_server;

pub use backend::Gpu;
pub use device::GpuDevice;
#[doc(hidden)]
pub use variants::Tuning;

/// An `async fn` is compiled where it is awaited, and the worker is optimized for speed. A boxed future is compiled
/// here, for size, which suits whatever only sets things up.
type BoxedFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = Result<T, photofinish_engine::Error>> + 'a>>;
