//! What the experts' lab finds.

use photofinish_protocol::lens::PositionScore;
use serde::{Deserialize, Serialize};

/// The experts of a token, by layer.
pub type Layers = Vec<Vec<u8>>;

#[derive(Serialize, Deserialize)]
pub struct Token {
    pub text: String,
    pub layers: Layers,
}

/// The model with some count of experts.
#[derive(Default, Serialize, Deserialize)]
pub struct Width {
    pub rates: Vec<f64>,
    /// Against the count that it was trained with, which has none.
    pub scores: Vec<PositionScore>,
}

#[derive(Serialize, Deserialize)]
pub struct Dense {
    pub name: String,
    pub bytes: u64,
    pub rates: Vec<f64>,
}

/// Rates are in tokens per second, over all its requests.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub width: usize,
    /// The share of a layer's experts that a step reads.
    pub awake: f64,
    pub rate: Option<f64>,
    pub rivals: Vec<Option<f64>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Experts {
    pub name: String,
    /// In a layer, and for a token.
    pub experts: usize,
    pub trained: usize,
    pub read_bytes: u64,
    pub held_bytes: u64,
    /// The latest answer.
    pub prompt: String,
    pub tokens: Vec<Token>,
    /// From one expert up.
    pub widths: Vec<Width>,
    /// With the count that it was trained with, if that is more.
    pub trained_rates: Vec<f64>,
    pub rivals: Vec<Dense>,
    pub batches: Vec<Batch>,
    /// Another precision of the model, the choices in which its router differed, and all choices.
    pub twins: Vec<(String, usize, usize)>,
}
