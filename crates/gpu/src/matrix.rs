//! A weight matrix on the GPU, in the layout that the `weights_*.wgsl` files read.
//!
//! Rows come in panels of eight. Within a panel, one 16-byte load of each row lies side by side, then the next
//! load of each. Neighbouring threads take neighbouring rows, so their loads are contiguous.

use bytemuck::Pod;
use cubecl::client::Client;
use photofinish_engine::blocks::BLOCK;
use photofinish_engine::{Precision, Rows, Shape};

use crate::buffer::Buffer;

const PANEL: usize = 8;

#[derive(Clone)]
pub struct Matrix {
    pub shape: Shape,
    pub precision: Precision,
    pub parts: Vec<Part>,
}

/// Rows that fit in one binding.
#[derive(Clone)]
pub struct Part {
    pub first_row: usize,
    pub rows: usize,
    pub values: Buffer,
    /// Unless it is f32: one for each block, in panels like the values.
    pub scales: Option<Buffer>,
}

impl Matrix {
    pub fn empty(client: &Client, shape: Shape, precision: Precision, part_bytes: usize) -> Self {
        let (weights_per_word, scale_bytes) = match precision {
            Precision::F32 => (1, 0),
            Precision::Int8 => (4, 2),
            Precision::Int4 => (8, 2),
            Precision::Mxfp4 => (8, 1),
        };
        let row_words = shape.columns / weights_per_word;
        let part_rows = (part_bytes / 4 / row_words / Rows::BATCH).max(1) * Rows::BATCH;
        let part = |first_row: usize| {
            let rows = part_rows.min(shape.rows - first_row);
            let padded = rows.next_multiple_of(PANEL);
            let scales = || Buffer::empty(client, padded * shape.columns / BLOCK * scale_bytes / 4);
            let values = Buffer::empty(client, padded * row_words);
            Part { first_row, rows, values, scales: (scale_bytes > 0).then(scales) }
        };
        Self { shape, precision, parts: (0..shape.rows).step_by(part_rows).map(part).collect() }
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().flat_map(Part::buffers).map(Buffer::bytes).sum()
    }

    /// A batch never spans two parts, since a part is a multiple of `Rows::BATCH` rows.
    pub fn write_rows(&self, client: &Client, first_row: usize, rows: Rows<'_>) {
        let part = &self.parts[first_row / self.parts[0].rows];
        let at = Place { client, first_row: first_row - part.first_row, columns: self.shape.columns };
        match (rows, &part.scales) {
            (Rows::F32(values), None) => at.write(&part.values, 4, values.as_chunks::<4>().0.iter().copied()),
            (Rows::Int8(blocks), Some(scales)) => {
                let halves = blocks.iter().flat_map(|block| bytemuck::cast::<_, [[i8; 16]; 2]>(block.values));
                at.write(&part.values, 16, halves);
                at.write(scales, BLOCK, blocks.iter().map(|block| block.scale));
            }
            (Rows::Int4(blocks), Some(scales)) => {
                at.write(&part.values, BLOCK, blocks.iter().map(|block| block.codes));
                at.write(scales, BLOCK, blocks.iter().map(|block| block.scale));
            }
            (Rows::Mxfp4(blocks), Some(scales)) => {
                at.write(&part.values, BLOCK, blocks.iter().map(|block| block.codes));
                at.write(scales, BLOCK, blocks.iter().map(|block| block.exponent));
            }
            _ => unreachable!("rows come in the precision of their matrix"),
        }
    }
}

/// Where a batch of rows goes in a part.
struct Place<'a> {
    client: &'a Client,
    first_row: usize,
    columns: usize,
}

impl Place<'_> {
    /// Each item stands for `item_columns` columns of a row.
    fn write<T: Pod + Send + Sync>(&self, buffer: &Buffer, item_columns: usize, items: impl Iterator<Item = T>) {
        let per_row = self.columns / item_columns;
        let first_word = self.first_row * per_row * size_of::<T>() / 4;
        buffer.write(self.client, first_word, &panels(&items.collect::<Vec<_>>(), per_row));
    }
}

impl Part {
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        std::iter::once(&self.values).chain(&self.scales)
    }
}

/// From `[row][item]` to `[panel][item][row in panel]`, with zeros for the rows that a last panel lacks.
fn panels<T: Pod>(items: &[T], per_row: usize) -> Vec<T> {
    let mut panels = vec![T::zeroed(); items.len().next_multiple_of(per_row * PANEL)];
    for (row, items) in items.chunks(per_row).enumerate() {
        let start = row / PANEL * PANEL * per_row + row % PANEL;
        panels[start..].iter_mut().step_by(PANEL).zip(items).for_each(|(slot, &item)| *slot = item);
    }
    panels
}
