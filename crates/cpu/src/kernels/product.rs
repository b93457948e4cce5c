//! The matrix product, for one token or many, in any format.
//!
//! A matrix is cut into panels of eight rows, and each element of a vector sums one row. So no sum
//! crosses elements, and a row is summed in the same order whatever the tile: a token's result does
//! not depend on which other tokens it is computed with.
//!
//! Arrays are walked by index, since their `map` and `zip` can stay calls in WebAssembly.

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use photofinish_engine::math;

use crate::pool::Piece;
use crate::simd::{Kernel, SIMD_WIDTH, Vectors};

/// One column of a panel of floats. All kinds are multiplied in f32, so equal values give equal
/// bits.
pub trait FloatUnit: Pod + Send + Sync {
    type Value: Pod + Into<f32>;

    fn load<V: Vectors>(&self, v: V) -> V::Floats;

    /// The nearest finite value.
    fn round(value: f32) -> Self::Value;
}

macro_rules! float_units {
    ($($unit:ident: $value:ty, $bytes:literal, $load:ident, $round:expr;)*) => {$(
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C, align($bytes))]
        pub struct $unit(pub [$value; SIMD_WIDTH]);

        impl FloatUnit for $unit {
            type Value = $value;

            #[inline(always)]
            fn load<V: Vectors>(&self, v: V) -> V::Floats {
                v.$load(&self.0)
            }

            #[inline(always)]
            fn round(value: f32) -> $value {
                $round(value)
            }
        }
    )*};
}

float_units! {
    F32Unit: f32, 32, load, f32::from;
    F16Unit: f16, 16, load_halves, finite_f16;
    Bf16Unit: bf16, 16, load_bfloats, bf16::from_f32;
}

/// The library's conversion is a call for each value, where the processor has no instruction for it.
#[inline(always)]
fn finite_f16(value: f32) -> f16 {
    /// 2⁻¹¹² moves an exponent to f16's bias, and makes a subnormal number of what is one there.
    const REBIAS: f32 = f32::from_bits((127 - 112) << 23);
    let bits = (math::smaller(value.abs(), f16::MAX.to_f32_const()) * REBIAS).to_bits();
    let rounded = (bits + 0xfff + (bits >> 13 & 1)) >> 13;
    f16::from_bits((value.to_bits() >> 16 & 0x8000 | rounded & 0x7fff) as u16)
}

/// What a panel is a run of.
pub trait Unit: Sized + Sync {
    /// The activations that one unit multiplies, or one run of it.
    type Input: Sync;

    /// Whether it has a scale, and so needs block sums beside the totals.
    const IS_BLOCKED: bool = false;
    const MULTIPLIES_BYTES: bool = false;

    /// `P` panels times `T` tokens, over the first `len` units of each.
    fn tile<V: Vectors, const P: usize, const T: usize>(
        v: V,
        panels: [&[Self]; P],
        inputs: [&[Self::Input]; T],
        len: usize,
    ) -> [[V::Floats; P]; T];

    /// Adds to one token's totals what its inputs have after those of the `len` units.
    #[inline(always)]
    fn add_remainders<V: Vectors, const P: usize>(
        _: V,
        _panels: [&[Self]; P],
        _inputs: &[Self::Input],
        _len: usize,
        _totals: &mut [V::Floats; P],
    ) {
    }
}

// The tiles index by constants so that they unroll into registers.
#[allow(clippy::needless_range_loop)]
impl<U: FloatUnit> Unit for U {
    type Input = f32;

    #[inline(always)]
    fn tile<V: Vectors, const P: usize, const T: usize>(
        v: V,
        panels: [&[Self]; P],
        inputs: [&[f32]; T],
        len: usize,
    ) -> [[V::Floats; P]; T] {
        let panels = cut(panels, len);
        let inputs = cut(inputs, len);
        let mut totals = [[v.splat(0.0); P]; T];
        for column in 0..len {
            for p in 0..P {
                let weights = panels[p][column].load(v);
                for t in 0..T {
                    totals[t][p] = v.mul_add(weights, v.splat(inputs[t][column]), totals[t][p]);
                }
            }
        }
        totals
    }
}

/// Slices of one known length need no bounds checks in the loop over them.
#[inline(always)]
pub fn cut<T, const N: usize>(mut slices: [&[T]; N], len: usize) -> [&[T]; N] {
    for slice in &mut slices {
        *slice = &slice[..len];
    }
    slices
}

/// `out[token][row] = Σ matrix[row][column] × inputs[token][column]`
pub struct Product<'a, 'o, U: Unit> {
    /// Panel `p` starts at `p × stride`.
    pub units: &'a [U],
    pub stride: usize,
    /// The units of each panel that count.
    pub len: usize,
    /// Those of token `t` start at `t × step`.
    pub inputs: &'a [U::Input],
    pub step: usize,
    /// A row for each token, and a column for each row of the matrix.
    pub out: &'a mut Piece<'o, f32>,
}

/// Tokens per sweep over the weights, so that their inputs stay in the second-level cache.
pub const TOKENS_PER_SWEEP: usize = 36;

impl<U: Unit> Kernel for Product<'_, '_, U> {
    const MULTIPLIES_BYTES: bool = U::MULTIPLIES_BYTES;

    #[inline(always)]
    fn run<V: Vectors>(mut self, v: V) {
        let tokens = self.out.rows().len();
        // A screen asks for single panels.
        if tokens == 1 && self.out.columns().len() <= SIMD_WIDTH {
            return self.sweep::<V, 1, 1>(v, 0..1);
        }
        if tokens == 1 {
            return self.sweep::<V, 4, 1>(v, 0..1);
        }
        // Drafts come in these sizes, which would leave much of a tile of three empty.
        let takes_threes = !V::WIDE && U::IS_BLOCKED && !U::MULTIPLIES_BYTES;
        if tokens == 2 || (tokens == 4 && takes_threes) {
            return self.sweep::<V, 2, 2>(v, 0..tokens);
        }
        // So do the heads that share their keys.
        if tokens == 3 && !U::IS_BLOCKED {
            return match V::WIDE {
                true => self.sweep::<V, 2, 3>(v, 0..3),
                false => self.sweep::<V, 1, 3>(v, 0..3),
            };
        }
        for first in (0..tokens).step_by(TOKENS_PER_SWEEP) {
            let sweep = first..tokens.min(first + TOKENS_PER_SWEEP);
            // The largest tiles that stay in registers. Browsers keep several of the sixteen for
            // themselves.
            if V::WIDE {
                self.sweep::<V, 2, 4>(v, sweep);
            } else if takes_threes {
                self.sweep::<V, 1, 3>(v, sweep);
            } else {
                self.sweep::<V, 1, 4>(v, sweep);
            }
        }
    }
}

impl<U: Unit> Product<'_, '_, U> {
    /// A tile that hangs over an edge repeats the last panel or token.
    #[inline(always)]
    fn sweep<V: Vectors, const P: usize, const T: usize>(
        &mut self,
        v: V,
        tokens: std::ops::Range<usize>,
    ) {
        let count = self.out.columns().len().div_ceil(SIMD_WIDTH);
        // The panels of a tile lie far apart. That makes `P` long streams, which memory serves
        // faster than one.
        let spacing = count.div_ceil(P);
        for group in 0..spacing {
            let panels: [usize; P] = std::array::from_fn(|p| (group + p * spacing).min(count - 1));
            for first in tokens.clone().step_by(T) {
                let batch: [usize; T] = std::array::from_fn(|t| (first + t).min(tokens.end - 1));
                let units = tails(self.units, panels, self.stride);
                let inputs = tails(self.inputs, batch, self.step);
                let totals = U::tile(v, units, inputs, self.len);
                for t in 0..T {
                    let mut totals = totals[t];
                    if U::MULTIPLIES_BYTES {
                        U::add_remainders(v, units, inputs[t], self.len, &mut totals);
                    }
                    put(v, self.out.row(batch[t]), panels, totals);
                }
            }
        }
    }
}

/// `all` from each of these multiples of `stride` on.
#[inline(always)]
pub fn tails<T, const N: usize>(all: &[T], indices: [usize; N], stride: usize) -> [&[T]; N] {
    let mut tails = [all; N];
    for n in 0..N {
        tails[n] = &all[indices[n] * stride..];
    }
    tails
}

/// Writes one token's totals. Its row can end inside the last panel.
#[inline(always)]
pub fn put<V: Vectors, const P: usize>(
    v: V,
    row: &mut [f32],
    panels: [usize; P],
    totals: [V::Floats; P],
) {
    for p in 0..P {
        let out = &mut row[panels[p] * SIMD_WIDTH..];
        let totals = v.store(totals[p]);
        match out.first_chunk_mut() {
            Some(whole) => *whole = totals,
            None => out.copy_from_slice(&totals[..out.len()]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_rounded_to_the_nearest_finite_f16() {
        let mut random = fastrand::Rng::with_seed(1);
        for exponent in -14..16 {
            let value = (random.f32() + 1.0) * 2f32.powi(exponent) * [1.0, -1.0][random.usize(..2)];
            assert_eq!(finite_f16(value), f16::from_f32(value), "{value}");
        }
        assert_eq!(
            [1e9, -1e9, 0.0, 3e-7].map(finite_f16),
            [65504.0, -65504.0, 0.0, 3e-7].map(f16::from_f32)
        );
    }
}
