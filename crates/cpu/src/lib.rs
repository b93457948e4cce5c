//! The engine's backend on one CPU thread: simd128 in the browser, AVX2 or NEON natively.

mod attention;
mod blocked;
mod forward;
mod matrix;
mod pointwise;
mod product;
mod vectors;

pub use forward::{Cpu, CpuDevice};
pub use vectors::instruction_set;
