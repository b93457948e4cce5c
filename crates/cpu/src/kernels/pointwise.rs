//! The steps that work within one token's vector. The compiler vectorizes them.

use photofinish_engine::{Activation, Norm, NormKind, NormSpec, math};

use crate::simd::{Kernel, Vectors};

pub fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += term);
}

pub fn multiply(products: &mut [f32], factors: &[f32]) {
    products
        .iter_mut()
        .zip(factors)
        .for_each(|(product, factor)| *product *= factor);
}

/// LayerNorm or RMSNorm of `x`.
pub struct Normalize<'a> {
    pub spec: NormSpec,
    pub norm: &'a Norm,
    pub x: &'a [f32],
    pub out: &'a mut [f32],
}

impl Kernel for Normalize<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        let Self { spec, norm, x, out } = self;
        let mean = if spec.kind == NormKind::Layer {
            math::sum_of(x, |x| x) / x.len() as f32
        } else {
            0.0
        };
        let variance = math::sum_of(x, |x| (x - mean) * (x - mean)) / x.len() as f32;
        let scale = 1.0 / (variance + spec.epsilon).sqrt();
        for ((out, x), (gain, bias)) in out.iter_mut().zip(x).zip(norm.gain.iter().zip(&norm.bias))
        {
            *out = (x - mean) * scale * gain + bias;
        }
    }
}

/// Turns each head by the angles whose cosines, then sines, are in `rotation`.
pub fn rotate(heads: &mut [f32], rotation: &[f32]) {
    let (cosines, sines) = rotation.split_at(rotation.len() / 2);
    for head in heads.chunks_mut(rotation.len()) {
        let (first, second) = head.split_at_mut(cosines.len());
        for ((a, b), (cos, sin)) in first.iter_mut().zip(second).zip(cosines.iter().zip(sines)) {
            (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
        }
    }
}

/// In place. Two are `x × sigmoid(…)`, since ½ (1 + tanh y) = 1 ÷ (1 + e⁻²ʸ).
pub struct Activate<'a>(pub Activation, pub &'a mut [f32]);

impl Kernel for Activate<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        const TWICE_ROOT_2_OVER_PI: f32 =
            std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
        match self.0 {
            Activation::Silu => {
                for x in self.1 {
                    *x /= 1.0 + math::exp(-*x);
                }
            }
            Activation::ExactGelu => {
                for x in self.1 {
                    *x = math::exact_gelu(*x);
                }
            }
            Activation::Gelu => {
                for x in self.1 {
                    *x /= 1.0 + math::exp(-TWICE_ROOT_2_OVER_PI * *x * (1.0 + 0.044_715 * *x * *x));
                }
            }
        }
    }
}

/// One token's `Step::Convolve`. `kept` has a row for each position, and ends with room for this
/// one.
pub fn convolve(gates: &[f32], taps: &[f32], kept: &mut [f32], out: &mut [f32]) {
    let width = out.len();
    let own = kept.len() - out.len();
    kept[own..].copy_from_slice(&gates[..width]);
    multiply(&mut kept[own..], &gates[2 * width..]);
    out.fill(0.0);
    let count = taps.len() / width;
    for (tap, row) in (0..count).rev().zip(kept.rchunks(width)) {
        out.iter_mut()
            .zip(row)
            .zip(taps.chunks_exact(count))
            .for_each(|((out, value), taps)| *out += taps[tap] * value);
    }
    multiply(out, &gates[width..]);
}

/// Multiplies each run of `values` by the sigmoid of its own gate.
pub fn gate(values: &mut [f32], gates: &[f32]) {
    for (run, &gate) in values.chunks_mut(values.len() / gates.len()).zip(gates) {
        let share = math::sigmoid(gate);
        for value in run {
            *value *= share;
        }
    }
}
