//! The messages between the page and a lane's worker.
//!
//! A worker serves one request at a time. It answers with any number of `Progress`, `Notice` or
//! `Tokens` replies, then exactly one other reply.

use serde::{Deserialize, Serialize};

use crate::{Completion, ModelSource, PositionScore, Precision, Sampling, Timing, TokenId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "body", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    Load {
        source: Box<ModelSource>,
        precision: Precision,
    },
    Generate {
        prompt: String,
        max_tokens: usize,
        sampling: Sampling,
    },
    /// A solo run of `tokens` tokens. It writes past the end token, so that every lane does equal work.
    Time {
        prompt: String,
        tokens: usize,
        sampling: Sampling,
    },
    /// The logits after each of `ids[from..to]`. Stretches of one sequence that come in order are not run twice.
    Predict {
        ids: Vec<TokenId>,
        from: usize,
        to: usize,
    },
    /// Like `Predict`, then compares the rows with another lane's.
    Score {
        ids: Vec<TokenId>,
        from: usize,
        to: usize,
        #[serde(with = "serde_bytes")]
        reference: Vec<u8>,
    },
    /// Ends the request in progress, if there is one, with `Stopped`. It has no reply of its own.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "body", rename_all = "camelCase")]
pub enum Reply {
    /// Sent once, unasked, when the worker can take requests.
    Ready,
    Progress(Progress),
    /// Something that the visitor should know, though the work goes on.
    Notice(String),
    Tokens(Vec<StreamedToken>),
    Loaded(Loaded),
    Generated(Completion),
    Timed(Timing),
    /// Rows of f32 logits, as bytes.
    Predicted(#[serde(with = "serde_bytes")] Vec<u8>),
    Scored(Vec<PositionScore>),
    Stopped,
    Failed(Failure),
}

/// Where a file's bytes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Network,
    Cache,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub enum Progress {
    Reading {
        file: String,
        origin: Origin,
        bytes: u64,
        total: Option<u64>,
    },
    /// The weights are in. The lane calibrates and warms up.
    Preparing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loaded {
    /// The bytes that the backend allocated for the weights.
    pub weight_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamedToken {
    pub id: TokenId,
    /// The whole characters that this token completes, which can be none.
    pub text: String,
    /// Since the request began.
    pub at_ms: f64,
}

/// A failed request: a message for the visitor, sorted by what the page does next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", content = "message", rename_all = "camelCase")]
pub enum Failure {
    /// The prompt or a setting is at fault. The lane is still good.
    #[error("{0}")]
    Input(String),
    /// The GPU is at fault. The CPU can take over.
    #[error("{0}")]
    Gpu(String),
    /// The lane is lost and must be loaded again.
    #[error("{0}")]
    Lane(String),
}
