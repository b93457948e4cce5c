//! What the quantized formats share: a unit has a block of each row of a panel, and is multiplied
//! in integers.
//!
//! Most formats round activations to 16 bits, or to as many as their way of unpacking leaves room
//! for, which costs no quality.

use bytemuck::{Pod, Zeroable};
use photofinish_engine::{Sizes, math};

use crate::kernels::product::{Unit, cut};
use crate::simd::{Kernel, Vectors};

/// A loop of up to four turns. The compiler leaves one with a long body rolled, and its sums then
/// go through memory.
macro_rules! unrolled {
    ($index:ident < $count:ident, $body:block) => {
        const { assert!($count <= 4) };
        unrolled!($index, $count, $body, 0 1 2 3)
    };
    ($index:ident, $count:ident, $body:block, $($turn:literal)*) => {$(
        let $index: usize = $turn;
        if $index < $count $body
    )*};
}

/// Of a run, in most formats.
pub const COLUMNS: usize = Sizes::COLUMN_STEP;

/// The activations of a run of columns, as one format's kernel needs them.
pub trait Rounded: Pod + Send + Sync {
    const ARE_BYTES: bool;
    /// How many of a token's runs can be multiplied a second time, with what rounding left of them.
    const REMAINDERS: usize = 0;

    fn scale(&self) -> f32;
    fn total(&self) -> &Total;
    fn total_mut(&mut self) -> &mut Total;
    fn start<V: Vectors>(&self, v: V) -> V::Sums;
    /// Adds the product of the run's weights of this index.
    fn dot_add<V: Vectors>(&self, v: V, index: usize, weights: V::Pairs, sums: V::Sums) -> V::Sums;
    fn end<V: Vectors>(v: V, sums: V::Sums) -> V::Floats;

    /// Of its whole numbers, where a format's levels are lowered.
    #[inline(always)]
    fn sum(&self) -> f32 {
        0.0
    }

    /// Once a token's runs have their activations, which `prepare` has made.
    #[inline(always)]
    fn find_remainders(
        _values: &[f32],
        _runs: &mut [Self],
        _remainders: &mut [Self],
        _prepare: impl Fn(&[f32]) -> Self,
    ) {
    }

    /// The run that it is the remainder of, unless it is unused.
    #[inline(always)]
    fn run(&self) -> Option<usize> {
        None
    }
}

/// What a format's offsets multiply.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Total {
    /// Of a run's activations. In a block of several runs, it is what `pair` counts in.
    pub value: f32,
    /// In such a block's first runs, the rounded totals of two of its runs.
    pub pair: [i16; 2],
}

impl Total {
    #[inline(always)]
    pub fn of(value: f32) -> Self {
        Self {
            value,
            pair: [0; 2],
        }
    }
}

/// In 16-bit words.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Activations {
    pub pairs: [[i16; 2]; COLUMNS / 2],
    pub scale: f32,
    /// What a sum starts from. It cancels the offset of codes that have no sign.
    pub start: i32,
    pub total: Total,
}

impl Activations {
    #[inline(always)]
    pub fn new(values: [i16; COLUMNS], scale: f32, start: i32) -> Self {
        Self {
            pairs: bytemuck::cast(values),
            scale,
            start,
            total: Total::of(0.0),
        }
    }
}

impl Rounded for Activations {
    const ARE_BYTES: bool = false;

    #[inline(always)]
    fn scale(&self) -> f32 {
        self.scale
    }

    #[inline(always)]
    fn total(&self) -> &Total {
        &self.total
    }

    #[inline(always)]
    fn total_mut(&mut self) -> &mut Total {
        &mut self.total
    }

    #[inline(always)]
    fn start<V: Vectors>(&self, v: V) -> V::Sums {
        v.splat_sums(self.start)
    }

    /// A sum ends at no more than 32 × 128 × 32767, which fits in an i32.
    #[inline(always)]
    fn dot_add<V: Vectors>(&self, v: V, index: usize, weights: V::Pairs, sums: V::Sums) -> V::Sums {
        v.dot_add(weights, &self.pairs[index], sums)
    }

    #[inline(always)]
    fn end<V: Vectors>(v: V, sums: V::Sums) -> V::Floats {
        v.to_floats(sums)
    }
}

/// Whole numbers up to `most` for the first `N` values, and their scale.
#[inline(always)]
pub fn round_activations<const N: usize>(values: &[f32], most: i16) -> ([i16; N], f32) {
    let values = &values[..N];
    let scale = math::max_magnitude(values) / f32::from(most);
    let inverse = if scale >= f32::MIN_POSITIVE {
        1.0 / scale
    } else {
        0.0
    };
    let mut rounded = [0; N];
    for (rounded, value) in rounded.iter_mut().zip(values) {
        *rounded = math::round(value * inverse) as i16;
    }
    (rounded, scale)
}

pub trait Blocked: Pod + Sync {
    /// As the engine has it.
    type Block: Pod;
    type Activations: Rounded;

    /// The columns that share a scale, and how many such runs a block has.
    const RUN: usize = COLUMNS;
    const RUNS: usize = 1;
    /// A run is unpacked in this many groups of this many pairs. More pairs than a format needs
    /// only crowd the registers.
    const GROUPS: usize;
    const PAIRS: usize;
    /// Its levels are multiplied less this, so that no sum overflows.
    const LOWERED_BY: u8 = 0;

    fn put(&mut self, row: usize, block: &Self::Block);
    /// `out` is a block long.
    fn get(&self, row: usize, out: &mut [f32]);
    /// `values` is a run long.
    fn prepare(values: &[f32]) -> Self::Activations;
    /// What multiplies the activations' pairs of this group.
    fn unpack<V: Vectors>(&self, v: V, run: usize, group: usize) -> impl AsRef<[V::Pairs]>;
    fn scales<V: Vectors>(&self, v: V, run: usize) -> V::Floats;

    /// Once each run of a block has its activations.
    #[inline(always)]
    fn prepare_block(_runs: &mut [Self::Activations]) {}

    /// What its runs' scales are multiples of.
    #[inline(always)]
    fn block_scales<V: Vectors>(&self, v: V) -> V::Floats {
        v.splat(1.0)
    }

    /// The totals after this block, given those `before`. `partial` has its runs' products, on top
    /// of those if it is one run.
    #[inline(always)]
    fn finish<V: Vectors>(
        &self,
        _: V,
        _runs: &[Self::Activations],
        partial: V::Floats,
        _before: V::Floats,
    ) -> V::Floats {
        partial
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct BlockUnit<U>(pub U);

/// Rounds one token's activations for the format `U`.
pub struct Prepare<'a, U: Blocked>(pub &'a [f32], pub &'a mut [U::Activations]);

impl<U: Blocked> Kernel for Prepare<'_, U> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        let (runs, remainders) = self
            .1
            .split_at_mut(self.1.len() - U::Activations::REMAINDERS);
        for (values, run) in self.0.chunks_exact(U::RUN).zip(&mut *runs) {
            *run = U::prepare(values);
        }
        U::Activations::find_remainders(self.0, runs, remainders, U::prepare);
        runs.chunks_exact_mut(U::RUNS).for_each(U::prepare_block);
    }
}

// The tile indexes by constants so that it unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl<U: Blocked> Unit for BlockUnit<U> {
    type Input = U::Activations;

    const IS_BLOCKED: bool = true;
    const MULTIPLIES_BYTES: bool = U::Activations::ARE_BYTES;

    #[inline(always)]
    fn tile<V: Vectors, const P: usize, const T: usize>(
        v: V,
        panels: [&[Self]; P],
        inputs: [&[U::Activations]; T],
        len: usize,
    ) -> [[V::Floats; P]; T] {
        let panels = cut(panels, len);
        let inputs = cut(inputs, len * U::RUNS);
        let mut totals = [[v.splat(0.0); P]; T];
        for block in 0..len {
            let mut partial = if U::RUNS == 1 {
                totals
            } else {
                [[v.splat(0.0); P]; T]
            };
            for run in 0..U::RUNS {
                let at = block * U::RUNS + run;
                let mut sums = [[v.splat_sums(0); P]; T];
                for t in 0..T {
                    sums[t] = [inputs[t][at].start(v); P];
                }
                for group in 0..U::GROUPS {
                    unrolled!(p < P, {
                        let weights = panels[p][block].0.unpack(v, run, group);
                        for pair in 0..U::PAIRS {
                            for t in 0..T {
                                let index = group * U::PAIRS + pair;
                                let weights = weights.as_ref()[pair];
                                sums[t][p] = inputs[t][at].dot_add(v, index, weights, sums[t][p]);
                            }
                        }
                    });
                }
                for p in 0..P {
                    let scales = panels[p][block].0.scales(v, run);
                    for t in 0..T {
                        let scales = v.mul(scales, v.splat(inputs[t][at].scale()));
                        partial[t][p] = v.mul_add(
                            end::<V, U>(v, &inputs[t][at], sums[t][p]),
                            scales,
                            partial[t][p],
                        );
                    }
                }
            }
            for p in 0..P {
                for t in 0..T {
                    let runs = &inputs[t][block * U::RUNS..][..U::RUNS];
                    totals[t][p] = panels[p][block]
                        .0
                        .finish(v, runs, partial[t][p], totals[t][p]);
                }
            }
        }
        totals
    }

    #[inline(always)]
    fn add_remainders<V: Vectors, const P: usize>(
        v: V,
        panels: [&[Self]; P],
        inputs: &[U::Activations],
        len: usize,
        totals: &mut [V::Floats; P],
    ) {
        for remainder in &inputs[len * U::RUNS..][..U::Activations::REMAINDERS] {
            let Some(run) = remainder.run() else {
                break;
            };
            for p in 0..P {
                let unit = &panels[p][run / U::RUNS].0;
                let product = run_product(v, unit, run % U::RUNS, remainder);
                totals[p] = v.mul_add(product, unit.block_scales(v), totals[p]);
            }
        }
    }
}

/// Without its block's scale and its offset.
#[inline(always)]
fn run_product<V: Vectors, U: Blocked>(
    v: V,
    unit: &U,
    run: usize,
    input: &U::Activations,
) -> V::Floats {
    let mut sums = input.start(v);
    for group in 0..U::GROUPS {
        let weights = unit.unpack(v, run, group);
        for pair in 0..U::PAIRS {
            sums = input.dot_add(v, group * U::PAIRS + pair, weights.as_ref()[pair], sums);
        }
    }
    let scales = v.mul(unit.scales(v, run), v.splat(input.scale()));
    v.mul(end::<V, U>(v, input, sums), scales)
}

/// The product of a run's levels and its whole activations.
#[inline(always)]
fn end<V: Vectors, U: Blocked>(v: V, input: &U::Activations, sums: V::Sums) -> V::Floats {
    let lowered = U::Activations::end(v, sums);
    match U::LOWERED_BY {
        0 => lowered,
        by => v.mul_add(v.splat(input.sum()), v.splat(by.into()), lowered),
    }
}
