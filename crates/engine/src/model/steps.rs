//! The kinds of step that a forward pass is made of. Each backend implements them.

use std::ops::{Index, IndexMut};

use photofinish_protocol::lens::MatrixKind;

use super::sizes::Sizes;
use super::spec::{Activation, NormSpec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Puts each token's row of the table times `scale` in `Stream`, plus its position's row where
    /// those are learned.
    Embed {
        scale: f32,
        adds_positions: bool,
    },
    /// From `Stream` to `Normed`.
    Normalize(NormId, NormSpec),
    /// Replaces `Stream` with its norm.
    NormalizeStream(NormId, NormSpec),
    /// Adds the norm of `Normed`, which holds a block's result, to `Stream`.
    AddNormalized(NormId, NormSpec),
    /// Puts each head's query and key in `Qkv` through an RMSNorm.
    NormalizeHeads {
        layer: usize,
        epsilon: f32,
    },
    Multiply(Product),
    /// Adds the keys and values in `Qkv` to the cache, and puts what each query reads from it in
    /// `Attended`.
    Attend(Attention),
    /// Multiplies the first and the last third of `Gates`, and adds that to the cache. Its
    /// convolution, times the middle third, goes to `Convolved`.
    Convolve {
        layer: usize,
    },
    /// Copies all of `GatedQkv` but its gates to `Qkv`.
    Ungate,
    /// Multiplies `Attended` by the sigmoids of the gates in `GatedQkv`.
    Gate,
    /// Takes each head's state through the tokens of `RecurrenceInput`. What those read from it goes
    /// to `Recurred`.
    Recur {
        layer: usize,
        epsilon: f32,
    },
    /// Picks each token's experts by `Normed`, and gives them shares: the softmax of their scores.
    Route {
        layer: usize,
    },
    /// Adds the results in `ExpertResults` to `Stream`, each times its share and `scale`.
    Mix {
        scale: f32,
    },
    /// Drops the rows of `Stream` whose output nobody reads.
    KeepOutputs,
}

/// `to = combine(to, scale × activation(matrix · from + bias))`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    /// The head's matrices count as coming after the last layer.
    pub layer: usize,
    pub kind: MatrixKind,
    pub from: Slot,
    pub to: Slot,
    pub activation: Option<Activation>,
    pub scale: f32,
    pub combine: Combine,
}

impl Product {
    /// Whether its matrix is the experts', one on top of another. It then has no bias, and a
    /// token's row of `to` has a part for each of its experts. So has that of `from`, unless it
    /// is `Normed`.
    pub fn is_sparse(self) -> bool {
        matches!(self.to, Slot::ExpertInner | Slot::ExpertResults)
    }

    /// How many of its matrix's bytes one token reads.
    pub fn read_of(self, sizes: Sizes, bytes: usize) -> usize {
        if self.is_sparse() {
            bytes / sizes.experts * sizes.active_experts
        } else {
            bytes
        }
    }
}

/// What a result does to the value that its slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Replace,
    Add,
    Multiply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub layer: usize,
    pub score_divisor: f32,
    /// How many positions a token attends to, its own included. Without a window it is
    /// `usize::MAX`.
    pub window: usize,
    /// Otherwise a token also attends to the later ones of its pass.
    pub is_causal: bool,
    /// Where its base starts in a position's row of `Rotations`, if queries and keys turn.
    pub rotations: Option<usize>,
    /// No later step looks at another position, so a backend may do `KeepOutputs` once it has the
    /// keys and values.
    pub is_last: bool,
}

/// Whose gain and bias a norm has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormId {
    Embedding,
    Mixer(usize),
    Query(usize),
    Key(usize),
    MixerOutput(usize),
    Feed(usize),
    FeedOutput(usize),
    Final,
}

/// Where values wait between two steps, in a row for each token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The residual stream.
    Stream,
    Normed,
    /// The queries, then the keys, then the values.
    Qkv,
    /// The attention's gates, then the same.
    GatedQkv,
    Attended,
    /// The feed-forward block's inner vector.
    Inner,
    /// What a convolution reads, and its result.
    Gates,
    Convolved,
    /// As `RecurrentSizes::input_width` lists it.
    RecurrenceInput,
    Recurred,
    /// Of each of a token's experts.
    ExpertInner,
    ExpertResults,
    Logits,
}

impl Slot {
    pub const ALL: [Self; 13] = {
        use Slot::*;
        [
            Stream,
            Normed,
            Qkv,
            GatedQkv,
            Attended,
            Inner,
            Gates,
            Convolved,
            RecurrenceInput,
            Recurred,
            ExpertInner,
            ExpertResults,
            Logits,
        ]
    };

    /// The length of its rows.
    pub fn width(self, sizes: Sizes) -> usize {
        match self {
            Self::Stream | Self::Normed | Self::Convolved => sizes.width,
            Self::Gates => 3 * sizes.width,
            Self::ExpertInner => sizes.active_experts * sizes.hidden,
            Self::ExpertResults => sizes.active_experts * sizes.width,
            Self::Qkv => sizes.qkv_width(),
            Self::GatedQkv if sizes.attention_gates == 0 => 0,
            Self::GatedQkv => sizes.attention_gates + sizes.qkv_width(),
            Self::RecurrenceInput => sizes.recurrent.input_width(),
            Self::Recurred => sizes.recurrent.value_width(),
            Self::Attended => sizes.query_width(),
            Self::Inner => sizes.hidden,
            Self::Logits => sizes.vocabulary,
        }
    }
}

/// A backend's buffer for each slot.
#[derive(Default)]
pub struct Slots<T>([T; Slot::ALL.len()]);

impl<T> Slots<T> {
    pub fn new(buffer: impl FnMut(Slot) -> T) -> Self {
        Self(Slot::ALL.map(buffer))
    }

    /// One to read, and another to write.
    pub fn pair(&mut self, from: Slot, to: Slot) -> (&T, &mut T) {
        let [from, to] = self
            .0
            .get_disjoint_mut([from as usize, to as usize])
            .expect("no step writes what it reads");
        (from, to)
    }
}

impl<T> Index<Slot> for Slots<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        &self.0[slot as usize]
    }
}

impl<T> IndexMut<Slot> for Slots<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.0[slot as usize]
    }
}

/// What a pass gives back for a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Logits,
    /// The input of the vocabulary projection.
    Hidden,
    /// The last layer's result, in a model that has no vocabulary projection.
    States,
}

impl Output {
    /// Those of a model's steps that lead to it.
    pub fn steps(self, all: &[Step]) -> &[Step] {
        match self {
            Self::Logits | Self::States => all,
            Self::Hidden => &all[..all.len() - 1],
        }
    }

    /// Where they leave it.
    pub fn slot(self) -> Slot {
        match self {
            Self::Logits => Slot::Logits,
            Self::Hidden => Slot::Normed,
            Self::States => Slot::Stream,
        }
    }
}
