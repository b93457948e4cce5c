//! The sizes and options of one dispatch. They are not compiled in, so all matrices share a few shaders.

use bytemuck::{Pod, Zeroable};
use photofinish_engine::Shape;

use crate::matrix::{Matrix, Part};

/// What happens to a product's result. The numbers are those of `linear.wgsl`.
#[derive(Clone, Copy)]
pub enum Finish {
    Store = 0,
    Gelu = 1,
    AddToStream = 2,
    Silu = 3,
    Multiply = 4,
}

/// Laid out as in `state.wgsl`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Job {
    /// The length of an input row.
    pub columns: u32,
    /// The rows of this part of the matrix, where they start, and the rows of all parts.
    /// For attention, `first_row` is where its sequence starts in the pass.
    pub rows: u32,
    pub first_row: u32,
    pub all_rows: u32,
    /// Where the matrix's bias is in its stage's vectors.
    pub bias_start: u32,
    pub finish: u32,
    /// The threads that share a row of a matrix, or the workgroups that share a head.
    pub slices: u32,
    /// The positions that one of a head's workgroups takes at a stretch.
    pub span: u32,
    pub outputs_only: u32,
    pub centred: u32,
    pub rotary: u32,
    /// For attention, whose `columns` is the length of the queries.
    pub kv_width: u32,
    pub epsilon_bits: u32,
}

impl Job {
    pub fn on(self, matrix: &Matrix, part: &Part) -> Self {
        let Shape { rows, columns } = matrix.shape;
        let [columns, rows, first_row, all_rows] = [columns, part.rows, part.first_row, rows].map(|size| size as u32);
        Self { columns, rows, first_row, all_rows, ..self }
    }
}
