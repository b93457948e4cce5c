//! What the lens reads, and what it finds at each position.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::TokenId;

/// Tokens that a lane reads in one context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub ids: Vec<TokenId>,
    /// The text of each of the last ids, which are the ones that get predicted.
    pub texts: Vec<String>,
}

impl Window {
    /// The index of the first id that gets predicted.
    pub fn first_scored(&self) -> usize {
        self.ids.len() - self.texts.len()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub id: TokenId,
    /// The whole characters that it would complete, which can be none.
    pub text: String,
    pub probability: f32,
    /// Whether an answer ends with it.
    pub is_end: bool,
}

/// How a lane's prediction at one position differs from the reference's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PositionScore {
    /// KL(reference ‖ lane) in nats.
    pub kl: f64,
    pub same_top: bool,
}

/// One lane's prediction of one token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    /// ln of the probability that it gave the token.
    pub logprob: f64,
    /// Its likeliest tokens, and any other that a lane wrote here, in order.
    pub top: Vec<Candidate>,
    /// `None` for the reference, and for a lane with another tokenizer.
    pub score: Option<PositionScore>,
    /// Whether its pick here is another than that from the whole vocabulary, if it screens.
    pub is_changed_by_screen: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MatrixKind {
    /// The token table and the vocabulary projection.
    Vocabulary,
    /// The square matrix of a masked model's head.
    HeadTransform,
    Qkv,
    AttentionOut,
    ConvolutionIn,
    ConvolutionOut,
    RecurrenceIn,
    RecurrenceOut,
    Gate,
    Up,
    Down,
}

/// Some of a model's matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Kind(MatrixKind),
    Layer(usize),
}

impl Part {
    /// Whether it includes the matrix of this kind in this layer.
    pub fn has(self, layer: usize, kind: MatrixKind) -> bool {
        self == Self::Kind(kind) || self == Self::Layer(layer)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Layer(index) => return write!(out, "Layer {}", index + 1),
            Self::Kind(MatrixKind::Vocabulary) => "Token table",
            Self::Kind(MatrixKind::Qkv) => "Attention in",
            Self::Kind(MatrixKind::AttentionOut) => "Attention out",
            Self::Kind(MatrixKind::ConvolutionIn) => "Convolution in",
            Self::Kind(MatrixKind::ConvolutionOut) => "Convolution out",
            Self::Kind(MatrixKind::RecurrenceIn) => "Recurrence in",
            Self::Kind(MatrixKind::RecurrenceOut) => "Recurrence out",
            Self::Kind(MatrixKind::HeadTransform) => "Head",
            Self::Kind(MatrixKind::Gate) => "Feed-forward gate",
            Self::Kind(MatrixKind::Up) => "Feed-forward up",
            Self::Kind(MatrixKind::Down) => "Feed-forward down",
        })
    }
}

/// The mean KL with only this part quantized.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Blame {
    pub part: Part,
    pub mean_kl: f64,
    /// How many parts there are to measure.
    pub parts: usize,
}
