//! Products, norms and GELU on rows of tokens, and their gradients. Threads share out whole rows of
//! a result, so no bit depends on how many there are.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, Axis};
use photofinish_engine::math;
use photofinish_engine::threads::each_run;
use photofinish_search::{view, view_mut};

pub fn add(sums: &mut [f32], terms: &[f32]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term;
    }
}

pub fn sum_rows(rows: &[f32], sums: &mut [f32]) {
    sums.fill(0.0);
    for row in rows.chunks(sums.len()) {
        add(sums, row);
    }
}

/// `out = left · right + keeps × out`
fn product(left: ArrayView2<f32>, right: ArrayView2<f32>, keeps: f32, out: &mut [f32]) {
    let columns = right.ncols();
    each_run(out, columns, &|first, out| {
        let own = left.slice_axis(Axis(0), (first..first + out.len() / columns).into());
        general_mat_mul(1.0, &own, &right, keeps, &mut view_mut(out, columns));
    });
}

pub fn multiply(matrix: &[f32], bias: &[f32], inputs: &[f32]) -> Vec<f32> {
    let columns = matrix.len() / bias.len();
    let mut out = bias.repeat(inputs.len() / columns);
    product(
        view(inputs, columns),
        view(matrix, columns).t(),
        1.0,
        &mut out,
    );
    out
}

/// `rows` are the matrix's, here and below.
pub fn gradient_at_matrix(inputs: &[f32], at_result: &[f32], rows: usize, out: &mut [f32]) {
    product(
        view(at_result, rows).t(),
        view(inputs, out.len() / rows),
        0.0,
        out,
    );
}

pub fn gradient_at_inputs(matrix: &[f32], at_result: &[f32], rows: usize) -> Vec<f32> {
    let columns = matrix.len() / rows;
    let mut out = vec![0.0; at_result.len() / rows * columns];
    product(view(at_result, rows), view(matrix, columns), 0.0, &mut out);
    out
}

/// In place. It returns the slope at each value.
pub fn gelu(values: &mut [f32], width: usize) -> Vec<f32> {
    /// The normal distribution's density at its mean.
    const PEAK: f32 = 0.398_942_3;
    let mut slopes = vec![0.0; values.len()];
    let mut rows: Vec<_> = values
        .chunks_mut(width)
        .zip(slopes.chunks_mut(width))
        .collect();
    each_run(&mut rows, 1, &|_, rows| {
        for (values, slopes) in rows {
            for (x, slope) in values.iter_mut().zip(slopes.iter_mut()) {
                let bell = math::exp(-0.5 * *x * *x);
                let tail = math::normal_tail_over_bell(*x) * bell;
                let below = if *x < 0.0 { tail } else { 1.0 - tail };
                *slope = below + *x * PEAK * bell;
                *x *= below;
            }
        }
    });
    slopes
}

/// The result of a LayerNorm.
pub struct Normalized {
    pub out: Vec<f32>,
    /// The rows before the gain and the bias, and what each was multiplied by to get there.
    standard: Vec<f32>,
    scales: Vec<f32>,
}

impl Normalized {
    pub fn of(mut rows: Vec<f32>, gain: &[f32], bias: &[f32], epsilon: f32) -> Self {
        let width = gain.len() as f32;
        let mut out = Vec::with_capacity(rows.len());
        let mut scales = Vec::new();
        for row in rows.chunks_mut(gain.len()) {
            let mean = math::sum_of(row, |x| x) / width;
            let variance = math::sum_of(row, |x| (x - mean) * (x - mean)) / width;
            let scale = 1.0 / (variance + epsilon).sqrt();
            row.iter_mut().for_each(|x| *x = (*x - mean) * scale);
            out.extend(
                row.iter()
                    .zip(gain)
                    .zip(bias)
                    .map(|((x, gain), bias)| x * gain + bias),
            );
            scales.push(scale);
        }
        Self {
            out,
            standard: rows,
            scales,
        }
    }

    /// Sets the gradient at the gain, and returns that at the rows.
    pub fn backward(&self, gain: &[f32], at_result: &[f32], at_gain: &mut [f32]) -> Vec<f32> {
        let width = gain.len();
        let mut all = at_result.to_vec();
        at_gain.fill(0.0);
        for ((terms, standard), scale) in all
            .chunks_mut(width)
            .zip(self.standard.chunks(width))
            .zip(&self.scales)
        {
            for (((term, x), gain), sum) in
                terms.iter_mut().zip(standard).zip(gain).zip(&mut *at_gain)
            {
                *sum += *term * x;
                *term *= gain;
            }
            // The norm takes away whatever shifts a row or stretches it.
            let shift = math::sum_of(terms, |term| term) / width as f32;
            let stretch = math::dot(terms, standard) / width as f32;
            for (term, x) in terms.iter_mut().zip(standard) {
                *term = (*term - shift - x * stretch) * scale;
            }
        }
        all
    }
}
