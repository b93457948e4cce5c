//! The engine's backend on the CPU: SIMD in the browser, AVX2 or NEON natively, and their dot
//! products where there are any.

mod backend;
mod cache;
mod formats;
mod forward;
mod kernels;
mod matrix;
mod pool;
mod simd;
mod tuning;

pub use backend::{Cpu, CpuDevice};
pub use matrix::Matrix;
#[cfg(target_arch = "wasm32")]
pub use pool::GuardedAllocator;
pub use simd::instruction_set;
