//! What a lab finds that tries several ways to answer a test set.

use photofinish_protocol::Strategy;

use super::answer::LabAnswer;

#[derive(Clone, Default)]
pub struct Graded {
    pub answer: LabAnswer,
    pub is_right: bool,
}

/// The prompt in hand, with what is being written for it.
#[derive(Default)]
pub struct Scene {
    pub prompt: String,
    pub expected: String,
    /// Parallel texts, and then the notes that end the round.
    pub rounds: Vec<(Vec<String>, Option<String>)>,
    pub text: String,
}

#[derive(Default)]
pub struct Trial {
    /// Each way's name and strategy.
    pub ways: Vec<(String, Strategy)>,
    /// For each prompt, each way's answer.
    pub rows: Vec<Vec<Graded>>,
    pub scene: Scene,
}
