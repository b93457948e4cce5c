//! The steps that work within one token's vector. The compiler vectorizes them.

use photofinish_engine::{Norm, math};

use crate::vectors::{Kernel, Vectors};

pub fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// Layer normalization of each row of `x`.
pub fn normalize(norm: &Norm, epsilon: f32, x: &[f32], out: &mut Vec<f32>) {
    let width = norm.gain.len();
    out.clear();
    for row in x.chunks(width) {
        let mean = math::sum_of(row, |x| x) / width as f32;
        let variance = math::sum_of(row, |x| (x - mean) * (x - mean)) / width as f32;
        let scale = 1.0 / (variance + epsilon).sqrt();
        out.extend(
            row.iter().zip(&norm.gain).zip(&norm.bias).map(|((x, gain), bias)| (x - mean) * scale * gain + bias),
        );
    }
}

/// GELU's tanh form in place, using ½ (1 + tanh y) = 1 ÷ (1 + e⁻²ʸ).
pub struct Gelu<'a>(pub &'a mut [f32]);

impl Kernel for Gelu<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        const TWICE_ROOT_2_OVER_PI: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
        for x in self.0 {
            *x /= 1.0 + math::exp(-TWICE_ROOT_2_OVER_PI * *x * (1.0 + 0.044_715 * *x * *x));
        }
    }
}
