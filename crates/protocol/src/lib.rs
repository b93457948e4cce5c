//! What the page, the workers and the command say to each other. Plain data, no tensors.

pub mod bench;
mod catalog;
mod constraints;
mod fetch;
pub mod hub;
mod lane;
pub mod lens;
mod message;
mod partner;
mod precision;
mod prompt;
mod quantized;
mod report;
mod settings;
mod source;
pub mod store;
mod strategy;
mod summary;
mod tuning;
mod work;

pub use catalog::{Entry, Pin, catalog, catalog_ids, default_model, default_teacher};
pub use constraints::{Constraints, Grammar, SchemaCompiler};
pub use fetch::{FetchError, asked_wait};
pub use lane::{BackendKind, MAX_THREADS, StopReason, TokenId, usual_threads};
pub use message::{Failure, Loaded, Origin, Outline, Progress, Reply, Request, StreamedToken};
pub use partner::{Endpoint, Partner};
pub use precision::Precision;
pub use prompt::{Message, Prompt, Role, read_messages};
pub use quantized::Quantized;
pub use report::{Alternative, Completion, LaneReport, LensReport, Logprob, RaceReport, ScoredChoice, Timing};
pub use settings::{InvalidSetting, Sampling, decimal};
pub use source::{DEFAULT_HUB, ModelFile, ModelSource, RemoteFile, ShardIndex, UnknownModel, gguf_parts, is_gguf};
pub use strategy::{Picker, Strategy};
pub use summary::{Divergence, Estimate};
pub use tuning::{Tuned, VariantTime};
pub use work::{CompletionRequest, Note, Queue, Served, Work};
