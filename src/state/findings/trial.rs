//! What a lab finds that tries several ways to answer a test set.

use photofinish_protocol::Strategy;
use serde::{Deserialize, Serialize};

use super::answer::LabAnswer;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Graded {
    pub answer: LabAnswer,
    pub is_right: bool,
}

/// The prompt in hand, with what is being written for it.
#[derive(Default, Serialize, Deserialize)]
pub struct Scene {
    pub prompt: String,
    pub expected: String,
    /// Parallel texts, and then the notes that end the round.
    pub rounds: Vec<(Vec<String>, Option<String>)>,
    /// Its pieces, and whether a strong lane wrote each.
    pub answer: Vec<(String, bool)>,
    /// Whether the strong lane writes next, and whether that holds for just one token.
    pub is_handing_over: bool,
    pub is_per_token: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Trial {
    /// Each way's name and strategy.
    pub ways: Vec<(String, Strategy)>,
    /// For each prompt, each way's answer.
    pub rows: Vec<Vec<Graded>>,
    pub scene: Scene,
}
