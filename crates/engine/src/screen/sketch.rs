//! A vocabulary projection in about two bits a weight, and its stored form.
//!
//! That form is its vectors in the order of `Sketch::to_bytes`, and then their Adler-32. It can
//! always be made again.

use bytemuck::{Pod, Zeroable, cast_slice, pod_collect_to_vec};
use half::f16;

use super::basis::{Basis, Column, DIRECTIONS};
use super::{MARGIN, PANEL_ROWS, Projection, RUN};
use crate::{Error, Sizes, math, threads};

/// Goes up when the stored form changes, or what is made of a model. Other versions are made again.
pub const VERSION: u32 = 1;

/// A code's level is the code less this.
pub const MIDDLE_CODE: f32 = 1.5;
/// The rows that the basis is fitted to.
const SAMPLED_ROWS: usize = 1024;
/// The panels that are read before the threads round them.
const BATCH_PANELS: usize = 64;

/// The panels whose codes lie side by side.
pub const TILE_PANELS: usize = 4;
pub const TILE_ROWS: usize = TILE_PANELS * PANEL_ROWS;
/// The columns whose codes share a byte, the first in its lowest bits.
const BYTE_COLUMNS: usize = 4;

/// Such bytes of a tile, by the row in a panel and then by the panel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Codes(pub [[u8; TILE_PANELS]; PANEL_ROWS]);

/// What a panel has beside its codes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct PanelHead {
    /// The logits of the mean state.
    pub offsets: Column,
    /// What the levels are multiplied by. It leaves a product unbiased.
    pub scales: Column,
    /// The standard deviation of a logit's error, for a query of length 1.
    pub errors: Column,
    pub parts: [[f16; PANEL_ROWS]; DIRECTIONS],
}

pub struct Sketch {
    basis: Basis,
    pub heads: Vec<PanelHead>,
    /// By tile, and then by column.
    pub codes: Vec<Codes>,
}

/// A state, as a sketch multiplies it.
pub struct Query {
    pub parts: [f32; DIRECTIONS],
    pub rotated: Vec<f32>,
    /// Of `rotated`.
    pub length: f32,
}

impl Query {
    /// It allows for rounding the parts to 16 bits, and for f32's own error in a logit.
    pub const LEAST_MARGIN: f32 = 0.05;

    /// What a row's `errors` are multiplied by, to raise its estimate to its ceiling.
    pub fn margin(&self) -> f32 {
        MARGIN * self.length
    }
}

/// One panel on its way into a sketch.
#[derive(Clone)]
struct Panel {
    /// `[PANEL_ROWS, width]`
    rows: Vec<f32>,
    head: PanelHead,
    codes: Vec<[u8; PANEL_ROWS]>,
}

impl Sketch {
    /// `states` are a sample of what the projection gets.
    pub(super) async fn of(
        mut projection: Projection<'_>,
        sizes: Sizes,
        states: Vec<f32>,
    ) -> Result<Self, Error> {
        let [panels, columns] = padded(sizes);
        let sampled = (0..sizes.vocabulary).step_by(sizes.vocabulary.div_ceil(SAMPLED_ROWS));
        let sample = projection.read_rows(&sampled.collect::<Vec<_>>()).await?;
        let mut sketch = Self {
            basis: Basis::fit(states, sample.values, sizes.width),
            heads: math::zeros(panels)?,
            codes: math::zeros(code_count(sizes))?,
        };
        let empty = Panel {
            rows: vec![0.0; PANEL_ROWS * sizes.width],
            head: PanelHead::zeroed(),
            codes: vec![[0; PANEL_ROWS]; columns / BYTE_COLUMNS],
        };
        let mut batch = vec![empty; BATCH_PANELS];
        for first in (0..panels).step_by(BATCH_PANELS) {
            batch.truncate(panels - first);
            // The last tile repeats the last token.
            let tokens: Vec<usize> = (first * PANEL_ROWS..(first + batch.len()) * PANEL_ROWS)
                .map(|token| token.min(sizes.vocabulary - 1))
                .collect();
            let rows = projection.read_rows(&tokens).await?;
            let values = rows.values.chunks(PANEL_ROWS * sizes.width);
            for ((panel, values), &biases) in
                batch.iter_mut().zip(values).zip(rows.biases.as_chunks().0)
            {
                panel.rows.copy_from_slice(values);
                panel.head.offsets = biases;
            }
            threads::each_run(&mut batch, 1, &|_, panels| {
                for panel in panels {
                    panel.round(&sketch.basis);
                }
            });
            for (index, panel) in (first..).zip(&batch) {
                sketch.put(index, panel);
            }
        }
        Ok(sketch)
    }

    fn put(&mut self, index: usize, panel: &Panel) {
        self.heads[index] = panel.head;
        let tile = &mut self.codes[index / TILE_PANELS * panel.codes.len()..];
        for (codes, own) in tile.iter_mut().zip(&panel.codes) {
            for (row, &byte) in codes.0.iter_mut().zip(own) {
                row[index % TILE_PANELS] = byte;
            }
        }
    }

    /// What one takes in memory, and reads for a token.
    pub fn bytes_for(sizes: Sizes) -> u64 {
        let [panels, _] = padded(sizes);
        (panels * size_of::<PanelHead>() + code_count(sizes) * size_of::<Codes>()) as u64
    }

    pub fn query(&self, state: &[f32]) -> Query {
        let Basis { mean, scales, .. } = &self.basis;
        let scaled = |at: usize| [(state[at] - mean[at]) / scales[at]; PANEL_ROWS];
        let mut columns = (0..state.len()).map(scaled).collect();
        let mut rotated = Vec::new();
        let parts = self.basis.split(&mut columns, &mut rotated);
        let rotated: Vec<f32> = rotated.iter().map(|column| column[0]).collect();
        Query {
            parts: parts.map(|part| part[0]),
            length: math::dot(&rotated, &rotated).sqrt(),
            rotated,
        }
    }

    /// The mean state, and then a row for each of a query's parts and rotated columns. Those are
    /// these rows times a state less that mean.
    pub fn basis_matrix(&self) -> Vec<f32> {
        let Basis { mean, scales, .. } = &self.basis;
        let width = mean.len();
        let mut matrix = mean.clone();
        let mut rotated = Vec::new();
        for first in (0..width).step_by(PANEL_ROWS) {
            let mut columns = vec![[0.0; PANEL_ROWS]; width];
            for row in 0..PANEL_ROWS {
                columns[first + row][row] = scales[first + row].recip();
            }
            let parts = self.basis.split(&mut columns, &mut rotated);
            matrix.resize((1 + DIRECTIONS + rotated.len()) * width, 0.0);
            for (row, values) in matrix
                .chunks_mut(width)
                .skip(1)
                .zip(parts.iter().chain(&rotated))
            {
                row[first..][..PANEL_ROWS].copy_from_slice(values);
            }
        }
        matrix
    }

    /// The standard deviation of a token's error, with an allowance for rounding.
    pub(super) fn spread(&self, token: usize, query: &Query) -> f32 {
        let error = self.heads[token / PANEL_ROWS].errors[token % PANEL_ROWS];
        error * query.length + Query::LEAST_MARGIN / MARGIN
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let basis = &self.basis;
        let vectors = [&basis.mean, &basis.scales, &basis.directions, &basis.signs];
        let mut all = vectors.map(|vector| cast_slice::<_, u8>(vector)).to_vec();
        all.extend([cast_slice(&self.heads), cast_slice::<_, u8>(&self.codes)]);
        let mut sum = simd_adler32::Adler32::new();
        for bytes in &all {
            sum.write(bytes);
        }
        let sum = sum.finish().to_le_bytes();
        all.push(&sum);
        all.concat()
    }

    /// `None` if they are damaged, or of other sizes.
    pub fn from_bytes(bytes: &[u8], sizes: Sizes) -> Option<Self> {
        let (mut rest, sum) = bytes.split_last_chunk()?;
        if simd_adler32::adler32(&rest) != u32::from_le_bytes(*sum) {
            return None;
        }
        let [panels, columns] = padded(sizes);
        let sketch = Self {
            basis: Basis {
                mean: take(&mut rest, sizes.width)?,
                scales: take(&mut rest, sizes.width)?,
                directions: take(&mut rest, DIRECTIONS * sizes.width)?,
                signs: take(&mut rest, 2 * columns)?,
            },
            heads: take(&mut rest, panels)?,
            codes: take(&mut rest, code_count(sizes))?,
        };
        rest.is_empty().then_some(sketch)
    }
}

fn take<T: Pod>(bytes: &mut &[u8], len: usize) -> Option<Vec<T>> {
    bytes
        .split_off(..len * size_of::<T>())
        .map(pod_collect_to_vec)
}

/// Its panels, in whole tiles, and its columns, in whole runs.
fn padded(sizes: Sizes) -> [usize; 2] {
    [
        sizes.vocabulary.div_ceil(TILE_ROWS) * TILE_PANELS,
        sizes.width.next_multiple_of(RUN),
    ]
}

fn code_count(sizes: Sizes) -> usize {
    let [panels, columns] = padded(sizes);
    panels / TILE_PANELS * (columns / BYTE_COLUMNS)
}

// Constant indices unroll into vectors.
#[allow(clippy::needless_range_loop)]
impl Panel {
    fn round(&mut self, basis: &Basis) {
        let mut columns = vec![[0.0; PANEL_ROWS]; basis.width()];
        for (row, values) in self.rows.chunks(basis.width()).enumerate() {
            self.head.offsets[row] += math::dot(values, &basis.mean);
            for ((column, value), scale) in columns.iter_mut().zip(values).zip(&basis.scales) {
                column[row] = value * scale;
            }
        }
        let mut rotated = Vec::new();
        let parts = basis.split(&mut columns, &mut rotated);
        self.head.parts = parts.map(|part| part.map(f16::from_f32));
        self.round_rest(&rotated);
    }

    fn round_rest(&mut self, columns: &[Column]) {
        let count = columns.len() as f32;
        let mut squares = [0.0; PANEL_ROWS];
        for column in columns {
            for row in 0..PANEL_ROWS {
                squares[row] += column[row] * column[row];
            }
        }
        // Four even levels fit normal values best when they lie one standard deviation apart.
        let steps = squares.map(|square| (square / count).sqrt());
        let mut products = [0.0; PANEL_ROWS];
        let mut level_squares = [0.0; PANEL_ROWS];
        for (bytes, columns) in self.codes.iter_mut().zip(columns.chunks(BYTE_COLUMNS)) {
            let mut words = [0; PANEL_ROWS];
            for (at, column) in columns.iter().enumerate() {
                for row in 0..PANEL_ROWS {
                    let code = code_of(column[row], steps[row]);
                    let level = code as f32 - MIDDLE_CODE;
                    words[row] |= code << (2 * at);
                    products[row] += level * column[row];
                    level_squares[row] += level * level;
                }
            }
            for row in 0..PANEL_ROWS {
                bytes[row] = words[row] as u8;
            }
        }
        for row in 0..PANEL_ROWS {
            let scale = squares[row] / products[row].max(f32::MIN_POSITIVE);
            let error_square = scale * scale * level_squares[row] - squares[row];
            self.head.scales[row] = scale;
            self.head.errors[row] = (error_square.max(0.0) / count).sqrt();
        }
    }
}

#[inline(always)]
fn code_of(value: f32, step: f32) -> i32 {
    i32::from(value > -step) + i32::from(value > 0.0) + i32::from(value > step)
}
