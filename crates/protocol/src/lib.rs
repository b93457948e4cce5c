//! What the page, the workers and the command say to each other. Plain data, no arithmetic.

mod catalog;
mod lane;
mod message;
mod report;
mod settings;
pub mod store;

pub use catalog::{
    DEFAULT_HUB, DEFAULT_MODEL, FetchError, ModelFile, ModelSource, Pin, RemoteFile, UnknownModel, retry_wait,
};
pub use lane::{BackendKind, Precision, StopReason, TokenId};
pub use message::{Failure, Loaded, Origin, Progress, Reply, Request, StreamedToken};
pub use report::{Completion, LaneReport, LensReport, PositionScore, RaceReport, Timing};
pub use settings::{InvalidSetting, Sampling};
