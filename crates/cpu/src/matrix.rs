//! A weight matrix, and how its product is shared among threads.

use photofinish_engine::{Error, Format, Rows, Shape};

use crate::formats::{self, Factors, Operands, Panels};
use crate::kernels::pointwise::add;
use crate::pool::{Piece, ThreadPool, Tiles};
use crate::simd::{InstructionSet, SIMD_WIDTH};

/// Small pieces even out the threads, and long ones keep memory streaming. A piece's rows are whole
/// tiles.
const PIECE_BYTES: usize = 128 << 10;
const MOST_PIECES_PER_THREAD: usize = 32;
const PIECE_ROWS: usize = 4 * SIMD_WIDTH;

pub struct Matrix {
    pub shape: Shape,
    pub format: Format,
    panels: Box<dyn Panels>,
    set: InstructionSet,
}

impl Matrix {
    pub(crate) fn zeros(shape: Shape, format: Format, set: InstructionSet) -> Result<Self, Error> {
        Ok(Self {
            shape,
            format,
            panels: formats::zeros(shape, format)?,
            set,
        })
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
        self.panels
            .prepare(self.shape.columns, pool, inputs, operands);
    }

    /// `out[token] = self · inputs[token] + bias`, with as many rows as `out` has columns. The bias
    /// can be empty.
    pub fn apply(&self, pool: &ThreadPool, factors: Factors, bias: &[f32], out: Piece<f32>) {
        let rows = out.columns().len();
        let tokens = out.rows().len();
        let bytes = rows * self.format.bytes(self.shape.columns);
        let per_thread = if pool.threads() == 1 {
            1
        } else {
            bytes / pool.threads() / PIECE_BYTES * tokens
        };
        let pieces =
            (pool.threads() * per_thread.min(MOST_PIECES_PER_THREAD)).max(pool.fewest_pieces());
        pool.each(
            Tiles::columns(out, rows.div_ceil(pieces).next_multiple_of(PIECE_ROWS)),
            |mut out| {
                self.multiply(factors, &mut out);
                let bias = bias.get(out.columns()).unwrap_or_default();
                for token in 0..tokens {
                    add(out.row(token), bias);
                }
            },
        );
    }

    /// Fills a piece of the product, on this thread.
    pub fn multiply(&self, factors: Factors, out: &mut Piece<f32>) {
        self.panels.multiply(self.set, factors, out);
    }

    /// Makes as many multiplications as this many of its rows take for one token, and reads
    /// nothing.
    pub fn peak(&self, rows: usize) {
        self.panels.peak(self.set, rows * self.shape.columns);
    }
}

#[cfg(test)]
mod tests {
    use photofinish_engine::{math, self_check};

    use super::*;

    /// A random matrix, and its values row by row as that format holds them.
    fn random_matrix(
        shape: Shape,
        format: Format,
        random: &mut fastrand::Rng,
    ) -> (Matrix, Vec<f32>) {
        // The small rows have scales among f16's subnormal numbers.
        let mut matrix = Matrix::zeros(shape, format, InstructionSet::Base).unwrap();
        let mut values = Vec::new();
        for row in 0..shape.rows {
            let spread = if row % 3 == 2 { 5e-4 } else { 0.5 };
            let rounded =
                self_check::random_matrix(Shape { rows: 1, ..shape }, format, spread, random)
                    .unwrap();
            matrix.write_rows(row, rounded.rows(0..1));
            values.extend(rounded.values(0..1));
        }
        (matrix, values)
    }

    fn times(matrix: &Matrix, inputs: &[f32], threads: usize) -> Vec<f32> {
        let pool = ThreadPool::new(threads);
        let mut operands = Operands::default();
        let Shape { rows, columns } = matrix.shape;
        let mut out = vec![f32::NAN; inputs.len() / columns * rows];
        matrix.prepare(&pool, inputs, &mut operands);
        matrix.apply(
            &pool,
            Factors {
                first_row: 0,
                columns,
                inputs,
                operands: &operands,
            },
            &[],
            Piece::whole(&mut out, rows),
        );
        out
    }

    #[test]
    fn every_tile_on_every_instruction_set_matches_the_scalar_product_at_odd_shapes() {
        let mut random = fastrand::Rng::with_seed(5);
        for &format in Format::ALL {
            for tokens in [1, 2, 3, 4, 5, 9, 33, 70] {
                let shape = Shape {
                    rows: random.usize(1..90),
                    columns: format.block().max(8) * random.usize(1..6),
                };
                let (mut matrix, values) = random_matrix(shape, format, &mut random);
                let inputs: Vec<f32> = (0..tokens * shape.columns)
                    .map(|_| random.f32() * 4.0 - 2.0)
                    .collect();
                let found = times(&matrix, &inputs, random.usize(1..4));
                for set in InstructionSet::available().chain([InstructionSet::Portable]) {
                    matrix.set = set;
                    assert!(
                        times(&matrix, &inputs, 1) == found,
                        "{format} {shape:?} × {tokens}"
                    );
                }
                for index in 0..tokens * shape.rows {
                    let row = &values[index % shape.rows * shape.columns..][..shape.columns];
                    let input = &inputs[index / shape.rows * shape.columns..];
                    let known: f32 = row
                        .iter()
                        .zip(input)
                        .map(|(weight, input)| weight * input)
                        .sum();
                    // An activation is at most 2, and is within half a step of its value.
                    let bound = 1.2 * formats::input_step(format) * math::sum_of(row, f32::abs);
                    assert!(
                        (found[index] - known).abs() <= bound,
                        "{format} {shape:?} × {tokens}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_token_gives_the_same_bits_alone_and_among_others() {
        let mut random = fastrand::Rng::with_seed(6);
        for &format in Format::ALL {
            let (matrix, _) = random_matrix(
                Shape {
                    rows: 45,
                    columns: 512,
                },
                format,
                &mut random,
            );
            let inputs: Vec<f32> = (0..7 * 512).map(|_| random.f32() - 0.5).collect();
            let together = times(&matrix, &inputs, 2);
            for (input, together) in inputs.chunks(512).zip(together.chunks(45)) {
                assert_eq!(times(&matrix, input, 1), together);
            }
        }
    }

    #[test]
    fn the_largest_sums_of_bytes_do_not_overflow() {
        for (format, weight) in [
            (Format::Q4_0, -8.0),
            (Format::Q5_0, -16.0),
            (Format::MXFP4, 6.0),
            (Format::MXFP4, -6.0),
        ] {
            let rounded =
                photofinish_engine::matrix::Matrix::quantize(&[weight; 32], &[1.0; 32], format)
                    .unwrap();
            for set in InstructionSet::available().chain([InstructionSet::Portable]) {
                let mut matrix = Matrix::zeros(rounded.shape, format, set).unwrap();
                matrix.write_rows(0, rounded.rows(0..1));
                let known = 127.0 * rounded.values(0..1).iter().sum::<f32>();
                assert_eq!(
                    times(&matrix, &[[127.0; 32], [-127.0; 32]].concat(), 1),
                    [known, -known],
                    "{format}"
                );
            }
        }
    }

    #[test]
    fn outliers_do_not_drown_the_activations_beside_them() {
        let mut random = fastrand::Rng::with_seed(8);
        for format in [Format::Q4_0, Format::MXFP4, Format::Q4_K, Format::Q5_K] {
            let (matrix, values) = random_matrix(
                Shape {
                    rows: 37,
                    columns: 768,
                },
                format,
                &mut random,
            );
            let mut inputs: Vec<f32> = (0..5 * 768).map(|_| random.f32() - 0.5).collect();
            // Two tokens have them, in unlike runs.
            for (at, value) in [
                (36, 60.0),
                (430, -90.0),
                (496, 200.0),
                (3 * 768 + 767, 150.0),
            ] {
                inputs[at] = value;
            }
            for (input, found) in inputs
                .chunks(768)
                .zip(times(&matrix, &inputs, 2).chunks(37))
            {
                assert_eq!(times(&matrix, input, 1), found);
                for (row, found) in values.chunks(768).zip(found) {
                    let known: f32 = row
                        .iter()
                        .zip(input)
                        .map(|(weight, input)| weight * input)
                        .sum();
                    // Rounded once, the neighbours of an outlier are all lost, which is an error of
                    // about 0.5.
                    assert!(
                        (found - known).abs() < 0.05,
                        "{format}: {found} for {known}"
                    );
                }
            }
        }
    }

    #[test]
    fn rows_read_back_as_written() {
        for &format in Format::ALL {
            let (matrix, values) = random_matrix(
                Shape {
                    rows: 19,
                    columns: 512,
                },
                format,
                &mut fastrand::Rng::with_seed(7),
            );
            let mut found = [0.0; 512];
            for (row, known) in values.chunks(512).enumerate() {
                matrix.read_row(row, &mut found);
                assert_eq!(found, known);
            }
        }
    }
}
