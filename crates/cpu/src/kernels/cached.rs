//! The forms of cached keys and values. Each is a unit of the product kernel.
//!
//! Integers make attention about twice as fast as floats, since an instruction multiplies and adds
//! twice as many of them.

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use photofinish_engine::math;

use crate::formats::{COLUMNS, round_activations};
use crate::kernels::product::{FloatUnit, Unit, cut};
use crate::simd::{SIMD_WIDTH, Vectors};

/// Of a query, a share, or a key or value of 16 bits. A run's products then fit in an i32.
const MOST: i16 = 8191;

/// Keys are a `[positions, head_width]` matrix of these, and values a `[head_width, positions]` one.
pub trait KvUnit: Unit<Input: Pod> + Pod + Send {
    /// Those of a unit. Its input takes the room of as many floats.
    const COLUMNS: usize;

    /// `units` are those of the key's panel.
    fn put_key(units: &mut [Self], row: usize, key: &[f32]);

    /// What a position's value is kept in multiples of, unless it is kept as it is.
    fn value_scale(_value: &[f32]) -> Option<f32> {
        None
    }

    /// Takes a value's share of a panel, divided by its scale.
    fn put_column(&mut self, column: usize, values: [f32; SIMD_WIDTH]);

    /// Turns whole units' worth of floats into inputs, where they lie.
    #[inline(always)]
    fn round_inputs(_values: &mut [f32]) {}
}

impl<U: FloatUnit> KvUnit for U {
    const COLUMNS: usize = 1;

    fn put_key(units: &mut [Self], row: usize, key: &[f32]) {
        let units: &mut [[U::Value; SIMD_WIDTH]] = cast_slice_mut(units);
        for (unit, &key) in units.iter_mut().zip(key) {
            unit[row] = U::round(key);
        }
    }

    fn put_column(&mut self, _: usize, values: [f32; SIMD_WIDTH]) {
        let stored: &mut [U::Value] = cast_slice_mut(std::slice::from_mut(self));
        for (stored, value) in stored.iter_mut().zip(values) {
            *stored = U::round(value);
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RoundedRun {
    pairs: [[i16; 2]; COLUMNS / 2],
    scale: f32,
    padding: [f32; COLUMNS / 2 - 1],
}

/// Zeros fill up a run that ends with a narrow head.
fn round_run(values: &[f32], most: i16) -> ([i16; COLUMNS], f32) {
    let mut padded = [0.0; COLUMNS];
    padded[..values.len()].copy_from_slice(values);
    round_activations(&padded, most)
}

macro_rules! integer_units {
    ($($unit:ident: $integer:ty, $most:expr, $load:ident;)*) => {$(
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C, align(16))]
        pub struct $unit {
            scales: [f32; SIMD_WIDTH],
            /// By pair of columns, then by row.
            pairs: [[[$integer; 2]; SIMD_WIDTH]; COLUMNS / 2],
        }

        impl KvUnit for $unit {
            const COLUMNS: usize = COLUMNS;

            fn put_key(units: &mut [Self], row: usize, key: &[f32]) {
                for (unit, run) in units.iter_mut().zip(key.chunks(COLUMNS)) {
                    let (rounded, scale) = round_run(run, $most);
                    unit.scales[row] = scale;
                    for (pairs, pair) in unit.pairs.iter_mut().zip(rounded.as_chunks().0) {
                        pairs[row] = pair.map(|value: i16| value as $integer);
                    }
                }
            }

            fn value_scale(value: &[f32]) -> Option<f32> {
                Some(math::max_magnitude(value) / f32::from($most) + f32::MIN_POSITIVE)
            }

            fn put_column(&mut self, column: usize, values: [f32; SIMD_WIDTH]) {
                self.scales = [1.0; SIMD_WIDTH];
                for (pair, value) in self.pairs[column / 2].iter_mut().zip(values) {
                    pair[column % 2] = math::round(value) as $integer;
                }
            }

            #[inline(always)]
            fn round_inputs(values: &mut [f32]) {
                for run in values.as_chunks_mut::<COLUMNS>().0 {
                    let (rounded, scale) = round_activations::<COLUMNS>(run, MOST);
                    let input: &mut RoundedRun = bytemuck::cast_mut(run);
                    input.pairs = bytemuck::cast(rounded);
                    input.scale = scale;
                }
            }
        }

        // The tile indexes by constants so that it unrolls into registers.
        #[allow(clippy::needless_range_loop)]
        impl Unit for $unit {
            type Input = RoundedRun;

            const IS_BLOCKED: bool = true;

            #[inline(always)]
            fn tile<V: Vectors, const P: usize, const T: usize>(
                v: V,
                panels: [&[Self]; P],
                inputs: [&[RoundedRun]; T],
                len: usize,
            ) -> [[V::Floats; P]; T] {
                let panels = cut(panels, len);
                let inputs = cut(inputs, len);
                let mut totals = [[v.splat(0.0); P]; T];
                for run in 0..len {
                    let mut sums = [[v.splat_sums(0); P]; T];
                    for pair in 0..COLUMNS / 2 {
                        for p in 0..P {
                            let cached = v.$load(&panels[p][run].pairs[pair]);
                            for t in 0..T {
                                sums[t][p] = v.dot_add(cached, &inputs[t][run].pairs[pair], sums[t][p]);
                            }
                        }
                    }
                    for p in 0..P {
                        for t in 0..T {
                            let scales = v.mul(v.load(&panels[p][run].scales), v.splat(inputs[t][run].scale));
                            totals[t][p] = v.mul_add(v.to_floats(sums[t][p]), scales, totals[t][p]);
                        }
                    }
                }
                totals
            }
        }
    )*};
}

integer_units! {
    Int16Run: i16, MOST, load_pairs;
    Int8Run: i8, i16::from(i8::MAX), widen;
}
