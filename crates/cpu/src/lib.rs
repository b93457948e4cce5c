//! The engine's backend on the CPU: simd128 in the browser, AVX2 or NEON natively.

mod backend;
mod cache;
mod formats;
mod forward;
mod kernels;
mod matrix;
mod pool;
mod simd;

pub use backend::{Cpu, CpuDevice};
pub use matrix::Matrix;
#[cfg(target_arch = "wasm32")]
pub use pool::GuardedAllocator;
pub use simd::instruction_set;
