//! What the batching lab finds.

use serde::{Deserialize, Serialize};

pub const REQUESTS: usize = 32;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mode {
    pub width: usize,
    pub is_continuous: bool,
}

/// Rates are in tokens per second.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub mode: Mode,
    pub each: Option<f64>,
    pub total: Option<f64>,
    pub wait_ms: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Batching {
    pub name: String,
    /// The first is one at a time.
    pub rows: Vec<Row>,
    pub mode: Option<Mode>,
    /// When each request of that mode got its first token, and its latest.
    pub spans: [Option<(f64, f64)>; REQUESTS],
}
