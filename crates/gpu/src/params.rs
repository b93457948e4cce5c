//! The sizes and options of one dispatch. They are not compiled in, so all matrices share a few shaders.

use bytemuck::{Pod, Zeroable};
use photofinish_engine::steps::{Combine, Product};
use photofinish_engine::{Activation, NormKind, NormSpec};

use crate::matrix::{Matrix, Segment};

/// Laid out as in `state.wgsl`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Params {
    /// The length of an input row.
    pub columns: u32,
    /// The rows of this segment of the matrix, where they start in the product, and the rows of the whole product.
    /// For attention, `first_row` is where its sequence starts in the pass, and `all_rows` the quads of a position's rotations.
    pub rows: u32,
    pub first_row: u32,
    pub all_rows: u32,
    /// Where the matrix's bias is among its vectors.
    pub bias_start: u32,
    pub activation: u32,
    pub combine: u32,
    /// The threads that share a row of a matrix, or the workgroups that share a head.
    pub slices: u32,
    /// The positions that one of a head's workgroups takes at a stretch.
    pub span: u32,
    pub outputs_only: u32,
    pub centred: u32,
    /// Whether a learned row is added, or queries and keys turn.
    pub uses_positions: u32,
    /// Where a layer's base starts among those, in fours.
    pub first_rotation: u32,
    /// For attention, whose `columns` is the length of the queries.
    pub kv_width: u32,
    pub epsilon_bits: u32,
    /// What the queries are multiplied by, the rows of the table, or a result.
    pub scale_bits: u32,
    /// How many positions a token attends to, or convolves.
    pub window: u32,
    pub experts: u32,
    pub active_experts: u32,
    /// The routes that read one row of the input.
    pub sharers: u32,
    /// Whether a token attends to the later ones of its pass too.
    pub sees_ahead: u32,
    /// Whether the cache already has the keys and values of the pass.
    pub is_stored: u32,
}

impl Params {
    /// `first_row` is where the matrix starts in its product.
    pub fn on(self, matrix: &Matrix, segment: &Segment, first_row: usize) -> Self {
        let [columns, rows, first_row] =
            [matrix.shape.columns, segment.rows, first_row + segment.first_row].map(|size| size as u32);
        Self { columns, rows, first_row, ..self }
    }

    pub fn with_norm(self, norm: NormSpec) -> Self {
        Self { centred: (norm.kind == NormKind::Layer).into(), epsilon_bits: norm.epsilon.to_bits(), ..self }
    }

    /// The numbers are those of `linear.wgsl`.
    pub fn with_product(self, product: Product) -> Self {
        let activation = match product.activation {
            None => 0,
            Some(Activation::Gelu) => 1,
            Some(Activation::Silu) => 2,
            Some(Activation::ExactGelu) => 3,
        };
        Self { activation, scale_bits: product.scale.to_bits(), ..self.combining(product.combine) }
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
