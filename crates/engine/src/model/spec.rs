//! Everything that a decoder-only transformer computes, stated layer by layer. It does not say which family it is of.

use photofinish_protocol::TokenId;

use super::config::Sizes;
use super::rotary::{self, RotaryScaling};
use crate::{Error, math};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub sizes: Sizes,
    /// What a token's row of the table is multiplied by.
    pub embedding_scale: f32,
    pub positions: Positions,
    pub rotary_scaling: RotaryScaling,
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
    /// The epsilon of an RMSNorm on each head's query and key, before they turn.
    pub head_norm_epsilon: Option<f32>,
    /// How many positions a token attends to, its own included. `None` is all.
    pub window: Option<usize>,
    /// The attention scale: the product of a query and a key is divided by this.
    pub score_divisor: f32,
    /// Of the angles by which queries and keys turn. `None` where they do not, which is always with learned positions.
    pub rotary_base: Option<f32>,
    pub feed_norm: NormSpec,
    pub activation: Activation,
    /// With a gate, the inner vector is `activation(gate) × up`. Without, it is `activation(up)`.
    pub is_gated: bool,
    /// On the result of attention and of the feed-forward block, before it joins the residual stream.
    pub output_norm: Option<NormSpec>,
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

    pub(crate) fn rotations_len(&self) -> usize {
        let divisors = if self.rotary_scaling.is_a_tensor() { self.sizes.head_width / 2 } else { 0 };
        self.rotary_bases().len() * self.rotation_table_len() + divisors
    }

    /// `[rotary bases, context, head_width]`: each position's cosines, then its sines. Value `i` of a head turns with
    /// value `i + head_width / 2`. A table spares the backends a GPU's coarse trigonometry.
    ///
    /// Divisors that GGUF keeps as a tensor follow the tables, so that a loaded model can be written again.
    pub(crate) fn rotations(&self, stored_divisors: Option<Vec<f32>>) -> Result<Vec<f32>, Error> {
        let (half, scaling) = (self.sizes.head_width / 2, self.rotary_scaling);
        let mut all = math::zeros(self.rotations_len())?;
        let (tables, kept) = all.split_at_mut(self.rotary_bases().len() * self.rotation_table_len());
        for (table, base) in tables.chunks_mut(self.rotation_table_len()).zip(self.rotary_bases()) {
            let divisors = stored_divisors.clone().unwrap_or_else(|| scaling.divisors(base, half));
            if divisors.iter().any(|divisor| !(1e-6..).contains(divisor)) {
                return Err(Error::bad_file("The model", "a factor of its RoPE scaling is not above zero"));
            }
            kept.copy_from_slice(&divisors[..kept.len()]);
            let speeds: Vec<f32> = (0..half).map(|pair| rotary::speed(base, pair, half) / divisors[pair]).collect();
            for (position, row) in table.chunks_mut(2 * half).enumerate() {
                for (index, speed) in speeds.iter().enumerate() {
                    let (sine, cosine) = f64::from(position as f32 * speed).sin_cos();
                    [row[index], row[half + index]] = [cosine, sine].map(|value| value as f32 * scaling.magnitude());
                }
            }
        }
        Ok(all)
    }
}
