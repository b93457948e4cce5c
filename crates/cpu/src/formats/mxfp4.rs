//! MXFP4 in panels. Its levels are looked up in a table, so it does more arithmetic for each weight than Q8_0.

use bytemuck::{Pod, Zeroable};
use photofinish_engine::blocks::mxfp4;

use super::blocked::{Activations, Blocked, COLUMNS, round_activations};
use super::nibbles::Nibbles;
use crate::simd::{SIMD_WIDTH, Vectors};

/// A word of two looked-up levels is never split. As it is, it counts 256 times its high level plus its low one.
/// Shifted left, it counts 256 times its low one, and that column's activation gives the surplus back.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Mxfp4Unit {
    exponents: [u8; SIMD_WIDTH],
    codes: Nibbles,
}

/// Levels are looked up with this added, so that the low one of a word borrows nothing from the high one.
const LEVEL_OFFSET: i8 = 12;
static RAISED_LEVELS: [u8; 16] = {
    let (mut raised, mut code) = ([0; 16], 0);
    while code < 16 {
        raised[code] = (mxfp4::LEVELS[code] + LEVEL_OFFSET) as u8;
        code += 1;
    }
    raised
};

impl Blocked for Mxfp4Unit {
    type Block = mxfp4::Block;

    const GROUPS: usize = COLUMNS / 8;
    const PAIRS: usize = 4;

    fn put(&mut self, row: usize, block: &mxfp4::Block) {
        self.exponents[row] = block.exponent;
        self.codes.put(row, &block.codes, 0);
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(
            &mxfp4::Block { exponent: self.exponents[row], codes: self.codes.get(row, 0) }.dequantize(),
        );
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> Activations {
        let mut adjusted = [0.0; COLUMNS];
        adjusted.copy_from_slice(values);
        for group in adjusted.as_chunks_mut::<8>().0 {
            for column in 0..4 {
                group[column] -= group[column + 4] / 256.0;
            }
        }
        // A sum ends at about 32 × 12 × 256 times this, which fits in an i32.
        let (rounded, scale) = round_activations::<COLUMNS>(&adjusted, 20_000);
        let offset = |(column, value): (usize, i16)| i32::from(value) * if column % 8 < 4 { 256 } else { 257 };
        let start = rounded.into_iter().enumerate().map(offset).sum::<i32>().wrapping_mul(-i32::from(LEVEL_OFFSET));
        Activations::new(rounded, scale / 256.0, start)
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, _: usize, group: usize) -> impl AsRef<[V::Pairs]> {
        let words = v.load_pairs(&self.codes.0[group]);
        let even = v.look_up(&RAISED_LEVELS, words);
        let odd = v.look_up(&RAISED_LEVELS, v.shift_right::<4>(words));
        [v.low_bytes_up(even), v.low_bytes_up(odd), even, odd]
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, _: usize) -> V::Floats {
        let mut scales = [0.0; SIMD_WIDTH];
        scales.iter_mut().zip(self.exponents).for_each(|(scale, exponent)| *scale = mxfp4::scale(exponent));
        v.load(&scales)
    }
}
