//! Model files, quantization, sampling, generation, strategies and metrics, over any [`Backend`].
//!
//! No browser, no threads and no I/O: callers push bytes in, and a backend does the arithmetic.

// A backend is driven from one thread, so their futures need no `Send` bound.
#![allow(async_fn_in_trait)]

mod answer;
mod backend;
pub mod blocks;
mod calibration;
mod chat;
#[cfg(feature = "conformance")]
pub mod conformance;
mod decoder;
mod description;
pub mod download;
mod encoding;
mod error;
mod family;
mod files;
mod generation;
pub mod gguf;
mod layout;
pub mod lens;
mod loader;
pub mod math;
pub mod matrix;
pub mod plain;
pub mod prepared;
mod reading;
mod safetensors;
pub mod sampler;
pub mod self_check;
mod strategies;
mod tensors;
mod tokenizer;
mod vetting;
mod weights;

pub use backend::{Backend, Device, Output, Pause, Rows, Shape, Step, TokenSink, TuningStore};
pub use chat::{Renderer, Template};
pub use decoder::Decoder;
pub use description::{Description, Recipe};
pub use download::{Verifier, sha256};
pub use error::Error;
pub use files::{Consumer, Files, repairing};
pub use generation::{Lane, Listener, Silent};
pub use photofinish_protocol::lens::{MatrixKind, Part};
pub use photofinish_protocol::{
    Completion, Order, Precision, Prompt, Sampling, StopReason, Strategy, TokenId, Tuned, VariantTime,
};
pub use reading::Reading;
pub use strategies::{Helper, Remote};
pub use tokenizer::Tokenizer;
pub use weights::{Layer, Linear, Norm, Weights};
