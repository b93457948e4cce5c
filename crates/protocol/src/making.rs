//! What the making of a file or a student reports.

use serde::{Deserialize, Serialize};

use crate::Divergence;

/// The matrices of one kind that are in one format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanRow {
    pub matrix: String,
    pub format: String,
    pub bytes: u64,
    pub layers: Vec<usize>,
}

/// Of a file that was made for a size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub bytes: u64,
    pub plan: Vec<PlanRow>,
    /// The matrices for which error feedback measured better, and all of them.
    pub with_feedback: usize,
    pub matrices: usize,
    /// From f32, on text that no choice was made on.
    pub divergence: Divergence,
}

/// Rising indices of layers as users count them, such as `1-3, 6`.
pub fn layer_spans(layers: &[usize]) -> String {
    let span = |run: &[usize]| match run {
        [first, .., last] => format!("{}-{}", first + 1, last + 1),
        _ => (run[0] + 1).to_string(),
    };
    layers.chunk_by(|one, next| one + 1 == *next).map(span).collect::<Vec<_>>().join(", ")
}
