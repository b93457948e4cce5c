//! Q4_0 and MXFP4 in panels. Their codes multiply activations of 8 bits, sixteen or more in an
//! instruction.
//!
//! Beside the error of 4-bit weights, that of such activations is small, except next to an outlier:
//! GPT-2 has channels a hundred times the others. So a token's few coarsest runs are multiplied
//! again, with what rounding left of them.

use bytemuck::{Pod, Zeroable, cast};
use half::f16;
use photofinish_engine::blocks::{int4, mxfp4};

use super::blocked::{Blocked, COLUMNS, Rounded, round_activations};
use crate::simd::{Bytes, SIMD_WIDTH, Vectors};

/// Of an activation.
pub const MOST: i16 = i8::MAX as i16;

/// A run is coarse if its scale is this many times the usual one of its token.
const COARSE: f32 = 10.0;

/// A group is four bytes of each row's block, so it has eight columns.
const GROUPS: usize = COLUMNS / 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ByteActivations {
    /// Those of a group's low nibbles, then those of its high ones.
    groups: [[Bytes; 2]; GROUPS],
    scale: f32,
    /// It cancels what the levels are raised by. With it, half a sum ends at no more than 16 × 12
    /// × 127.
    start: [i16; 2],
    /// In a remainder, the number of its run, from 1.
    run: u32,
}

impl ByteActivations {
    #[inline(always)]
    fn new(
        values: &[f32],
        raised_by: i16,
        step: f32,
        pair: impl Fn([i16; 4], [i16; 4]) -> [Bytes; 2],
    ) -> Self {
        let (rounded, scale) = round_activations::<COLUMNS>(values, MOST);
        let quads = rounded.as_chunks::<4>().0;
        let total = |first: usize| {
            quads
                .iter()
                .map(|quad| quad[first] + quad[first + 1])
                .sum::<i16>()
        };
        let mut groups = [[Bytes::zeroed(); 2]; GROUPS];
        for (index, group) in groups.iter_mut().enumerate() {
            *group = pair(quads[index], quads[GROUPS + index]);
        }
        Self {
            groups,
            scale: scale * step,
            start: [-raised_by * total(0), -raised_by * total(2)],
            run: 0,
        }
    }
}

/// Gives the coarse runs their remainders, the coarsest first.
fn find_remainders<U: Blocked<Activations = ByteActivations>>(
    values: &[f32],
    runs: &[ByteActivations],
    remainders: &mut [ByteActivations],
) {
    // The bits of a float are nearly its logarithm, so this is nearly the geometric mean.
    let bits = runs.iter().map(|run| u64::from(run.scale.to_bits()));
    let least = COARSE * f32::from_bits((bits.clone().sum::<u64>() / runs.len() as u64) as u32);
    let mut last = (u64::MAX, 0);
    remainders
        .iter_mut()
        .for_each(|remainder| remainder.run = 0);
    for remainder in remainders {
        let next = bits.clone().zip(0..).filter(|&run| run < last).max();
        let Some((_, run)) = next
            .filter(|&(_, run)| runs[run].scale > least)
            .inspect(|&run| last = run)
        else {
            break;
        };
        let values = &values[run * COLUMNS..];
        let (rounded, scale) = round_activations::<COLUMNS>(values, MOST);
        let left: [f32; COLUMNS] =
            std::array::from_fn(|column| values[column] - f32::from(rounded[column]) * scale);
        *remainder = ByteActivations {
            run: run as u32 + 1,
            ..U::prepare(&left)
        };
    }
}

/// What both formats do alike.
macro_rules! in_bytes {
    () => {
        type Activations = ByteActivations;

        const GROUPS: usize = GROUPS;
        const PAIRS: usize = 2;
        const REMAINDERS: usize = 4;

        #[inline(always)]
        fn prepare_remainders(
            values: &[f32],
            runs: &[ByteActivations],
            remainders: &mut [ByteActivations],
        ) {
            find_remainders::<Self>(values, runs, remainders);
        }

        #[inline(always)]
        fn run_of(remainder: &ByteActivations) -> Option<usize> {
            (remainder.run as usize).checked_sub(1)
        }
    };
}

impl Rounded for ByteActivations {
    const ARE_BYTES: bool = true;

    #[inline(always)]
    fn scale(&self) -> f32 {
        self.scale
    }

    #[inline(always)]
    fn start<V: Vectors>(&self, v: V) -> V::Sums {
        v.splat_halves(&self.start)
    }

    #[inline(always)]
    fn dot_add<V: Vectors>(&self, v: V, index: usize, weights: V::Pairs, sums: V::Sums) -> V::Sums {
        v.dot_add_bytes(weights, &self.groups.as_flattened()[index], sums)
    }

    #[inline(always)]
    fn end<V: Vectors>(v: V, sums: V::Sums) -> V::Floats {
        v.to_floats(v.join_halves(sums))
    }
}

/// The bytes of eight blocks, by group and then by row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Nibbles([[[u8; 4]; SIMD_WIDTH]; GROUPS]);

impl Nibbles {
    fn put(&mut self, row: usize, packed: &[u8; COLUMNS / 2]) {
        self.0
            .iter_mut()
            .zip(packed.as_chunks().0)
            .for_each(|(group, &bytes)| group[row] = bytes);
    }

    fn get(&self, row: usize) -> [u8; COLUMNS / 2] {
        cast(self.0.map(|group| group[row]))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Int4Unit {
    scales: [f16; SIMD_WIDTH],
    codes: Nibbles,
}

impl Blocked for Int4Unit {
    type Block = int4::Block;

    in_bytes!();

    fn put(&mut self, row: usize, block: &int4::Block) {
        self.scales[row] = block.scale;
        self.codes.put(row, &block.codes);
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(
            &int4::Block {
                scale: self.scales[row],
                codes: self.codes.get(row),
            }
            .dequantize(),
        );
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> ByteActivations {
        ByteActivations::new(values, 8, 1.0, Bytes::for_nibbles)
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, _: usize, group: usize) -> impl AsRef<[V::Pairs]> {
        v.nibbles(v.load_bytes(&self.codes.0[group]))
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, _: usize) -> V::Floats {
        v.load_halves(&self.scales)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Mxfp4Unit {
    exponents: [u8; SIMD_WIDTH],
    codes: Nibbles,
}

/// Levels are looked up with this added, so that none is negative.
const LEVEL_OFFSET: i8 = 12;
static RAISED_LEVELS: [u8; 16] = {
    let mut raised = [0; 16];
    let mut code = 0;
    while code < 16 {
        raised[code] = (mxfp4::LEVELS[code] + LEVEL_OFFSET) as u8;
        code += 1;
    }
    raised
};

impl Blocked for Mxfp4Unit {
    type Block = mxfp4::Block;

    in_bytes!();

    fn put(&mut self, row: usize, block: &mxfp4::Block) {
        self.exponents[row] = block.exponent;
        self.codes.put(row, &block.codes);
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(
            &mxfp4::Block {
                exponent: self.exponents[row],
                codes: self.codes.get(row),
            }
            .dequantize(),
        );
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> ByteActivations {
        // The levels are twice the values of the codes.
        ByteActivations::new(values, LEVEL_OFFSET.into(), 0.5, |low, high| {
            [Bytes::new(low), Bytes::new(high)]
        })
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, _: usize, group: usize) -> impl AsRef<[V::Pairs]> {
        let bytes = v.load_bytes(&self.codes.0[group]);
        [
            v.look_up(&RAISED_LEVELS, bytes),
            v.look_up(&RAISED_LEVELS, v.shift_right::<4>(bytes)),
        ]
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, _: usize) -> V::Floats {
        v.load_exponents(&self.exponents)
    }
}
