//! Rounds a matrix to a coded format, run by run. A run's scale is chosen once the errors before it
//! have been made up for.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayViewMut1, s};
use photofinish_engine::blocks::coded::{Coding, Parts};
use photofinish_engine::blocks::packing::Packer;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::threads::each_run;
use photofinish_engine::{Error, Format};

use crate::feedback::{Feedback, view_mut};

/// The rows that are rounded together. They stay in the processor's cache.
const ROWS: usize = 64;

/// Only a coded format gets the feedback. For another, `plain` says what each column counts.
pub fn round(
    values: &[f32],
    format: Format,
    feedback: &Feedback,
    plain: &Feedback,
) -> Result<Matrix, Error> {
    let Some(packer) = format.packer() else {
        return Matrix::quantize(values, &plain.importance, format);
    };
    let columns = feedback.order.len();
    let row = format.bytes(columns);
    let mut bytes = vec![0; format.bytes(values.len())];
    each_run(&mut bytes, row, &|first, bytes| {
        for (out, values) in bytes
            .chunks_mut(ROWS * row)
            .zip(values[first * columns..].chunks(ROWS * columns))
        {
            let rows = values.chunks(columns).take(out.len() / row);
            let mut ordered: Vec<f32> = rows
                .flat_map(|row| feedback.order.iter().map(|&column| row[column]))
                .collect();
            round_rows(&mut ordered, format, packer, feedback, out);
        }
    });
    Matrix::of_bytes(&bytes, columns, format)
}

/// `values` are in the feedback's order, and take on the errors as it goes.
fn round_rows(
    values: &mut [f32],
    format: Format,
    packer: Packer,
    feedback: &Feedback,
    out: &mut [u8],
) {
    let columns = feedback.order.len();
    let block = format.block();
    for first in (0..columns).step_by(block) {
        let blocks = round_blocks(values, first..first + block, packer.coding, feedback);
        let start = format.bytes(feedback.order[first] / block * block);
        for (parts, row) in blocks.iter().zip(out.chunks_mut(format.bytes(columns))) {
            packer.pack(parts, &mut row[start..][..format.block_bytes()]);
        }
    }
}

/// Rounds these columns of each row, which are one block.
fn round_blocks(
    values: &mut [f32],
    block: Range<usize>,
    coding: &Coding,
    feedback: &Feedback,
) -> Vec<Parts> {
    let columns = feedback.order.len();
    let importance = &feedback.importance[block.clone()];
    let begin = |row: &[f32]| coding.begin_block(&row[block.clone()], importance);
    let mut blocks: Vec<Parts> = values.chunks(columns).map(begin).collect();
    let mut errors = Array2::zeros((blocks.len(), coding.run));
    for start in block.clone().step_by(coding.run) {
        let end = start + coding.run;
        let run = Run::new(start..end, block.len(), coding, feedback);
        let rows = values.chunks_mut(columns).zip(&mut blocks);
        for ((row, parts), errors) in rows.zip(errors.rows_mut()) {
            run.round(&mut row[start..end], parts, errors);
        }
        if let Some(shares) = &feedback.shares {
            let shares = shares.slice(s![start..end, end..]);
            let mut later = view_mut(values, columns).slice_move(s![.., end..]);
            general_mat_mul(-1.0, &errors, &shares, 1.0, &mut later);
        }
    }
    blocks
}

/// The columns that share a scale.
struct Run<'a> {
    coding: &'a Coding,
    /// Where each column is stored in its block.
    places: Vec<usize>,
    importance: &'a [f32],
    /// By column: how much of its error each of the run's columns takes on.
    shares: Option<Vec<f32>>,
}

impl<'a> Run<'a> {
    fn new(
        columns: Range<usize>,
        block: usize,
        coding: &'a Coding,
        feedback: &'a Feedback,
    ) -> Self {
        let shares = feedback.shares.as_ref().map(|shares| {
            let own = shares.slice(s![columns.clone(), columns.clone()]);
            own.iter().copied().collect()
        });
        let order = &feedback.order[columns.clone()];
        Self {
            coding,
            places: order.iter().map(|column| column % block).collect(),
            importance: &feedback.importance[columns],
            shares,
        }
    }

    fn round(&self, values: &mut [f32], parts: &mut Parts, mut errors: ArrayViewMut1<'_, f32>) {
        let length = self.coding.run;
        let index = self.places[0] / length;
        let grid = self.coding.fit_run(parts, index, values, self.importance);
        for at in 0..length {
            let (code, rounded) = grid.nearest(values[at]);
            let error = values[at] - rounded;
            parts.codes[self.places[at]] = code;
            errors[at] = error;
            if let Some(shares) = &self.shares {
                for (value, share) in values.iter_mut().zip(&shares[at * length..]) {
                    *value -= error * share;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::feedback::{Moments, view};

    const COLUMNS: usize = 512;

    fn coded_formats() -> impl Iterator<Item = Format> {
        Format::ALL
            .iter()
            .copied()
            .filter(|format| format.packer().is_some())
    }

    fn normal(random: &mut fastrand::Rng, count: usize) -> Vec<f32> {
        (0..count)
            .map(|_| (0..12).map(|_| random.f32()).sum::<f32>() - 6.0)
            .collect()
    }

    #[test]
    fn each_format_has_the_error_of_its_bits_and_feedback_lowers_what_reaches_the_output() {
        let mut random = fastrand::Rng::with_seed(1);
        let weights = normal(&mut random, 70 * COLUMNS);
        let mixing = normal(&mut random, 40 * COLUMNS);
        let mut inputs = |count: usize| {
            let common = view(&normal(&mut random, count * 40), 40).dot(&view(&mixing, COLUMNS));
            common + view(&normal(&mut random, count * COLUMNS), COLUMNS)
        };
        let mut moments = Moments::new(COLUMNS);
        let held_out = inputs(100);
        moments.add(inputs(2000).as_slice().unwrap());
        let plain = Feedback::none(&moments);
        let feedback = Feedback::of(&moments).unwrap();
        for format in coded_formats() {
            let errors = |feedback| {
                round(&weights, format, feedback, &plain)
                    .unwrap()
                    .errors(weights.clone())
            };
            let reaching = |errors: &[f32]| view(errors, COLUMNS).dot(&held_out.t()).pow2().sum();
            let alone = errors(&plain);
            let together = errors(&feedback);
            // The least for any fixed steps on a normal distribution is 0.0115 in 4 bits, and about
            // 0.3 times that for each bit more.
            let error = view(&alone, COLUMNS).pow2().mean().unwrap();
            let bits = format.coding().unwrap().bits as i32;
            assert!(error < 0.0075 * 0.26f32.powi(bits - 4), "{format}: {error}");
            assert!(
                reaching(&together) < reaching(&alone) / 2.0,
                "{format}: {} and {}",
                reaching(&together),
                reaching(&alone)
            );
        }
    }

    #[test]
    fn rows_of_zeros_or_of_one_value_come_back() {
        let plain = Feedback::none(&Moments::new(COLUMNS));
        let weights = [0.0, -0.37, 1e-20]
            .map(|value| vec![value; COLUMNS])
            .concat();
        for format in coded_formats() {
            let errors = round(&weights, format, &plain, &plain)
                .unwrap()
                .errors(weights.clone());
            assert!(errors.iter().all(|error| error.abs() < 0.005), "{format}");
        }
    }
}
