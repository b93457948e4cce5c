//! What the quantized formats share: a unit has a block of each row of a panel, and is multiplied in integers.
//!
//! Activations are rounded to 16 bits, or to as many as a format's way of unpacking leaves room for. That costs no
//! quality, which int8 activations would.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use photofinish_engine::{Sizes, math};

use crate::kernels::product::{Unit, cut};
use crate::simd::{Kernel, Vectors};

/// Of a run, in most formats.
pub const COLUMNS: usize = Sizes::COLUMN_STEP;

/// The activations of a run of columns, as one format's kernel needs them.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Activations {
    /// Codes of 5 bits need the most.
    pub pairs: [[i16; 2]; 20],
    pub scale: f32,
    /// What a sum starts from. It cancels the offset of codes that have no sign.
    pub start: i32,
    /// Of all of them, for a format with offsets. In a block of several runs, it is what `totals` count in.
    pub total: f32,
    /// In such a block's first runs, the rounded totals of its runs.
    pub totals: [i16; 2],
}

impl Activations {
    #[inline(always)]
    pub fn new(values: [i16; COLUMNS], scale: f32, start: i32) -> Self {
        let mut activations = Self { scale, start, ..Self::zeroed() };
        activations.pairs[..COLUMNS / 2].copy_from_slice(values.as_chunks().0);
        activations
    }
}

/// Whole numbers up to `most` for the first `N` values, and their scale.
#[inline(always)]
pub fn round_activations<const N: usize>(values: &[f32], most: i16) -> ([i16; N], f32) {
    let values = &values[..N];
    let scale = math::max_magnitude(values) / f32::from(most);
    let inverse = if scale >= f32::MIN_POSITIVE { 1.0 / scale } else { 0.0 };
    let mut rounded = [0; N];
    for (rounded, value) in rounded.iter_mut().zip(values) {
        *rounded = math::round(value * inverse) as i16;
    }
    (rounded, scale)
}

pub trait Blocked: Pod + Sync {
    /// As the engine has it.
    type Block: Pod;

    /// The columns that share a scale, and how many such runs a block has.
    const RUN: usize = COLUMNS;
    const RUNS: usize = 1;
    /// A run is unpacked in this many groups of this many pairs. More pairs than a format needs only crowd the registers.
    const GROUPS: usize;
    const PAIRS: usize;

    fn put(&mut self, row: usize, block: &Self::Block);
    /// `out` is a block long.
    fn get(&self, row: usize, out: &mut [f32]);
    /// `values` is a run long.
    fn prepare(values: &[f32]) -> Activations;
    /// What multiplies the activations' pairs of this group.
    fn unpack<V: Vectors>(&self, v: V, run: usize, group: usize) -> impl AsRef<[V::Pairs]>;
    fn scales<V: Vectors>(&self, v: V, run: usize) -> V::Floats;

    /// Once each run of a block has its activations.
    #[inline(always)]
    fn prepare_block(_runs: &mut [Activations]) {}

    /// The totals after this block, given those `before`. `partial` has its runs' products, on top of those if it is one run.
    #[inline(always)]
    fn finish<V: Vectors>(&self, _: V, _runs: &[Activations], partial: V::Floats, _before: V::Floats) -> V::Floats {
        partial
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct BlockUnit<U>(pub U);

/// Rounds one token's activations for the format `U`.
pub struct Prepare<'a, U>(pub &'a [f32], pub &'a mut [Activations], pub PhantomData<U>);

impl<U: Blocked> Kernel for Prepare<'_, U> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        for (values, run) in self.0.chunks_exact(U::RUN).zip(&mut *self.1) {
            *run = U::prepare(values);
        }
        self.1.chunks_exact_mut(U::RUNS).for_each(U::prepare_block);
    }
}

// The tile indexes by constants so that it unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl<U: Blocked> Unit for BlockUnit<U> {
    type Input = Activations;

    const IS_BLOCKED: bool = true;

    #[inline(always)]
    fn tile<V: Vectors, const P: usize, const T: usize>(
        v: V,
        panels: [&[Self]; P],
        inputs: [&[Activations]; T],
        len: usize,
    ) -> [[V::Floats; P]; T] {
        let (panels, inputs) = (cut(panels, len), cut(inputs, len * U::RUNS));
        let mut totals = [[v.splat(0.0); P]; T];
        for block in 0..len {
            let mut partial = if U::RUNS == 1 { totals } else { [[v.splat(0.0); P]; T] };
            for run in 0..U::RUNS {
                let at = block * U::RUNS + run;
                // A sum ends at no more than 32 × 128 × 32767, which fits in an i32.
                let mut sums = [[v.splat_sums(0); P]; T];
                for t in 0..T {
                    sums[t] = [v.splat_sums(inputs[t][at].start); P];
                }
                for group in 0..U::GROUPS {
                    for p in 0..P {
                        let weights = panels[p][block].0.unpack(v, run, group);
                        for pair in 0..U::PAIRS {
                            for t in 0..T {
                                let activations = &inputs[t][at].pairs[group * U::PAIRS + pair];
                                sums[t][p] = v.dot_add(weights.as_ref()[pair], activations, sums[t][p]);
                            }
                        }
                    }
                }
                for p in 0..P {
                    let scales = panels[p][block].0.scales(v, run);
                    for t in 0..T {
                        let scales = v.mul(scales, v.splat(inputs[t][at].scale));
                        partial[t][p] = v.mul_add(v.to_floats(sums[t][p]), scales, partial[t][p]);
                    }
                }
            }
            for p in 0..P {
                for t in 0..T {
                    let runs = &inputs[t][block * U::RUNS..][..U::RUNS];
                    totals[t][p] = panels[p][block].0.finish(v, runs, partial[t][p], totals[t][p]);
                }
            }
        }
        totals
    }
}
