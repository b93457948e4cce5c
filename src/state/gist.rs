//! A result in a few plain words.

use photofinish_protocol::Loss;
use serde::{Deserialize, Serialize};

use crate::figures;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gist {
    /// The answer to its question, which comes before the figures.
    pub headline: String,
    /// Phrases for the labs' overview.
    pub gain: String,
    pub cost: String,
}

/// Such as "A severe loss of quality (KL 0.67)".
pub fn cost_in_quality(mean_kl: f64) -> String {
    format!(
        "A {} loss of quality (KL {})",
        Loss::of_kl(mean_kl),
        figures::kl(mean_kl)
    )
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}
