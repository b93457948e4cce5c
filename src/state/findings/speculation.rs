//! What the speculation lab finds.

use photofinish_protocol::Served;
use serde::{Deserialize, Serialize};

use super::answer::LabAnswer;

#[derive(Default, Serialize, Deserialize)]
pub struct Speculation {
    pub name: String,
    /// For each prompt, the drafted answer and the plain one.
    pub pairs: Vec<[LabAnswer; 2]>,
    /// What the draft wrote alone.
    pub drafts: Vec<Served>,
    pub prompt: String,
    /// Texts, each with its class: a pass's kept tokens, then those thrown away, then the lane's
    /// own.
    pub tape: Vec<(String, String)>,
    /// How many of the next tokens were drafted, and what was thrown away after them.
    pub checked: (usize, Vec<String>),
}
