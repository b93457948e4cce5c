//! The speeds that an estimate starts from.

use photofinish_protocol::{BackendKind, Precision};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq)]
pub struct TimedLane {
    pub model: String,
    pub precision: Precision,
    pub backend: BackendKind,
    pub ttft_ms: f64,
    /// In tokens per second.
    pub rate: f64,
    /// Of the weights that a token reads.
    pub bytes: f64,
    /// In bytes per second. A race does not measure it.
    pub bandwidth: Option<f64>,
    /// Its share of top tokens that were the best lane's, in the last race.
    pub agreement: Option<f64>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Timed {
    pub lanes: Vec<TimedLane>,
    /// When the lab measured them. `None` if they are a race's.
    pub measured_ms: Option<f64>,
    /// A model that the experts' lab has run, and the share of its weights that a token read
    /// there.
    pub active_share: Option<(String, f64)>,
    /// Of the lanes of the latest test set with tools.
    pub right_calls: Vec<RightCalls>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RightCalls {
    pub model: String,
    pub precision: Precision,
    pub right: usize,
    pub rows: usize,
}
