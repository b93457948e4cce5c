//! Results: of one lane, of the lens, and the race report that the `result` event carries.

use serde::{Deserialize, Serialize};

use crate::{BackendKind, Precision, StopReason, TokenId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    pub ttft_ms: f64,
    /// Leaves out the first token, so an answer of one token has no rate.
    pub decode_tokens_per_s: Option<f64>,
}

impl Timing {
    /// The timing of `tokens` tokens, given when the first and the last one arrived.
    pub fn of(tokens: usize, first_ms: f64, last_ms: f64) -> Self {
        Self {
            ttft_ms: first_ms,
            decode_tokens_per_s: (tokens > 1 && last_ms > first_ms)
                .then(|| (tokens - 1) as f64 * 1000.0 / (last_ms - first_ms)),
        }
    }
}

/// What one lane wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Completion {
    pub prompt_ids: Vec<TokenId>,
    /// The new tokens, with the end token if one came.
    pub ids: Vec<TokenId>,
    pub text: String,
    pub stop: StopReason,
    pub timing: Timing,
}

/// How a lane's prediction at one position differs from the reference's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PositionScore {
    /// KL(reference ‖ lane) in nats.
    pub kl: f64,
    pub same_top: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LaneReport {
    pub model: String,
    pub precision: Precision,
    pub backend: BackendKind,
    pub ids: Vec<TokenId>,
    pub text: String,
    pub stop: StopReason,
    pub ttft_ms: f64,
    pub decode_tokens_per_s: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LensReport {
    pub tokens: usize,
    pub mean_kl: f64,
    pub top1_agreement: f64,
    /// The index in `ids` of the first token on which the lanes differ.
    pub first_divergence: Option<usize>,
}

impl LensReport {
    pub fn of(scores: &[PositionScore], first_divergence: Option<usize>) -> Self {
        let count = scores.len().max(1) as f64;
        Self {
            tokens: scores.len(),
            mean_kl: scores.iter().map(|score| score.kl).sum::<f64>() / count,
            top1_agreement: scores.iter().filter(|score| score.same_top).count() as f64 / count,
            first_divergence,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RaceReport {
    pub version: u32,
    pub prompt: String,
    pub lanes: Vec<LaneReport>,
    pub lens: LensReport,
}

impl RaceReport {
    pub const VERSION: u32 = 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decode_speed_leaves_out_the_first_token() {
        assert_eq!(Timing::of(11, 500.0, 600.0).decode_tokens_per_s, Some(100.0));
        assert_eq!(Timing::of(1, 500.0, 500.0).decode_tokens_per_s, None);
    }

    #[test]
    fn the_lens_averages_its_positions() {
        let score = |kl, same_top| PositionScore { kl, same_top };
        let scores = [score(0.5, true), score(0.25, false), score(0.0, true), score(0.25, true)];
        let lens = LensReport::of(&scores, None);
        assert_eq!((lens.tokens, lens.mean_kl, lens.top1_agreement), (4, 0.25, 0.75));
    }
}
