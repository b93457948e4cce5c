//! Everything that a transformer computes, stated layer by layer. It does not say which family it
//! is of.

use std::sync::Arc;

use photofinish_protocol::{Strategy, TokenId};

use super::rotary::{RotaryScaling, Turning};
use super::sizes::Sizes;
use crate::Error;
use crate::snapshots::MOST_SNAPSHOTS;
use crate::task::{Heads, Task};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub sizes: Sizes,
    /// What a token's row of the table is multiplied by.
    pub embedding_scale: f32,
    pub positions: Positions,
    pub rotary_scaling: RotaryScaling,
    pub layers: Vec<LayerSpec>,
    pub final_norm: NormSpec,
    pub logit_divisor: f32,
    pub head: HeadSpec,
    pub end_tokens: Vec<TokenId>,
    /// `None` for a model that writes from left to right.
    pub encoder: Option<Encoder>,
    /// Of a model that was trained to answer one kind of message.
    pub task: Option<Arc<Task>>,
}

/// A model that reads a whole text at once, as BERT does.
///
/// Each position attends to all others, and a layer's norms come after its blocks, on the residual
/// stream itself. The embedding has a norm too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoder {
    /// The row of the file's positions that a text starts at.
    pub first_position: usize,
    /// The rows of its table of token types, if it has one. The first is added to every position.
    pub token_types: usize,
}

/// What turns the last layer's result into scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeadSpec {
    /// The token table is also the vocabulary projection.
    Tied,
    /// The vocabulary projection is a matrix of its own.
    Untied,
    /// It predicts masked places: a square matrix with GELU, the final norm, and then the token
    /// table.
    Masked,
    /// An encoder without a head. Its pass ends with a state for each token.
    States,
    /// The same, and the host turns those states into the scores of a task's fields.
    Fields { rows: usize, has_pooler: bool },
}

/// How a model knows a token's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Positions {
    /// A stored row for the position is added to the token's.
    Learned,
    /// Layers turn their queries and keys by it.
    Rotary,
}

/// A layer is a mixer, through which a position learns of others, and then a feed-forward block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerSpec {
    pub mixer_norm: NormSpec,
    pub mixer: MixerSpec,
    pub feed_norm: NormSpec,
    pub feed_forward: FeedForwardSpec,
    /// What the results of the mixer and of the feed-forward block are multiplied by.
    pub result_scale: f32,
    /// On those results, before they join the residual stream. Experts have none.
    pub output_norm: Option<NormSpec>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MixerSpec {
    Attention(AttentionSpec),
    /// A gated convolution of each channel over `taps` positions, its own included.
    Convolution {
        taps: usize,
    },
    /// Gated DeltaNet. Each head has a state that maps keys to values. A token lets that fade,
    /// corrects it at its own key, and reads it at its query. The epsilon is that of an RMSNorm on
    /// what a head has read.
    Recurrence {
        epsilon: f32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttentionSpec {
    /// The epsilon of an RMSNorm on each head's query and key, before they turn.
    pub head_norm_epsilon: Option<f32>,
    /// How many positions a token attends to, its own included. `None` is all.
    pub window: Option<usize>,
    /// The attention scale: the product of a query and a key is divided by this.
    pub score_divisor: f32,
    /// Of the angles by which queries and keys turn. `None` where they do not, which is always
    /// with learned positions.
    pub rotary_base: Option<f32>,
    pub turning: Turning,
    /// Whether its result is multiplied by the sigmoids of `Sizes::attention_gates`.
    pub is_gated: bool,
}

impl AttentionSpec {
    pub(crate) fn rotary(self) -> Option<(f32, Turning)> {
        self.rotary_base.map(|base| (base, self.turning))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FeedForwardSpec {
    Dense(MlpSpec),
    /// Many small blocks, of which a router picks some for each token.
    Experts(MlpSpec),
}

/// A multilayer perceptron: up to the inner vector, and down again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MlpSpec {
    pub activation: Activation,
    /// With a gate, the inner vector is `activation(gate) × up`. Without, it is `activation(up)`.
    pub is_gated: bool,
}

impl LayerSpec {
    pub fn attention(&self) -> Option<AttentionSpec> {
        match self.mixer {
            MixerSpec::Attention(attention) => Some(attention),
            _ => None,
        }
    }

    pub fn is_recurrent(&self) -> bool {
        matches!(self.mixer, MixerSpec::Recurrence { .. })
    }

    pub fn has_experts(&self) -> bool {
        matches!(self.feed_forward, FeedForwardSpec::Experts(_))
    }
}

impl MixerSpec {
    /// What its cache holds of one token, in values.
    pub fn cache_width(self, sizes: Sizes) -> usize {
        match self {
            Self::Attention(_) => 2 * sizes.kv_width(),
            Self::Convolution { .. } => sizes.width,
            Self::Recurrence { .. } => 0,
        }
    }

    /// What its cache holds however many tokens it has, in values.
    pub fn state_len(self, sizes: Sizes) -> usize {
        match self {
            Self::Recurrence { .. } => sizes.recurrent.heads * sizes.recurrent.head_state(),
            _ => 0,
        }
    }
}

impl FeedForwardSpec {
    /// The block itself, or each expert.
    pub fn mlp(self) -> MlpSpec {
        match self {
            Self::Dense(mlp) | Self::Experts(mlp) => mlp,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NormSpec {
    pub kind: NormKind,
    pub epsilon: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    /// LayerNorm, which first subtracts the mean, and has a bias.
    Layer,
    /// RMSNorm, which does neither.
    Rms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// In its tanh form.
    Gelu,
    /// With the error function.
    ExactGelu,
    Silu,
}

/// Of each token. A dense model was trained with 0.
pub(crate) fn experts_to_run(asked: Option<usize>, trained: usize) -> Result<usize, Error> {
    match asked {
        Some(_) if trained == 0 => Err(Error::NotSparse),
        Some(asked) if asked > trained => Err(Error::TooManyExperts { asked, trained }),
        _ => Ok(asked.unwrap_or(trained)),
    }
}

impl Spec {
    /// Whether it fills in masked places, and so does not write from left to right.
    pub fn is_masked(&self) -> bool {
        self.head == HeadSpec::Masked
    }

    /// Whether the token table is also the vocabulary projection.
    pub fn is_tied(&self) -> bool {
        matches!(self.head, HeadSpec::Tied | HeadSpec::Masked)
    }

    /// Whether its pass ends with the tokens' states, and scores no vocabulary.
    pub fn gives_states(&self) -> bool {
        matches!(self.head, HeadSpec::States | HeadSpec::Fields { .. })
    }

    /// The task of an encoder that has one.
    pub fn heads(&self) -> Option<&Heads> {
        match self.task.as_deref()? {
            Task::Heads(heads) => Some(heads),
            Task::Written(_) => None,
        }
    }

    /// The attention of each layer that has one.
    pub fn attentions(&self) -> impl Iterator<Item = AttentionSpec> {
        self.layers.iter().filter_map(LayerSpec::attention)
    }

    /// Whether a cache can go back only to where it was saved.
    pub fn is_recurrent(&self) -> bool {
        self.layers.iter().any(LayerSpec::is_recurrent)
    }

    /// Fails for an encoder. `deed` is what it cannot do, such as "hold a chat".
    pub fn check_causal(&self, deed: &'static str) -> Result<(), Error> {
        match self.head {
            HeadSpec::Tied | HeadSpec::Untied => Ok(()),
            HeadSpec::Masked => Err(Error::Masked(deed)),
            HeadSpec::States => Err(Error::NoTask),
            HeadSpec::Fields { .. } => Err(Error::OnlyAnswers(deed)),
        }
    }

    /// Fails if a model of this kind cannot follow it.
    pub fn check_strategy(&self, strategy: &Strategy) -> Result<(), Error> {
        if self.heads().is_some() && (strategy.is_plain() || strategy.routes_requests()) {
            return Ok(());
        }
        if self.gives_states() {
            return self.check_causal("follow any strategy but route, for whole requests");
        }
        match (strategy.unmasks(), self.is_masked()) {
            (false, true) => Err(Error::Masked("write from left to right")),
            (true, false) => Err(Error::NotMasked),
            _ => experts_to_run(strategy.experts(), self.sizes.active_experts).map(drop),
        }
    }

    /// Whether a token would go through fewer experts than it was trained with. It fails for more.
    pub fn drops_experts(&self, asked: Option<usize>) -> Result<bool, Error> {
        Ok(experts_to_run(asked, self.sizes.active_experts)? < self.sizes.active_experts)
    }

    /// Each way in which a layer turns its queries and keys, once.
    pub(crate) fn rotaries(&self) -> Vec<(f32, Turning)> {
        let mut all = Vec::new();
        for rotary in self.attentions().filter_map(AttentionSpec::rotary) {
            if !all.contains(&rotary) {
                all.push(rotary);
            }
        }
        all
    }

    /// The same model, made to answer this task.
    pub fn with_task(&self, task: Task) -> Self {
        Self {
            head: task.head().unwrap_or(self.head),
            task: Some(task.into()),
            ..self.clone()
        }
    }

    /// That of a model with only its first layers.
    pub fn shortened(&self, layers: usize) -> Self {
        Self {
            sizes: Sizes {
                layers,
                ..self.sizes
            },
            layers: self.layers[..layers].to_vec(),
            ..self.clone()
        }
    }

    /// What a cache holds of one token in this layer, in values.
    pub fn cache_width(&self, layer: usize) -> usize {
        self.layers[layer].mixer.cache_width(self.sizes)
    }

    pub fn cache_bytes(&self, tokens: usize) -> u64 {
        let values = |layer: &LayerSpec| {
            let width = layer.mixer.cache_width(self.sizes) as u64;
            width * tokens as u64 + layer.mixer.state_len(self.sizes) as u64
        };
        4 * self.layers.iter().map(values).sum::<u64>()
    }

    /// The same, with the copies that a recurrent model makes of its states.
    pub fn most_cache_bytes(&self, tokens: usize) -> u64 {
        self.cache_bytes(tokens) + MOST_SNAPSHOTS as u64 * self.cache_bytes(0)
    }

    /// Fails if this many sequences of this many tokens need more than `room` bytes.
    pub(crate) fn check_batch(
        &self,
        sequences: usize,
        tokens: usize,
        room: u64,
    ) -> Result<(), Error> {
        let bytes = sequences as u64 * self.cache_bytes(tokens);
        if bytes <= room {
            return Ok(());
        }
        Err(Error::BatchTooLarge {
            sequences,
            tokens,
            needed: bytes.div_ceil(1_000_000),
            free: room / 1_000_000,
        })
    }

    /// For a cache that cannot grow to this many tokens.
    pub fn cache_is_full(&self, tokens: usize) -> Error {
        Error::CacheFull {
            tokens,
            megabytes: self
                .cache_bytes(self.sizes.capacity_for(tokens))
                .div_ceil(1_000_000),
        }
    }
}
