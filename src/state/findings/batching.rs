//! What the batching lab finds.

pub const REQUESTS: usize = 32;

#[derive(Clone, Copy)]
pub struct Mode {
    pub width: usize,
    pub is_continuous: bool,
}

/// Rates are in tokens per second.
pub struct Row {
    pub mode: Mode,
    pub each: Option<f64>,
    pub total: Option<f64>,
    pub wait_ms: f64,
}

#[derive(Default)]
pub struct Batching {
    pub name: &'static str,
    /// The first is one at a time.
    pub rows: Vec<Row>,
    pub mode: Option<Mode>,
    /// When each request of that mode got its first token, and its latest.
    pub spans: [Option<(f64, f64)>; REQUESTS],
}
