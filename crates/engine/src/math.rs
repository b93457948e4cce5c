//! Float routines without branches or library calls, which the compiler turns into vector code.
//!
//! They are always inlined, so that they take on the instruction set of the kernel that calls them.

use crate::Error;

/// Independent partial results in a reduction. The compiler may not reorder a plain float sum.
const PARTIALS: usize = 16;

/// Adding 1.5 × 2²³ leaves a value's nearest integer in the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;

/// The nearest integer, for magnitudes under 2²².
#[inline(always)]
pub fn round(x: f32) -> i32 {
    (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

/// Unlike `f32::max`, this is one vector instruction on every target.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a < b { b } else { a }
}

#[inline(always)]
pub fn smaller(a: f32, b: f32) -> f32 {
    if b < a { b } else { a }
}

/// eˣ with a relative error under 3e-7. The argument is clamped to ±60, which keeps the result,
/// and its products with ordinary values, clear of slow subnormal numbers.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // ln 2 in two parts. The first has so few bits that its product with `n` is exact.
    const LN2_HIGH: f32 = 355.0 / 512.0;
    const LN2_LOW: f32 = (std::f64::consts::LN_2 - LN2_HIGH as f64) as f32;
    let x = smaller(larger(x, -60.0), 60.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = x - n * LN2_HIGH - n * LN2_LOW;
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// ln(1 + eˣ). It is taken in f64, which gives the same f32 on every system.
pub fn softplus(x: f32) -> f32 {
    larger(x, 0.0) + f64::from(-x.abs()).exp().ln_1p() as f32
}

/// The normal distribution's share beyond `|x|`, over `exp(−x² ÷ 2)`. That is Abramowitz and
/// Stegun's 7.1.26, which is within 1.5e-7.
#[inline(always)]
pub fn normal_tail_over_bell(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let series = t
        * (0.254_829_6
            + t * (-0.284_496_74 + t * (1.421_413_7 + t * (-1.453_152 + t * 1.061_405_4))));
    0.5 * series
}

/// `x` times the normal distribution's share below it.
#[inline(always)]
pub fn exact_gelu(x: f32) -> f32 {
    larger(x, 0.0) - x.abs() * normal_tail_over_bell(x) * exp(-0.5 * x * x)
}

/// Folds `term` of each value into `start` with an associative `combine`.
#[inline(always)]
fn reduce(
    values: &[f32],
    start: f32,
    term: impl Fn(f32) -> f32,
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (chunks, rest) = values.as_chunks::<PARTIALS>();
    let mut partials = [start; PARTIALS];
    for chunk in chunks {
        for index in 0..PARTIALS {
            partials[index] = combine(partials[index], term(chunk[index]));
        }
    }
    for index in 0..rest.len() {
        partials[index] = combine(partials[index], term(rest[index]));
    }
    let mut width = PARTIALS / 2;
    while width > 0 {
        for index in 0..width {
            partials[index] = combine(partials[index], partials[index + width]);
        }
        width /= 2;
    }
    partials[0]
}

#[inline(always)]
pub fn sum_of(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    reduce(values, 0.0, term, |a, b| a + b)
}

/// For vectors whose length is a multiple of 8.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut partials = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        for index in 0..8 {
            partials[index] += a[index] * b[index];
        }
    }
    partials.iter().sum()
}

#[inline(always)]
pub fn max(values: &[f32]) -> f32 {
    reduce(values, f32::NEG_INFINITY, |x| x, larger)
}

/// The bits of non-negative floats sort as integers, and an integer maximum may be reordered.
#[inline(always)]
pub fn max_magnitude(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |most, x| most.max(x.abs().to_bits())))
}

pub fn all_finite(values: &[f32]) -> bool {
    max_magnitude(values).is_finite()
}

/// The index of the first largest value.
pub fn argmax(values: &[f32]) -> usize {
    let most = max(values);
    // A search that can stop early is not vectorized, so it runs only over the stretch that has the
    // value.
    let start = values
        .chunks(256)
        .position(|stretch| max(stretch) == most)
        .unwrap_or(0)
        * 256;
    start
        + values[start..]
            .iter()
            .position(|&value| value == most)
            .unwrap_or(0)
}

/// `len` zeros, or an error where a plain allocation would abort.
pub fn zeros<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>, Error> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory {
        megabytes: len.div_ceil(1_000_000) * size_of::<T>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_keeps_its_error_bound() {
        for step in -60_000..=60_000 {
            let x = step as f32 / 1000.0;
            let error = (f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs();
            assert!(error < 3e-7, "exp({x}) is off by {error}");
        }
        assert_eq!(exp(f32::NEG_INFINITY), exp(-60.0));
    }

    #[test]
    fn exact_gelu_has_the_values_of_the_normal_distribution() {
        for (x, share) in [
            (-3.0, 0.001_349_898),
            (-1.0, 0.158_655_25),
            (0.5, 0.691_462_5),
            (2.0, 0.977_249_9),
            (40.0, 1.0),
        ] {
            assert!((exact_gelu(x) / x - share).abs() < 3e-7, "{x}");
        }
    }

    #[test]
    fn reductions_cover_every_length() {
        for len in 1..70 {
            let values: Vec<f32> = (1..=len).map(|value| value as f32).collect();
            assert_eq!(sum_of(&values, |x| 2.0 * x), (len * (len + 1)) as f32);
            assert_eq!(argmax(&values), len - 1);
        }
    }

    #[test]
    fn argmax_finds_the_first_of_equals() {
        for first in [0, 255, 256, 700] {
            let mut values = [-1.0; 900];
            values[first] = 2.0;
            values[899] = 2.0;
            assert_eq!(argmax(&values), first);
        }
    }

    #[test]
    fn finds_values_that_are_not_finite() {
        assert!(all_finite(&[0.0, f32::MAX, f32::MIN]));
        for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert!(!all_finite(&[1.0, bad, 2.0]));
        }
    }

    #[test]
    fn rounds_to_nearest() {
        assert_eq!(
            [-32767.4, -1.6, -0.4, 0.6, 126.51].map(round),
            [-32767, -2, 0, 1, 127]
        );
    }
}
