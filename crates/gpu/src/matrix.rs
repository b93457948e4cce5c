//! A weight matrix on the GPU, in the layout that the `weights_*.wgsl` files read.
//!
//! Rows come in panels of eight. Within a panel, one 16-byte load of each row lies side by side,
//! then the next load of each. Neighbouring threads take neighbouring rows, so their loads are
//! contiguous. A format with under 16 bytes for a run has loads of one word.

use bytemuck::Pod;
use cubecl::client::Client;
use photofinish_engine::{Error, Format, Rows, Shape, Sizes};

use crate::buffer::Buffer;
use crate::formats::{Load, Storage};

const PANEL: usize = 8;

#[derive(Clone)]
pub struct Matrix {
    pub shape: Shape,
    pub format: Format,
    pub storage: Storage,
    pub segments: Vec<Segment>,
}

/// Rows that fit in one binding.
#[derive(Clone)]
pub struct Segment {
    pub first_row: usize,
    pub rows: usize,
    pub values: Buffer,
    /// Of a quantized format's blocks, in panels like the values.
    pub extras: Option<Buffer>,
}

impl Matrix {
    pub fn empty(
        client: &Client,
        shape: Shape,
        format: Format,
        segment_bytes: usize,
    ) -> Result<Self, Error> {
        let storage = Storage::of(format)?;
        let runs = shape.columns.div_ceil(Sizes::COLUMN_STEP);
        let row_words = runs * storage.words;
        let segment_rows = (segment_bytes / 4 / row_words / Rows::BATCH).max(1) * Rows::BATCH;
        let segment = |first_row: usize| {
            let rows = segment_rows.min(shape.rows - first_row);
            let padded = rows.next_multiple_of(PANEL);
            let extras = || {
                Buffer::empty(
                    client,
                    padded * (shape.columns / format.block()) * storage.extra_bytes / 4,
                )
            };
            let values = Buffer::empty(client, padded * row_words);
            Segment {
                first_row,
                rows,
                values,
                extras: (storage.extra_bytes > 0).then(extras),
            }
        };
        Ok(Self {
            shape,
            format,
            storage,
            segments: (0..shape.rows).step_by(segment_rows).map(segment).collect(),
        })
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.segments.iter().flat_map(Segment::buffers)
    }

    pub fn bytes(&self) -> u64 {
        self.buffers().map(Buffer::bytes).sum()
    }

    /// A batch never spans two segments, since a segment is a multiple of `Rows::BATCH` rows.
    pub fn write_rows(&self, first_row: usize, rows: Rows<'_>) {
        let segment = &self.segments[first_row / self.segments[0].rows];
        let upload = Upload {
            first_row: first_row - segment.first_row,
            rows: rows.count(),
        };
        let (values, extras) = self.storage.split(rows);
        match self.storage.words {
            ..4 => upload.write(&segment.values, values.as_chunks::<4>().0),
            _ => upload.write::<Load>(&segment.values, values.as_chunks().0),
        }
        match (&segment.extras, self.storage.extra_bytes) {
            (Some(buffer), 1) => upload.write(buffer, &extras),
            (Some(buffer), 2) => upload.write(buffer, extras.as_chunks::<2>().0),
            (Some(buffer), _) => upload.write(buffer, extras.as_chunks::<4>().0),
            (None, _) => {}
        }
    }
}

/// A batch of rows on its way into a segment.
struct Upload {
    first_row: usize,
    rows: usize,
}

impl Upload {
    fn write<T: Pod + Send + Sync>(&self, buffer: &Buffer, items: &[T]) {
        let per_row = items.len() / self.rows;
        buffer.write(
            self.first_row * per_row * size_of::<T>() / 4,
            &panels(items, per_row),
        );
    }
}

impl Segment {
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        std::iter::once(&self.values).chain(&self.extras)
    }
}

/// From `[row][item]` to `[panel][item][row in panel]`, with zeros for the rows that a last panel
/// lacks.
fn panels<T: Pod>(items: &[T], per_row: usize) -> Vec<T> {
    let mut panels = vec![T::zeroed(); items.len().next_multiple_of(per_row * PANEL)];
    for (row, items) in items.chunks(per_row).enumerate() {
        let start = row / PANEL * PANEL * per_row + row % PANEL;
        for (slot, &item) in panels[start..].iter_mut().step_by(PANEL).zip(items) {
            *slot = item;
        }
    }
    panels
}
