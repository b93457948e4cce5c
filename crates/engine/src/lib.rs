//! Model files, quantization, sampling, generation, strategies and metrics, over any [`Backend`].
//!
//! No browser and no I/O: callers push bytes in, and a backend does the arithmetic.

// A backend is driven from one thread, so their futures need no `Send` bound.
#![allow(async_fn_in_trait)]

mod backend;
mod calls;
mod error;
mod files;
mod generate;
pub mod lens;
pub mod math;
mod model;
mod quant;
mod reference;
pub mod screen;
mod snapshots;
pub mod task;
mod text;
pub mod threads;

pub use backend::{
    Backend, Device, Pause, SequenceInput, TREE_TOKENS, TokenSink, TuningStore, branches,
    decode_on_host,
};
pub use error::Error;
pub use files::checkpoint::Checkpoint;
pub use files::description::Description;
pub use files::download::{Verifier, sha256};
pub use files::source::{Consumer, Files, repairing};
pub use files::update::{StoredCopy, update};
pub use files::{download, gguf, prepared};
pub use generate::kv_prefix::KvPrefix;
pub use generate::lane::{Lane, Listener, Silent};
pub use generate::prefixes::PrefixStore;
pub use generate::sampler;
pub use generate::strategies::{LoadedPartner, Remote};
pub use model::lowering::lower;
pub use model::rotary::Rotations;
pub use model::routes;
pub use model::sizes::{RecurrentSizes, Sizes};
pub use model::spec::{Activation, HeadSpec, MixerSpec, NormKind, NormSpec, Spec};
pub use model::steps::{self, Output};
pub use model::tensor::{MatrixId, Role};
pub use model::weights::{Affine, FieldHead, Head, Layer, Linear, Norm, RecurrentVectors, Weights};
pub use photofinish_protocol::lens::{MatrixKind, Part};
pub use photofinish_protocol::{
    Completion, CompletionRequest, Constraints, KvPrecision, Precision, Prompt, Sampling,
    StopReason, Strategy, TokenId, Tuned, VariantTime,
};
pub use quant::calibration::mixed_passage;
pub use quant::format::Format;
pub use quant::matrix::{Rows, Shape};
pub use quant::plan::{Plan, Recipe};
pub use quant::{blocks, matrix};
#[cfg(feature = "conformance")]
pub use reference::conformance;
pub use reference::{plain, self_check};
pub use snapshots::Snapshots;
pub use text::chat::{Chat, Renderer, Template};
pub use text::constraints::OpenCompiler;
pub use text::tokenizer::{TokenizedMessage, Tokenizer};
