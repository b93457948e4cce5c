//! What the quantized formats share: a unit of 32 columns for each row of a panel, multiplied in integers.
//!
//! Activations are rounded to 16 bits, or 12 for int4. That costs no quality, which int8 activations would.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use photofinish_engine::{Sizes, math};

use crate::kernels::product::{Unit, cut};
use crate::simd::{Kernel, Vectors};

/// Of a unit. A format with longer blocks spreads each over several units.
pub const COLUMNS: usize = Sizes::COLUMN_STEP;

/// 32 activations, as one format's kernel needs them.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Activations {
    pub pairs: [[i16; 2]; COLUMNS / 2],
    pub scale: f32,
    /// What a sum starts from. It cancels the offset of codes that have no sign.
    pub start: i32,
}

/// Whole numbers up to `most`, and their scale.
#[inline(always)]
pub fn round_activations(values: &[f32; COLUMNS], most: f32) -> ([i16; COLUMNS], f32) {
    let scale = math::max_magnitude(values) / most;
    let inverse = if scale >= f32::MIN_POSITIVE { 1.0 / scale } else { 0.0 };
    let mut rounded = [0; COLUMNS];
    for (rounded, value) in rounded.iter_mut().zip(values) {
        *rounded = math::round(value * inverse) as i16;
    }
    (rounded, scale)
}

pub trait Blocked: Pod + Sync {
    /// As the engine has it.
    type Block: Pod;

    /// The pairs of columns that are unpacked at a time. More than a format needs only crowd the registers.
    const PAIRS: usize;

    /// Takes one of its rows from the blocks of a row of the matrix. `unit` is how many units come before it there.
    fn put(&mut self, row: usize, blocks: &[Self::Block], unit: usize);
    fn get(&self, row: usize) -> [f32; COLUMNS];
    fn prepare(values: &[f32; COLUMNS]) -> Activations;
    /// What multiplies the activations' pairs of this group.
    fn unpack<V: Vectors>(&self, v: V, group: usize) -> impl AsRef<[V::Pairs]>;
    fn scales<V: Vectors>(&self, v: V) -> V::Floats;
}

/// Rounds one token's activations for the format `U`.
pub struct Prepare<'a, U>(pub &'a [f32], pub &'a mut [Activations], pub PhantomData<U>);

impl<U: Blocked> Kernel for Prepare<'_, U> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        for (values, block) in self.0.as_chunks().0.iter().zip(self.1) {
            *block = U::prepare(values);
        }
    }
}

// The tile indexes by constants so that it unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl<U: Blocked> Unit for U {
    type Input = Activations;

    const IS_BLOCKED: bool = true;

    #[inline(always)]
    fn tile<V: Vectors, const P: usize, const T: usize>(
        v: V,
        panels: [&[Self]; P],
        inputs: [&[Activations]; T],
        len: usize,
    ) -> [[V::Floats; P]; T] {
        let (panels, inputs) = (cut(panels, len), cut(inputs, len));
        let mut totals = [[v.splat(0.0); P]; T];
        for block in 0..len {
            // A sum ends at no more than 32 × 128 × 32767, which fits in an i32.
            let mut sums = [[v.splat_sums(0); P]; T];
            for t in 0..T {
                sums[t] = [v.splat_sums(inputs[t][block].start); P];
            }
            for group in 0..COLUMNS / 2 / U::PAIRS {
                for p in 0..P {
                    let weights = panels[p][block].unpack(v, group);
                    for pair in 0..U::PAIRS {
                        for t in 0..T {
                            let activations = &inputs[t][block].pairs[group * U::PAIRS + pair];
                            sums[t][p] = v.dot_add(weights.as_ref()[pair], activations, sums[t][p]);
                        }
                    }
                }
            }
            for p in 0..P {
                let scales = panels[p][block].scales(v);
                for t in 0..T {
                    let scales = v.mul(scales, v.splat(inputs[t][block].scale));
                    totals[t][p] = v.mul_add(v.to_floats(sums[t][p]), scales, totals[t][p]);
                }
            }
        }
        totals
    }
}
