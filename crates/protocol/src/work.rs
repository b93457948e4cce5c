//! What a lane is asked to write, and what a strategy does on the way.

use serde::{Deserialize, Serialize};

use crate::{Constraints, Prompt, Sampling, Strategy, TokenId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CompletionRequest {
    pub prompt: Prompt,
    pub max_tokens: usize,
    pub sampling: Sampling,
    #[serde(default)]
    pub strategy: Strategy,
    #[serde(default)]
    pub constraints: Constraints,
    /// Asks for each token's log-probability, with those of this many likeliest tokens.
    #[serde(default)]
    pub logprobs: Option<usize>,
}

impl CompletionRequest {
    pub const MAX_ALTERNATIVES: usize = 20;

    pub fn needs_schemas(&self) -> bool {
        self.constraints.schema.is_some() || self.prompt.tools().is_some()
    }

    /// What a partner that reads the prompt has to be able to take.
    pub fn for_partner(&self) -> Self {
        Self::plain(self.prompt.clone(), self.max_tokens, self.sampling)
    }

    pub fn plain(prompt: Prompt, max_tokens: usize, sampling: Sampling) -> Self {
        Self {
            prompt,
            max_tokens,
            sampling,
            strategy: Strategy::Plain,
            constraints: Constraints::default(),
            logprobs: None,
        }
    }
}

/// What went into an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    /// All that any model wrote, seen or not.
    pub total_tokens: usize,
    /// The longest chain of tokens that had to wait for one another.
    pub sequential_tokens: usize,
    pub drafted: usize,
    pub accepted: usize,
    /// The answer's tokens that the strong lane wrote.
    pub handed_over: usize,
    /// The mean probability of the routing lane's top token.
    pub confidence: Option<f64>,
    /// Those of best-of, the last round's drafts, or a routing lane's own answer.
    pub samples: Vec<String>,
    /// The workspace or the plan.
    pub notes: Option<String>,
}

impl Work {
    /// What the strategy did for an answer of this many tokens.
    pub fn sentence(&self, strategy: &Strategy, tokens: usize) -> String {
        let Self {
            total_tokens,
            sequential_tokens,
            drafted,
            accepted,
            handed_over,
            ..
        } = self;
        match strategy {
            Strategy::Draft | Strategy::Lookup => {
                format!("It kept {accepted} of {drafted} drafted tokens.")
            }
            Strategy::Route { .. } => {
                format!("The strong lane wrote {handed_over} of its {tokens} tokens.")
            }
            Strategy::Experts(count) => {
                format!("Each of its {tokens} tokens went through {count} of each layer’s experts.")
            }
            Strategy::Passes { .. } => {
                format!(
                    "It filled {total_tokens} places, and went through the model \
                     {sequential_tokens}×."
                )
            }
            _ => format!(
                "Its {tokens} tokens took {total_tokens} in all, {sequential_tokens} of them one \
                 after another."
            ),
        }
    }
}

/// A step of a strategy, as it happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Note {
    /// Of the tokens that come next, this many were drafted. The rest of the draft was thrown away.
    Checked {
        accepted: usize,
        rejected: Vec<String>,
    },
    /// These requests of a queue got a token.
    Stepped { at_ms: f64, requests: Vec<usize> },
    /// Parallel texts, as far as they have come.
    Sampled(Vec<String>),
    /// The workspace or the plan.
    Wrote(String),
    /// The tokens that come next are the strong lane's.
    HandedOver,
    /// A masked model's answer after a pass. A place that is still masked has no text.
    Unmasked(Vec<Option<String>>),
}

/// Which experts the tokens of a sequence go through.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Routing {
    /// In each sparse layer.
    pub experts: usize,
    /// By token, then by sparse layer, the best first.
    pub chosen: Vec<Vec<Vec<u8>>>,
}

/// Requests that all wait from the start, and are served `width` at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    /// Their strategies are not used.
    pub requests: Vec<CompletionRequest>,
    pub width: usize,
    /// Whether a request takes a free place at once. Otherwise it waits until the whole batch has
    /// ended.
    pub is_continuous: bool,
}

/// One request of a queue. Its times count from the start of the queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    pub ids: Vec<TokenId>,
    pub first_ms: f64,
    pub last_ms: f64,
}

/// A row of a test set, as a lane gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetRow {
    /// In the set's file.
    pub line: usize,
    pub request: CompletionRequest,
    /// Whether these parts of the request are the row's own, and not the same for all rows.
    pub has_own_messages: bool,
    pub has_own_choices: bool,
}
