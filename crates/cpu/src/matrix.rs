//! A weight matrix, and how its product is shared among threads.

use photofinish_engine::{Error, Format, Rows, Shape};

use crate::formats::{self, Operands, Panels};
use crate::kernels::pointwise::add;
use crate::pool::{Piece, ThreadPool, Tiles};
use crate::simd::SIMD_WIDTH;

/// Small pieces even out the threads, and long ones keep memory streaming. A piece's rows are whole tiles.
const PIECE_BYTES: usize = 128 << 10;
const MOST_PIECES_PER_THREAD: usize = 32;
const PIECE_ROWS: usize = 4 * SIMD_WIDTH;

pub struct Matrix {
    pub shape: Shape,
    pub format: Format,
    panels: Box<dyn Panels>,
}

impl Matrix {
    pub fn zeros(shape: Shape, format: Format) -> Result<Self, Error> {
        Ok(Self { shape, format, panels: formats::zeros(shape, format)? })
    }

    pub fn bytes(&self) -> &[u8] {
        self.panels.bytes()
    }

    pub fn write_rows(&mut self, first_row: usize, rows: Rows<'_>) {
        self.panels.write_rows(self.shape.columns, first_row, rows);
    }

    pub fn read_row(&self, row: usize, out: &mut [f32]) {
        self.panels.read_row(row, out);
    }

    /// Puts `[tokens, columns]` inputs in the form that every matrix of this format multiplies.
    pub fn prepare(&self, pool: &ThreadPool, inputs: &[f32], operands: &mut Operands) {
        self.panels.prepare(self.shape.columns, pool, inputs, operands);
    }

    /// `out[token] = self · inputs[token] + bias`, once `prepare` has made the operands. The bias can be empty.
    pub fn apply(&self, pool: &ThreadPool, inputs: &[f32], operands: &Operands, bias: &[f32], out: Piece<f32>) {
        let Shape { rows, columns } = self.shape;
        let tokens = inputs.len() / columns;
        let per_thread =
            if pool.threads() == 1 { 1 } else { self.bytes().len() / pool.threads() / PIECE_BYTES * tokens };
        let pieces = pool.threads() * per_thread.clamp(1, MOST_PIECES_PER_THREAD);
        pool.each(Tiles::columns(out, rows.div_ceil(pieces).next_multiple_of(PIECE_ROWS)), |mut out| {
            self.panels.multiply(columns, inputs, operands, &mut out);
            let bias = bias.get(out.columns()).unwrap_or_default();
            (0..tokens).for_each(|token| add(out.row(token), bias));
        });
    }
}

#[cfg(test)]
mod tests {
    use photofinish_engine::{math, matrix};

    use super::*;

    /// A random matrix, and its values row by row as that format holds them.
    fn random_matrix(shape: Shape, format: Format, random: &mut fastrand::Rng) -> (Matrix, Vec<f32>) {
        // The small rows have scales among f16's subnormal numbers.
        let size = |index: usize| if index / shape.columns % 3 == 2 { 1e-3 } else { 1.0 };
        let values: Vec<f32> = (0..shape.rows * shape.columns).map(|i| (random.f32() - 0.5) * size(i)).collect();
        let rounded = matrix::Matrix::quantize(&values, &vec![1.0; shape.columns], format).unwrap();
        let mut matrix = Matrix::zeros(shape, format).unwrap();
        matrix.write_rows(0, rounded.rows(0..shape.rows));
        (matrix, rounded.values(0..shape.rows))
    }

    fn times(matrix: &Matrix, inputs: &[f32], threads: usize) -> (Vec<f32>, Operands) {
        let (pool, mut operands, Shape { rows, columns }) =
            (ThreadPool::new(threads), Operands::default(), matrix.shape);
        let mut out = vec![f32::NAN; inputs.len() / columns * rows];
        matrix.prepare(&pool, inputs, &mut operands);
        matrix.apply(&pool, inputs, &operands, &[], Piece::whole(&mut out, rows));
        (out, operands)
    }

    #[test]
    fn every_tile_matches_the_scalar_product_at_odd_shapes() {
        let mut random = fastrand::Rng::with_seed(5);
        for format in Format::with_kernels() {
            for tokens in [1, 2, 3, 4, 5, 9, 33, 70] {
                let shape = Shape { rows: random.usize(1..90), columns: 32 * random.usize(1..6) };
                let (matrix, values) = random_matrix(shape, format, &mut random);
                let inputs: Vec<f32> = (0..tokens * shape.columns).map(|_| random.f32() * 4.0 - 2.0).collect();
                let (found, operands) = times(&matrix, &inputs, random.usize(1..4));
                let mut portable = vec![f32::NAN; tokens * shape.rows];
                let out = &mut Piece::whole(&mut portable, shape.rows);
                matrix.panels.multiply_without_simd(shape.columns, &inputs, &operands, out);
                for index in 0..tokens * shape.rows {
                    let row = &values[index % shape.rows * shape.columns..][..shape.columns];
                    let input = &inputs[index / shape.rows * shape.columns..];
                    let known: f32 = row.iter().zip(input).map(|(weight, input)| weight * input).sum();
                    // Activations are rounded to 12 bits for int4, and to 16 for the others.
                    let bound = if format == Format::Q4_0 { 6e-4 } else { 4e-5 } * math::sum_of(row, f32::abs);
                    assert!((found[index] - known).abs() <= bound, "{format} {shape:?} × {tokens}");
                    assert!((portable[index] - known).abs() <= bound, "{format} {shape:?} × {tokens}");
                }
            }
        }
    }

    #[test]
    fn a_token_gives_the_same_bits_alone_and_among_others() {
        let mut random = fastrand::Rng::with_seed(6);
        for format in Format::with_kernels() {
            let (matrix, _) = random_matrix(Shape { rows: 45, columns: 96 }, format, &mut random);
            let inputs: Vec<f32> = (0..7 * 96).map(|_| random.f32() - 0.5).collect();
            let together = times(&matrix, &inputs, 2).0;
            for (input, together) in inputs.chunks(96).zip(together.chunks(45)) {
                assert_eq!(times(&matrix, input, 1).0, together);
            }
        }
    }

    #[test]
    fn rows_read_back_as_written() {
        for format in Format::with_kernels() {
            let (matrix, values) =
                random_matrix(Shape { rows: 19, columns: 64 }, format, &mut fastrand::Rng::with_seed(7));
            let mut found = [0.0; 64];
            for (row, known) in values.chunks(64).enumerate() {
                matrix.read_row(row, &mut found);
                assert_eq!(found, known);
            }
        }
    }
}
