//! A matrix in the host's memory, row after row, as GGUF lays it out.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;

use super::blocks::int8;
use super::format::Format;
use crate::{Device, Error, math, threads};

/// A matrix maps `columns` inputs to `rows` outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
}

/// Whole rows of a matrix, one after another.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    bytes: &'a [u8],
    count: usize,
}

impl<'a> Rows<'a> {
    /// A batch of rows starts at a multiple of 8, and does not reach across a multiple of this.
    pub const BATCH: usize = 256;

    pub fn count(self) -> usize {
        self.count
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// `B` is the block of the matrix's format.
    pub fn blocks<B: Pod>(self) -> &'a [B] {
        cast_slice(self.bytes)
    }
}

#[derive(Clone)]
pub struct Matrix {
    pub shape: Shape,
    pub format: Format,
    /// Words, so that the bytes are aligned for every kind of block.
    words: Vec<u32>,
}

impl Matrix {
    pub fn zeros(shape: Shape, format: Format) -> Result<Self, Error> {
        let words = math::zeros(
            format
                .bytes(shape.columns)
                .div_ceil(4)
                .saturating_mul(shape.rows),
        )?;
        Ok(Self {
            shape,
            format,
            words,
        })
    }

    /// From whole rows, which need no alignment.
    pub fn of_bytes(bytes: &[u8], columns: usize, format: Format) -> Result<Self, Error> {
        let rows = bytes.len() / format.bytes(columns);
        let mut matrix = Self::zeros(Shape { rows, columns }, format)?;
        matrix.bytes_mut(0..rows).copy_from_slice(bytes);
        Ok(matrix)
    }

    /// Whether a quick look shows that no weight is out of range. If not, its values have to be
    /// decoded to tell.
    pub fn is_sound(&self) -> bool {
        let rows = self.rows(0..self.shape.rows);
        match self.format {
            Format::F32 => math::max_magnitude(rows.blocks()) <= int8::MAX_WEIGHT,
            // Such a weight's exponent is at most that of 2²¹.
            Format::BF16 => {
                rows.blocks()
                    .iter()
                    .fold(0, |most, bits: &u16| most.max(bits & 0x7fff))
                    < (127 + 22) << 7
            }
            format => {
                let places = format.scales_at();
                let is_finite =
                    |block: &[u8]| places.iter().all(|&at| block[at + 1] & 0x7c != 0x7c);
                !places.is_empty() && rows.bytes().chunks(format.block_bytes()).all(is_finite)
            }
        }
    }

    /// `importance` has a positive value for each column: how much an error in it costs.
    pub fn quantize(values: &[f32], importance: &[f32], format: Format) -> Result<Self, Error> {
        if !format.has_encoder() {
            return Err(Error::Unsupported(format!("rounding to {format}")));
        }
        let shape = Shape {
            rows: values.len() / importance.len(),
            columns: importance.len(),
        };
        let mut matrix = Self::zeros(shape, format)?;
        let row = format.bytes(shape.columns);
        threads::each_run(matrix.bytes_mut(0..shape.rows), row, &|first, run| {
            let values = values[first * shape.columns..].chunks(shape.columns);
            for (out, values) in run.chunks_mut(row).zip(values) {
                format.encode(values, importance, out);
            }
        });
        Ok(matrix)
    }

    fn span(&self, rows: Range<usize>) -> Range<usize> {
        let row = self.format.bytes(self.shape.columns);
        rows.start * row..rows.end * row
    }

    fn bytes_mut(&mut self, rows: Range<usize>) -> &mut [u8] {
        let span = self.span(rows);
        &mut cast_slice_mut(&mut self.words)[span]
    }

    pub fn rows(&self, rows: Range<usize>) -> Rows<'_> {
        Rows {
            count: rows.len(),
            bytes: &cast_slice(&self.words)[self.span(rows)],
        }
    }

    pub fn write_rows(&mut self, first_row: usize, rows: Rows<'_>) {
        let bytes = rows.bytes();
        self.bytes_mut(first_row..self.shape.rows)[..bytes.len()].copy_from_slice(bytes);
    }

    pub fn values(&self, rows: Range<usize>) -> Vec<f32> {
        let mut values = Vec::with_capacity(rows.len() * self.shape.columns);
        self.format.decode(self.rows(rows).bytes(), &mut values);
        values
    }

    /// Multiplies each block by its factor, as nearly as its scales can be.
    pub fn rescale(&mut self, factors: &[f32]) {
        let places = self.format.scales_at();
        let bytes = self.format.block_bytes();
        for (block, factor) in self
            .bytes_mut(0..self.shape.rows)
            .chunks_mut(bytes)
            .zip(factors)
        {
            for &at in &places {
                let scaled = f16::from_le_bytes([block[at], block[at + 1]]).to_f32() * factor;
                block[at..][..2]
                    .copy_from_slice(&f16::from_f32(scaled.clamp(-65504.0, 65504.0)).to_le_bytes());
            }
        }
    }

    /// What it lacks of the `exact` values that it was rounded from.
    pub fn errors(&self, mut exact: Vec<f32>) -> Vec<f32> {
        for (exact, rounded) in exact.iter_mut().zip(self.values(0..self.shape.rows)) {
            *exact -= rounded;
        }
        exact
    }

    /// Its rows, `size` at a time.
    pub fn batches(&self, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = self.shape.rows;
        (0..rows)
            .step_by(size)
            .map(move |first| first..rows.min(first + size))
    }

    pub fn copy_to<D: Device>(&self, device: &D) -> Result<D::Matrix, Error> {
        let mut copy = device.allocate(self.shape, self.format)?;
        for rows in self.batches(Rows::BATCH) {
            device.write_rows(&mut copy, rows.start, self.rows(rows));
        }
        Ok(copy)
    }

    /// `self[band] · input + bias` for each input. The bias can be empty. Each sum runs in the
    /// order of its columns, with no fused multiply-add, so every processor gives the same
    /// bits.
    pub fn times(&self, band: Range<usize>, inputs: &[f32], bias: &[f32]) -> Vec<f32> {
        let rows = band.len();
        let columns = self.shape.columns;
        let tokens = inputs.len() / columns;
        let mut tiled = vec![[0.0; TILE_TOKENS]; tokens.div_ceil(TILE_TOKENS) * columns];
        for (token, input) in inputs.chunks(columns).enumerate() {
            let tiled = &mut tiled[token / TILE_TOKENS * columns..];
            for (tiled, &value) in tiled.iter_mut().zip(input) {
                tiled[token % TILE_TOKENS] = value;
            }
        }
        let mut out = vec![0.0; tokens * rows];
        for first in (0..rows).step_by(TILE_ROWS) {
            let batch = first..rows.min(first + TILE_ROWS);
            let mut values = self.values(band.start + batch.start..band.start + batch.end);
            values.resize(TILE_ROWS * columns, 0.0);
            for (tiled, out) in tiled
                .chunks(columns)
                .zip(out.chunks_mut(TILE_TOKENS * rows))
            {
                for (row, sums) in batch.clone().zip(tile(&values, tiled)) {
                    for (out, sum) in out.chunks_mut(rows).zip(sums) {
                        out[row] = sum + bias.get(row).unwrap_or(&0.0);
                    }
                }
            }
        }
        out
    }
}

/// The compiler keeps a tile of this size in vector registers.
const TILE_ROWS: usize = 4;
const TILE_TOKENS: usize = 8;

#[inline(never)]
fn tile(values: &[f32], inputs: &[[f32; TILE_TOKENS]]) -> [[f32; TILE_TOKENS]; TILE_ROWS] {
    let rows: [&[f32]; TILE_ROWS] =
        std::array::from_fn(|row| &values[row * inputs.len()..][..inputs.len()]);
    let mut sums = [[0.0; TILE_TOKENS]; TILE_ROWS];
    for (column, input) in inputs.iter().enumerate() {
        for (sums, row) in sums.iter_mut().zip(rows) {
            for (sum, input) in sums.iter_mut().zip(input) {
                *sum += row[column] * input;
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_in_any_format_multiplies_as_its_values_do() {
        let mut random = fastrand::Rng::with_seed(3);
        let inputs: Vec<f32> = (0..3 * 512).map(|_| random.f32() - 0.5).collect();
        for &format in Format::ALL {
            // Such bytes are finite in every format.
            let bytes: Vec<u8> = (0..5 * format.bytes(512))
                .map(|_| random.u8(32..64))
                .collect();
            let matrix = Matrix::of_bytes(&bytes, 512, format).unwrap();
            let mut values = Vec::new();
            format.decode(&bytes, &mut values);
            let known = Matrix::quantize(&values, &[1.0; 512], Format::F32)
                .unwrap()
                .times(0..5, &inputs, &[]);
            assert!(known.len() == 15 && !known.contains(&0.0), "{format}");
            assert_eq!(matrix.times(0..5, &inputs, &[]), known, "{format}");
        }
    }

    #[test]
    fn rescaling_multiplies_each_block_by_its_own_factor() {
        let mut random = fastrand::Rng::with_seed(4);
        for &format in Format::ALL
            .iter()
            .filter(|format| !format.scales_at().is_empty())
        {
            let bytes: Vec<u8> = (0..format.bytes(512)).map(|_| random.u8(32..64)).collect();
            let mut matrix = Matrix::of_bytes(&bytes, 512, format).unwrap();
            let factors: Vec<f32> = (0..512 / format.block())
                .map(|block| [2.0, 0.5][block % 2])
                .collect();
            let scaled = |(at, value): (usize, f32)| value * factors[at / format.block()];
            let known: Vec<f32> = matrix
                .values(0..1)
                .into_iter()
                .enumerate()
                .map(scaled)
                .collect();
            matrix.rescale(&factors);
            assert_eq!(matrix.values(0..1), known, "{format}");
        }
    }
}
