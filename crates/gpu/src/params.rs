//! The sizes and options of one dispatch. They are not compiled in, so all matrices share a few
//! shaders.

use bytemuck::{Pod, Zeroable};
use photofinish_engine::steps::{Combine, Product};
use photofinish_engine::{Activation, NormKind, NormSpec};

use crate::matrix::{Matrix, Segment};

/// Laid out as in `state.wgsl`. A field means the same to every kernel that reads it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Params {
    /// The length of an input row.
    pub columns: u32,
    /// 1 if only the last tokens of the pass, whose output is read, are worked on.
    pub outputs_only: u32,
    /// What a kernel's result is multiplied by.
    pub scale_bits: u32,
    /// What the result does to the value that is there, by its number in `linear.wgsl`.
    pub combine: u32,
    /// Of a matrix: the rows of this segment, where they start in the product, and the rows of the
    /// whole product.
    pub rows: u32,
    pub first_row: u32,
    pub all_rows: u32,
    /// Where the matrix's bias is among its vectors.
    pub bias_start: u32,
    /// By its number in `linear.wgsl`.
    pub activation: u32,
    /// The threads that share a row of a matrix.
    pub slices: u32,
    /// 1 if the embedding adds a position's learned row.
    pub adds_positions: u32,
    /// Of a norm: 1 if it subtracts the mean, and its epsilon.
    pub centred: u32,
    pub epsilon_bits: u32,
    /// Of a mixer: the row of the pass at which its sequence starts.
    pub sequence_row: u32,
    /// Of attention: the lengths of a token's queries, and of its keys.
    pub query_width: u32,
    pub kv_width: u32,
    /// What the queries are multiplied by.
    pub query_scale_bits: u32,
    /// How many positions a token attends to.
    pub window: u32,
    /// The workgroups that share a head, and the positions that each takes at a stretch.
    pub splits: u32,
    pub span: u32,
    /// 1 if queries and keys turn.
    pub rotates: u32,
    /// In fours: the length of a position's rotations, and where the layer's base starts among
    /// them.
    pub rotation_stride: u32,
    pub first_rotation: u32,
    /// 1 if a token attends to the later ones of its pass too.
    pub sees_ahead: u32,
    /// Of a convolution: the positions that it reads.
    pub taps: u32,
    /// Of gated attention: a token's gates.
    pub gates: u32,
    /// Of a recurrence, or of a prompt's attention: its sequence's tokens in the pass.
    pub tokens: u32,
    /// Of a recurrence: its heads, and those of its keys.
    pub heads: u32,
    pub key_heads: u32,
    /// Of a mixture of experts: all of a layer's, and those of a token.
    pub experts: u32,
    pub active_experts: u32,
    /// How many of a token's experts read one row of the input.
    pub routes_per_input: u32,
}

impl Params {
    /// `first_row` is where the matrix starts in its product.
    pub fn on(self, matrix: &Matrix, segment: &Segment, first_row: usize) -> Self {
        let [columns, rows, first_row] = [
            matrix.shape.columns,
            segment.rows,
            first_row + segment.first_row,
        ]
        .map(|size| size as u32);
        Self {
            columns,
            rows,
            first_row,
            ..self
        }
    }

    pub fn with_norm(self, norm: NormSpec) -> Self {
        Self {
            centred: (norm.kind == NormKind::Layer).into(),
            epsilon_bits: norm.epsilon.to_bits(),
            ..self
        }
    }

    /// The numbers are those of `linear.wgsl`.
    pub fn with_product(self, product: Product) -> Self {
        let activation = match product.activation {
            None => 0,
            Some(Activation::Gelu) => 1,
            Some(Activation::Silu) => 2,
            Some(Activation::ExactGelu) => 3,
        };
        Self {
            activation,
            scale_bits: product.scale.to_bits(),
            ..self.combining(product.combine)
        }
    }

    pub fn combining(self, combine: Combine) -> Self {
        let combine = match combine {
            Combine::Replace => 0,
            Combine::Add => 1,
            Combine::Multiply => 2,
        };
        Self { combine, ..self }
    }
}
