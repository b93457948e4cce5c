//! Results: of one lane, of the lens, and the race report that the `result` event carries.

use serde::{Deserialize, Serialize};

use crate::{BackendKind, Precision, Quantized, StopReason, TokenId, ToolCall, Work};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    pub ttft_ms: f64,
    /// Leaves out the first token, so an answer of one token, or one that comes in one piece, has
    /// no rate.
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

    /// When the last of `tokens` tokens arrived.
    pub fn last_ms(self, tokens: usize) -> f64 {
        self.ttft_ms
            + self
                .decode_tokens_per_s
                .map_or(0.0, |rate| (tokens as f64 - 1.0) * 1000.0 / rate)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScoredChoice {
    pub text: String,
    /// Of all its tokens, as a share of all the choices'.
    pub probability: f64,
}

impl ScoredChoice {
    pub fn all(texts: &[String], probabilities: Vec<f64>) -> Vec<Self> {
        let scored = |(text, probability): (&String, f64)| Self {
            text: text.clone(),
            probability,
        };
        texts.iter().zip(probabilities).map(scored).collect()
    }

    /// The few that are worth showing of a task's many labels, in order.
    pub fn likeliest(choices: &[Self]) -> Vec<Self> {
        let mut sorted = choices.to_vec();
        sorted.sort_by(|one, other| other.probability.total_cmp(&one.probability));
        sorted.truncate(5);
        sorted
    }

    /// KL(reference ‖ lane) in nats, if both have scored the same choices.
    pub fn kl(reference: &[Self], lane: &[Self]) -> Option<f64> {
        let pairs = || reference.iter().zip(lane);
        let are_alike =
            reference.len() == lane.len() && pairs().all(|(one, other)| one.text == other.text);
        let term = |(known, found): (&Self, &Self)| {
            let [known, found] = [known, found].map(|choice| choice.probability.max(1e-30));
            known * (known / found).ln()
        };
        (are_alike && !lane.is_empty()).then(|| pairs().map(term).sum::<f64>().max(0.0))
    }
}

/// A token of an answer. Its figures are the model's own, before any sampling setting or
/// constraint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logprob {
    pub id: TokenId,
    pub text: String,
    /// The token's own, which can be part of a character.
    pub bytes: Vec<u8>,
    pub logprob: f64,
    /// The likeliest tokens in its place, in order.
    pub top: Vec<Alternative>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alternative {
    pub id: TokenId,
    pub text: String,
    /// The token's own, which can be part of a character.
    pub bytes: Vec<u8>,
    pub logprob: f64,
}

/// What one lane wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Completion {
    pub prompt_ids: Vec<TokenId>,
    /// The new tokens, with the end token if one came.
    pub ids: Vec<TokenId>,
    /// Without its reasoning and its calls.
    pub text: String,
    /// All that a lane on the device wrote, cut by the token that completes each character.
    pub pieces: Vec<String>,
    pub stop: StopReason,
    pub timing: Timing,
    /// Whether it shared its passes with other requests, so that its timing is not its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_batched: bool,
    /// `None` for plain decoding.
    pub work: Option<Work>,
    /// In the order of the request's.
    pub choices: Vec<ScoredChoice>,
    /// A task model's probability that its whole answer is right.
    pub confidence: Option<f64>,
    /// The same for each field of its JSON, by name.
    pub fields: Vec<ScoredChoice>,
    /// The tokens that an endpoint says it has read, and those that it has written.
    pub billed_prompt: Option<usize>,
    pub billed_answer: Option<usize>,
    pub logprobs: Option<Vec<Logprob>>,
    /// What the model thought before it answered. Its tokens are among `ids`.
    pub reasoning: String,
    #[serde(default)]
    pub tool_calls: Vec<ToolCall>,
    /// The rule that it breaks, if its stop is `Invalid`.
    pub fault: Option<String>,
}

impl Completion {
    /// An answer that has ended by itself counts as that only if `fault_in` finds nothing wrong
    /// with its text.
    pub fn validate<E>(
        &mut self,
        fault_in: impl FnOnce(&str) -> Result<Option<String>, E>,
    ) -> Result<(), E> {
        if self.stop == StopReason::End
            && self.tool_calls.is_empty()
            && let Some(fault) = fault_in(&self.text)?
        {
            self.stop = StopReason::Invalid;
            self.fault = Some(fault);
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LaneReport {
    pub model: String,
    /// `None` for a remote lane, which tells neither this nor its ids.
    pub precision: Option<Precision>,
    /// As a link has it. `None` for plain decoding.
    pub strategy: Option<String>,
    pub backend: BackendKind,
    pub weight_bytes: Option<u64>,
    /// As `Loaded` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen: Option<ScreenReport>,
    /// Of its solo runs, on the CPU.
    pub threads: Option<usize>,
    pub tokens: usize,
    pub ids: Vec<TokenId>,
    pub text: String,
    pub stop: StopReason,
    pub ttft_ms: f64,
    pub decode_tokens_per_s: Option<f64>,
    /// In its place, for an encoder with a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages_per_s: Option<f64>,
    pub work: Option<Work>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<ScoredChoice>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// `None` for the reference.
    pub lens: Option<LensReport>,
}

/// What screening its vocabulary gave a lane, and what that cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScreenReport {
    /// Of memory, beside the weights.
    pub bytes: u64,
    pub unscreened_tokens_per_s: Option<f64>,
    /// The lens's steps, and those at which it changed the pick.
    pub steps: usize,
    pub changed_steps: usize,
}

/// A lane against the reference. It has no KL and no agreement with another tokenizer, or with
/// `same_weights`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LensReport {
    pub tokens: usize,
    pub mean_kl: Option<f64>,
    pub top1_agreement: Option<f64>,
    /// The index in `ids` of the first token on which the lanes differ.
    pub first_divergence: Option<usize>,
    /// Whether it and the reference run the same quantized file's values, on the same backend.
    pub same_weights: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RaceReport {
    pub version: u32,
    pub prompt: String,
    pub lanes: Vec<LaneReport>,
    /// That of the first lane beside the reference.
    pub lens: LensReport,
    /// False if the tab was hidden meanwhile.
    pub fairly_timed: bool,
    pub quantized_reference: Option<Quantized>,
}

impl RaceReport {
    pub const VERSION: u32 = 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decode_speed_leaves_out_the_first_token() {
        assert_eq!(
            Timing::of(11, 500.0, 600.0).decode_tokens_per_s,
            Some(100.0)
        );
        assert_eq!(Timing::of(1, 500.0, 500.0).decode_tokens_per_s, None);
    }
}
