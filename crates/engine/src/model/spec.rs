//! Everything that a decoder-only transformer computes, stated layer by layer. It does not say which family it is of.

use photofinish_protocol::TokenId;

use super::config::Sizes;
use crate::{Error, math};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub sizes: Sizes,
    pub positions: Positions,
    pub layers: Vec<LayerSpec>,
    pub final_norm: NormSpec,
    /// Whether the token table is also the vocabulary projection.
    pub tied: bool,
    pub end_tokens: Vec<TokenId>,
}

/// How a model knows a token's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Positions {
    /// A stored row for the position is added to the token's.
    Learned,
    /// Layers turn their queries and keys by it.
    Rotary,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerSpec {
    pub attention_norm: NormSpec,
    /// The attention scale: the product of a query and a key is divided by this.
    pub score_divisor: f32,
    /// Of the angles by which queries and keys turn. `None` where they do not, which is always with learned positions.
    pub rotary_base: Option<f32>,
    pub feed_norm: NormSpec,
    pub activation: Activation,
    /// With a gate, the inner vector is `activation(gate) × up`. Without, it is `activation(up)`.
    pub is_gated: bool,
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
    Silu,
}

impl Spec {
    /// Each base that a layer turns by, once.
    pub(crate) fn rotary_bases(&self) -> Vec<f32> {
        let mut bases = Vec::new();
        for base in self.layers.iter().filter_map(|layer| layer.rotary_base) {
            bases.extend((!bases.contains(&base)).then_some(base));
        }
        bases
    }

    /// The length of one base's table in `rotations`.
    pub(crate) fn rotation_table_len(&self) -> usize {
        self.sizes.context * self.sizes.head_width
    }

    /// `[rotary bases, context, head_width]`: each position's cosines, then its sines. Value `i` of a head turns with
    /// value `i + head_width / 2`. A table spares the backends a GPU's coarse trigonometry.
    pub(crate) fn rotations(&self) -> Result<Vec<f32>, Error> {
        let (bases, half) = (self.rotary_bases(), self.sizes.head_width / 2);
        let mut tables = math::zeros(bases.len() * self.rotation_table_len())?;
        for (table, base) in tables.chunks_mut(self.rotation_table_len()).zip(bases) {
            // The angles are rounded to f32 as transformers rounds them. Functions in f64 give the same f32 on every system.
            let power = |index: usize| f64::from(base).powf((index as f32 / half as f32).into()) as f32;
            let speeds: Vec<f32> = (0..half).map(|index| 1.0 / power(index)).collect();
            for (position, row) in table.chunks_mut(2 * half).enumerate() {
                for (index, speed) in speeds.iter().enumerate() {
                    let (sine, cosine) = f64::from(position as f32 * speed).sin_cos();
                    (row[index], row[half + index]) = (cosine as f32, sine as f32);
                }
            }
        }
        Ok(tables)
    }
}
