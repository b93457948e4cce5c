//! What the diffusion lab finds.

use serde::{Deserialize, Serialize};

/// One way to write, over all its answers so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Way {
    pub name: String,
    /// `None` from left to right.
    pub passes: Option<usize>,
    pub answers: usize,
    pub tokens: usize,
    pub ms: f64,
    /// Under the judge.
    pub logprobs: Vec<f64>,
    pub repeats: usize,
    /// The latest.
    pub text: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Diffusion {
    pub judge: String,
    /// The most passes come first, and the lanes that write from left to right last.
    pub ways: Vec<Way>,
    /// The text before the answer in hand, and after it.
    pub around: [String; 2],
    pub places: Vec<Option<String>>,
}
