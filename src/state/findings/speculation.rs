//! What the speculation lab finds.

use super::answer::LabAnswer;

#[derive(Default)]
pub struct Speculation {
    pub name: &'static str,
    /// For each prompt, the drafted answer and the plain one.
    pub pairs: Vec<[LabAnswer; 2]>,
    pub prompt: String,
    /// Texts, each with its class: a pass's kept tokens, then those thrown away, then the lane's
    /// own.
    pub tape: Vec<(String, &'static str)>,
    /// How many of the next tokens were drafted, and what was thrown away after them.
    pub checked: (usize, Vec<String>),
}
