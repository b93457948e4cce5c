//! The coordinates in which two bits of a weight say the most about its logit.
//!
//! A state loses its mean, and each column is scaled. A few directions then hold most of what is
//! left of both the states and the rows, and are kept exactly. The rest is rotated at random, which
//! makes each row's values, and the error of their rounding, nearly normal.

use super::{PANEL_ROWS, RUN};
use crate::math;

/// Half are the strongest of the states, and half the strongest of the rows.
pub const DIRECTIONS: usize = 16;

/// One column of a panel's rows, which go through each step side by side.
pub type Column = [f32; PANEL_ROWS];

pub struct Basis {
    pub mean: Vec<f32>,
    /// A row's columns are multiplied by these, and a state's are divided.
    pub scales: Vec<f32>,
    /// `[DIRECTIONS, width]`. They are orthogonal, and each is of length 1 or all zeros.
    pub directions: Vec<f32>,
    /// `[2, padded width]`: those of the rotation's two rounds.
    pub signs: Vec<f32>,
}

impl Basis {
    /// `states` and `rows` are samples, in rows of `width` values.
    pub fn fit(mut states: Vec<f32>, mut rows: Vec<f32>, width: usize) -> Self {
        let mean = column_means(&states, width, |value| value);
        by_column(&mut states, &mean, |value, mean| value - mean);
        let scales = balancing_scales(&states, &rows, width);
        by_column(&mut states, &scales, |value, scale| value / scale);
        by_column(&mut rows, &scales, |value, scale| value * scale);

        let mut random = fastrand::Rng::with_seed(1);
        let mut directions = Vec::new();
        for sample in [&states, &rows] {
            add_strongest(&mut directions, sample, width, &mut random);
        }
        let sign = |_| if random.bool() { 1.0 } else { -1.0 };
        Self {
            mean,
            scales,
            directions,
            signs: (0..2 * width.next_multiple_of(RUN)).map(sign).collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.mean.len()
    }

    /// Takes scaled columns. Returns their parts along the directions, and leaves the rest of them
    /// in `rotated`.
    pub fn split(
        &self,
        columns: &mut Vec<Column>,
        rotated: &mut Vec<Column>,
    ) -> [Column; DIRECTIONS] {
        let mut parts = [[0.0; PANEL_ROWS]; DIRECTIONS];
        let fours = self.directions.chunks(4 * self.width());
        for (parts, directions) in parts.as_chunks_mut().0.iter_mut().zip(fours) {
            *parts = take_out(directions, columns);
        }
        columns.resize(self.width().next_multiple_of(RUN), [0.0; PANEL_ROWS]);
        let (first, second) = self.signs.split_at(columns.len());
        hadamard(columns, first);
        // Each run of the second round gets columns from every run of the first.
        rotated.clear();
        for offset in 0..RUN {
            rotated.extend(columns[offset..].iter().step_by(RUN));
        }
        hadamard(rotated, second);
        parts
    }
}

fn column_means(rows: &[f32], width: usize, term: fn(f32) -> f32) -> Vec<f32> {
    let count = (rows.len() / width) as f32;
    let mut means = vec![0.0; width];
    for row in rows.chunks(width) {
        for (mean, &value) in means.iter_mut().zip(row) {
            *mean += term(value) / count;
        }
    }
    means
}

fn by_column(rows: &mut [f32], operands: &[f32], operation: fn(f32, f32) -> f32) {
    for row in rows.chunks_mut(operands.len()) {
        for (value, &operand) in row.iter_mut().zip(operands) {
            *value = operation(*value, operand);
        }
    }
}

/// The error grows with the length of a row times that of a state. That product is least when each
/// column is as large in one as in the other.
fn balancing_scales(states: &[f32], rows: &[f32], width: usize) -> Vec<f32> {
    let spreads = |sample| {
        let squares = column_means(sample, width, |value| value * value);
        // A sample can leave a column quiet.
        let least = 0.01 * squares.iter().sum::<f32>() / width as f32 + 1e-12;
        squares
            .into_iter()
            .map(move |square| square.max(least).sqrt())
    };
    let scale = |(state, row): (f32, f32)| (state / row).sqrt();
    spreads(states).zip(spreads(rows)).map(scale).collect()
}

/// Adds the directions along which the sample is largest, beside those that there are.
fn add_strongest(
    directions: &mut Vec<f32>,
    sample: &[f32],
    width: usize,
    random: &mut fastrand::Rng,
) {
    const POWER_ITERATIONS: usize = 5;
    for _ in 0..DIRECTIONS / 2 {
        let mut direction: Vec<f32> = (0..width).map(|_| random.f32() - 0.5).collect();
        orthonormalize(&mut direction, directions);
        for _ in 0..POWER_ITERATIONS {
            let mut next = vec![0.0; width];
            for row in sample.chunks(width) {
                add_multiple(&mut next, math::dot(row, &direction), row);
            }
            direction = next;
            orthonormalize(&mut direction, directions);
        }
        directions.extend(direction);
    }
}

fn add_multiple(sum: &mut [f32], factor: f32, values: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// One that lies within the others becomes zeros.
fn orthonormalize(direction: &mut [f32], others: &[f32]) {
    let before = math::dot(direction, direction).sqrt();
    // A second turn takes out what rounding has left.
    for other in others
        .chunks(direction.len())
        .chain(others.chunks(direction.len()))
    {
        add_multiple(direction, -math::dot(direction, other), other);
    }
    let length = math::dot(direction, direction).sqrt();
    let factor = if length > 1e-4 * before {
        1.0 / length
    } else {
        0.0
    };
    for value in direction {
        *value *= factor;
    }
}

/// Subtracts the columns' parts along four directions, and returns those.
// Constant indices unroll into vectors.
#[allow(clippy::needless_range_loop)]
fn take_out(directions: &[f32], columns: &mut [Column]) -> [Column; 4] {
    let width = columns.len();
    let directions: [&[f32]; 4] = std::array::from_fn(|nth| &directions[nth * width..][..width]);
    let mut parts = [[0.0; PANEL_ROWS]; 4];
    for at in 0..width {
        for nth in 0..4 {
            for row in 0..PANEL_ROWS {
                parts[nth][row] += directions[nth][at] * columns[at][row];
            }
        }
    }
    for at in 0..width {
        let mut column = columns[at];
        for nth in 0..4 {
            for row in 0..PANEL_ROWS {
                column[row] -= directions[nth][at] * parts[nth][row];
            }
        }
        columns[at] = column;
    }
    parts
}

/// Of each run, after its signs. It keeps lengths.
fn hadamard(columns: &mut [Column], signs: &[f32]) {
    let norm = (RUN as f32).sqrt().recip();
    for (column, sign) in columns.iter_mut().zip(signs) {
        for value in column {
            *value *= sign * norm;
        }
    }
    for run in columns.chunks_exact_mut(RUN) {
        for half in [1, 2, 4, 8, 16, 32] {
            for pair in run.chunks_exact_mut(2 * half) {
                let (low, high) = pair.split_at_mut(half);
                for (low, high) in low
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(high.as_flattened_mut())
                {
                    let sum = *low + *high;
                    *high = *low - *high;
                    *low = sum;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_is_that_of_the_parts_plus_that_of_the_rotated_rest() {
        let mut random = fastrand::Rng::with_seed(2);
        // One state spans no direction, and 72 columns are no whole number of runs.
        for (width, states) in [(72, 1), (192, 30)] {
            let mut sample = |rows| (0..rows * width).map(|_| random.f32() - 0.3).collect();
            let basis = Basis::fit(sample(states), sample(40), width);
            let values: Vec<f32> = sample(PANEL_ROWS);
            let mut columns = values.as_chunks().0.to_vec();
            let product = |columns: &[Column]| columns.iter().map(|rows| rows[0] * rows[5]).sum();
            let known: f32 = product(&columns);
            let mut rotated = Vec::new();
            let parts = basis.split(&mut columns, &mut rotated);
            assert!((product(&parts) + product(&rotated) - known).abs() < 1e-4);
        }
    }
}
