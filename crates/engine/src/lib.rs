//! Model files, quantization, sampling, generation and metrics, over any [`Backend`].
//!
//! No browser, no threads and no I/O: callers push bytes in, and a backend does the arithmetic.

// Backends run on one thread, so their futures need no `Send` bound.
#![allow(async_fn_in_trait)]

mod backend;
mod calibration;
#[cfg(feature = "conformance")]
pub mod conformance;
mod decoder;
mod error;
mod family;
mod files;
mod generation;
pub mod int8;
pub mod lens;
mod loader;
pub mod math;
pub mod plain;
mod safetensors;
pub mod sampler;
pub mod self_check;
mod tokenizer;
mod verifier;
mod weights;

pub use backend::{Backend, Device, Output, Rows, Shape, Step, TokenSink};
pub use decoder::Decoder;
pub use error::Error;
pub use files::{Consumer, Description, Files};
pub use generation::{Lane, Listener, Silent};
pub use photofinish_protocol::{Completion, Precision, Sampling, StopReason, TokenId};
pub use tokenizer::Tokenizer;
pub use verifier::{Verifier, sha256};
pub use weights::{Layer, Linear, Norm, Weights};
