//! The forward pass, written once: a spec becomes a list of steps, and each backend implements the kinds of step.

use std::ops::{Index, IndexMut};

use photofinish_protocol::lens::MatrixKind;

use super::config::Sizes;
use super::spec::{Activation, NormSpec, Positions, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Puts each token's row of the table times `scale` in `Stream`, plus its position's row where those are learned.
    Embed {
        scale: f32,
        adds_positions: bool,
    },
    /// From `Stream` to `Normed`.
    Normalize(NormId, NormSpec),
    /// Adds the norm of `Normed`, which holds a block's result, to `Stream`.
    AddNormalized(NormId, NormSpec),
    /// Puts each head's query and key in `Qkv` through an RMSNorm.
    NormalizeHeads {
        layer: usize,
        epsilon: f32,
    },
    Multiply(Product),
    /// Adds the keys and values in `Qkv` to the cache, and puts what each query reads from it in `Attended`.
    Attend(Attention),
    /// Drops the rows of `Stream` whose output nobody reads.
    KeepOutputs,
}

/// `to = combine(to, activation(matrix · from + bias))`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    /// The vocabulary projection counts as coming after the last layer.
    pub layer: usize,
    pub kind: MatrixKind,
    pub from: Slot,
    pub to: Slot,
    pub activation: Option<Activation>,
    pub combine: Combine,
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
    /// How many positions a token attends to, its own included. Without a window it is `usize::MAX`.
    pub window: usize,
    /// Where its table of rotations starts in `Weights::positions`, if queries and keys turn.
    pub rotations: Option<usize>,
    /// No later step looks at another position, so a backend may do `KeepOutputs` once it has the keys and values.
    pub is_last: bool,
}

/// Whose gain and bias a norm has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormId {
    Attention(usize),
    Query(usize),
    Key(usize),
    AttentionOutput(usize),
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
    Attended,
    /// The feed-forward block's inner vector.
    Inner,
    Logits,
}

impl Slot {
    const ALL: [Self; 6] = [Self::Stream, Self::Normed, Self::Qkv, Self::Attended, Self::Inner, Self::Logits];

    /// The length of its rows.
    pub fn width(self, sizes: Sizes) -> usize {
        match self {
            Self::Stream | Self::Normed => sizes.width,
            Self::Qkv => sizes.qkv_width(),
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
        let [from, to] = self.0.get_disjoint_mut([from as usize, to as usize]).expect("no step writes what it reads");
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
}

impl Output {
    /// Those of a model's steps that lead to it.
    pub fn steps(self, all: &[Step]) -> &[Step] {
        if self == Self::Logits { all } else { &all[..all.len() - 1] }
    }

    /// Where they leave it.
    pub fn slot(self) -> Slot {
        if self == Self::Logits { Slot::Logits } else { Slot::Normed }
    }
}

pub fn lower(spec: &Spec) -> Vec<Step> {
    use Combine::{Add, Multiply, Replace};
    use MatrixKind as Kind;
    use Slot::{Attended, Inner, Logits, Normed, Qkv, Stream};

    let product = |layer, kind, from, to, activation, combine| {
        Step::Multiply(Product { layer, kind, from, to, activation, combine })
    };
    let bases = spec.rotary_bases();
    let mut steps =
        vec![Step::Embed { scale: spec.embedding_scale, adds_positions: spec.positions == Positions::Learned }];
    for (index, layer) in spec.layers.iter().enumerate() {
        let table = bases.iter().position(|&base| Some(base) == layer.rotary_base);
        let add_to_stream = |kind, from, id| match layer.output_norm {
            None => vec![product(index, kind, from, Stream, None, Add)],
            Some(norm) => vec![product(index, kind, from, Normed, None, Replace), Step::AddNormalized(id, norm)],
        };
        steps.push(Step::Normalize(NormId::Attention(index), layer.attention_norm));
        steps.push(product(index, Kind::Qkv, Normed, Qkv, None, Replace));
        steps.extend(layer.head_norm_epsilon.map(|epsilon| Step::NormalizeHeads { layer: index, epsilon }));
        steps.push(Step::Attend(Attention {
            layer: index,
            score_divisor: layer.score_divisor,
            window: layer.window.unwrap_or(usize::MAX),
            rotations: table.map(|table| table * spec.rotation_table_len()),
            is_last: index + 1 == spec.layers.len(),
        }));
        steps.extend(add_to_stream(Kind::AttentionOut, Attended, NormId::AttentionOutput(index)));
        steps.push(Step::Normalize(NormId::Feed(index), layer.feed_norm));
        if layer.is_gated {
            steps.push(product(index, Kind::Up, Normed, Inner, None, Replace));
            steps.push(product(index, Kind::Gate, Normed, Inner, Some(layer.activation), Multiply));
        } else {
            steps.push(product(index, Kind::Up, Normed, Inner, Some(layer.activation), Replace));
        }
        steps.extend(add_to_stream(Kind::Down, Inner, NormId::FeedOutput(index)));
    }
    steps.extend([
        Step::KeepOutputs,
        Step::Normalize(NormId::Final, spec.final_norm),
        product(spec.layers.len(), Kind::Vocabulary, Normed, Logits, None, Replace),
    ]);
    steps
}
