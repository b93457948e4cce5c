//! A weight matrix on the GPU, in the layout that `weights_f32.wgsl` and `weights_int8.wgsl` read.
//!
//! Rows come in panels of eight. Within a panel, 16 bytes of each row lie side by side, then the next
//! 16 bytes of each. Neighbouring threads take neighbouring rows, so their loads are contiguous.

use burn::cubecl::client::Client;
use bytemuck::Pod;
use photofinish_engine::int8::BLOCK;
use photofinish_engine::{Precision, Rows, Shape};

use crate::GpuDevice;
use crate::buffer::Buffer;

pub const PANEL: usize = 8;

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
    /// For int8: one f16 per block, in panels like the values.
    pub scales: Option<Buffer>,
}

impl Matrix {
    pub fn empty(device: &GpuDevice, shape: Shape, precision: Precision) -> Self {
        let row_words = match precision {
            Precision::F32 => shape.columns,
            Precision::Int8 => shape.columns / 4,
        };
        let part_rows = (device.part_bytes / 4 / row_words / Rows::BATCH).max(1) * Rows::BATCH;
        let part = |first_row: usize| {
            let rows = part_rows.min(shape.rows - first_row);
            let padded = rows.next_multiple_of(PANEL);
            let scales = || Buffer::empty(&device.client, padded * shape.columns / BLOCK / 2);
            let values = Buffer::empty(&device.client, padded * row_words);
            Part { first_row, rows, values, scales: (precision == Precision::Int8).then(scales) }
        };
        Self { shape, precision, parts: (0..shape.rows).step_by(part_rows).map(part).collect() }
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().flat_map(Part::buffers).map(Buffer::bytes).sum()
    }

    /// A batch never spans two parts, since a part is a multiple of `Rows::BATCH` rows.
    pub fn write_rows(&self, client: &Client, first_row: usize, rows: Rows<'_>) {
        let part = &self.parts[first_row / self.parts[0].rows];
        let (start, columns) = ((first_row - part.first_row) * self.shape.columns, self.shape.columns);
        match (rows, &part.scales) {
            (Rows::F32(values), None) => {
                part.values.write(client, start, &panels(values.as_chunks::<4>().0, columns / 4));
            }
            (Rows::Int8(blocks), Some(scales)) => {
                let halves: Vec<[i8; 16]> =
                    blocks.iter().flat_map(|block| bytemuck::cast::<_, [[i8; 16]; 2]>(block.values)).collect();
                part.values.write(client, start / 4, &panels(&halves, columns / 16));
                let block_scales: Vec<_> = blocks.iter().map(|block| block.scale).collect();
                scales.write(client, start / BLOCK / 2, &panels(&block_scales, columns / BLOCK));
            }
            _ => unreachable!("rows come in the precision of their matrix"),
        }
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
