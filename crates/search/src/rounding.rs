//! Rounds a matrix to a coded format, run by run. A run's scale is chosen once the errors before it
//! have been made up for.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, s};
use photofinish_engine::blocks::coded::Parts;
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
    Feedback {
        order,
        importance,
        shares,
    }: &Feedback,
    out: &mut [u8],
) {
    let coding = packer.coding;
    let columns = order.len();
    let block = format.block();
    let mut errors = Array2::zeros((values.len() / columns, coding.run));
    for first in (0..columns).step_by(block) {
        let begin =
            |row: &[f32]| coding.begin_block(&row[first..][..block], &importance[first..][..block]);
        let mut blocks: Vec<Parts> = values.chunks(columns).map(begin).collect();
        for run in (first..first + block)
            .step_by(coding.run)
            .map(|start| start..start + coding.run)
        {
            let within = shares.as_ref().map(|shares| {
                shares
                    .slice(s![run.clone(), run.clone()])
                    .iter()
                    .copied()
                    .collect::<Vec<_>>()
            });
            for ((row, parts), mut errors) in values
                .chunks_mut(columns)
                .zip(&mut blocks)
                .zip(errors.rows_mut())
            {
                let own = &mut row[run.clone()];
                let grid = coding.fit_run(
                    parts,
                    order[run.start] % block / coding.run,
                    own,
                    &importance[run.clone()],
                );
                for at in 0..coding.run {
                    let (code, rounded) = grid.nearest(own[at]);
                    let error = own[at] - rounded;
                    parts.codes[order[run.start + at] % block] = code;
                    errors[at] = error;
                    if let Some(within) = &within {
                        own.iter_mut()
                            .zip(&within[at * coding.run..])
                            .for_each(|(value, share)| *value -= error * share);
                    }
                }
            }
            if let Some(shares) = shares {
                let mut later = view_mut(values, columns).slice_move(s![.., run.end..]);
                general_mat_mul(
                    -1.0,
                    &errors,
                    &shares.slice(s![run.clone(), run.end..]),
                    1.0,
                    &mut later,
                );
            }
        }
        for (parts, row) in blocks.iter().zip(out.chunks_mut(format.bytes(columns))) {
            packer.pack(
                parts,
                &mut row[format.bytes(order[first] / block * block)..][..format.block_bytes()],
            );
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
