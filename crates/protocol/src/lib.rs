//! What the page, the workers and the command say to each other. Plain data, no tensors.

pub mod bench;
mod catalog;
mod constraints;
mod disk;
mod failure;
mod fetch;
pub mod figures;
pub mod hub;
mod lane;
pub mod lens;
mod loss;
pub mod making;
mod news;
mod outline;
mod partner;
mod precision;
mod prompt;
mod quantized;
mod report;
pub mod requests;
mod settings;
mod shortcuts;
mod source;
pub mod store;
mod stored_models;
mod strategy;
mod summary;
mod tools;
mod tuning;
mod work;

pub use catalog::{
    CatalogEntry, Pin, catalog, catalog_ids, default_encoder, default_model, default_teacher,
};
pub use constraints::{Constraints, Grammar, MAY_END_LINE, SchemaCompiler};
pub use failure::{Failure, FailureCode};
pub use fetch::{FetchError, asked_wait};
pub use lane::{BackendKind, MAX_THREADS, StopReason, TokenId, usual_threads};
pub use loss::Loss;
pub use news::{News, Origin, Progress, Spoken, StreamedToken};
pub use outline::{Loaded, Outline, Sameness, Side, TaskOutline};
pub use partner::{Endpoint, Partner};
pub use precision::Precision;
pub use prompt::{Message, Prompt, Role, as_text, read_messages};
pub use quantized::Quantized;
pub use report::{
    Alternative, Completion, LaneReport, LensReport, Logprob, RaceReport, ScoredChoice,
    ScreenReport, Timing,
};
pub use requests::{AnyRequest, Reply, Request};
pub use settings::{InvalidSetting, Sampling, decimal};
pub use shortcuts::{KvPrecision, Shortcuts};
pub use source::{
    DEFAULT_HUB, ModelFile, ModelSource, RemoteFile, ShardIndex, UnknownModel, gguf_parts, is_gguf,
};
pub use stored_models::{StoredFile, StoredModel, stored_name};
pub use strategy::{Picker, Strategy};
pub use summary::{Divergence, Estimate};
pub use tools::{Tool, ToolCall, ToolChoice, Tools};
pub use tuning::{Tuned, VariantTime};
pub use work::{CompletionRequest, Note, Queue, Routing, Served, SetRow, Work};
