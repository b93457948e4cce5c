//! The words that describe a lane.

use serde::{Deserialize, Serialize};

/// An entry of a model's vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TokenId(pub u32);

impl TokenId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The processor that a lane runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendKind {
    Cpu,
    Gpu,
    /// The GPU too, with the model in burn's own tensor operations in place of our kernels.
    Burn,
    /// An OpenAI-compatible endpoint.
    Remote,
}

impl BackendKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Burn => "burn",
            Self::Remote => "remote",
        }
    }

    pub fn is_on_gpu(self) -> bool {
        matches!(self, Self::Gpu | Self::Burn)
    }
}

pub const MAX_THREADS: usize = 64;

/// A CPU lane's threads unless it is told otherwise. Decoding waits on memory long before it runs
/// out of cores.
pub fn usual_threads(cores: usize) -> usize {
    cores.clamp(1, 8)
}

/// Why a lane stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StopReason {
    /// The model chose its end token, or one of the choices.
    #[default]
    End,
    /// It wrote as many tokens as were asked for.
    Length,
    /// The prompt and the answer fill the model's context.
    Context,
    /// It wrote a stop text.
    Sequence,
    /// The model chose its end token, but the answer breaks a rule of its schema.
    Invalid,
}

impl StopReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::End => "end",
            Self::Length => "length",
            Self::Context => "context",
            Self::Sequence => "sequence",
            Self::Invalid => "invalid",
        }
    }

    pub fn is_cut_short(self) -> bool {
        matches!(self, Self::Length | Self::Context)
    }
}
