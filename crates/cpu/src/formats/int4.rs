//! Q4_0 in panels. Its codes multiply activations of 12 bits.

use bytemuck::{Pod, Zeroable};
use half::f16;
use photofinish_engine::blocks::int4;

use super::blocked::{Activations, Blocked, COLUMNS, round_activations};
use super::nibbles::Nibbles;
use crate::simd::{SIMD_WIDTH, Vectors};

/// Of an activation. One less 16 times another must fit in an i16.
pub const MOST: i16 = i16::MAX / 17;

/// Its nibbles are never masked. A word shifted right by 4n bits is nibble `n` plus 16 times the word shifted by
/// 4 more, so the surplus is taken out of the next pair's activations, once for all rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Int4Unit {
    scales: [f16; SIMD_WIDTH],
    /// The top nibble has its first bit flipped, which makes it `code − 8` with a sign.
    codes: Nibbles,
}

impl Blocked for Int4Unit {
    type Block = int4::Block;

    const GROUPS: usize = COLUMNS / 8;
    const PAIRS: usize = 4;

    fn put(&mut self, row: usize, block: &int4::Block) {
        self.scales[row] = block.scale;
        self.codes.put(row, &block.codes, i16::MIN);
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(
            &int4::Block { scale: self.scales[row], codes: self.codes.get(row, i16::MIN) }.dequantize(),
        );
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> Activations {
        let (rounded, scale) = round_activations::<COLUMNS>(values, MOST);
        let mut unsigned = [0; COLUMNS];
        for (unsigned, rounded) in unsigned.as_chunks_mut::<8>().0.iter_mut().zip(rounded.as_chunks::<8>().0) {
            unsigned[2..].copy_from_slice(&rounded[..6]);
        }
        let pairs: [i16; COLUMNS] = std::array::from_fn(|column| rounded[column] - 16 * unsigned[column]);
        Activations::new(pairs, scale, -8 * unsigned.into_iter().map(i32::from).sum::<i32>())
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, _: usize, group: usize) -> impl AsRef<[V::Pairs]> {
        let words = v.load_pairs(&self.codes.0[group]);
        [words, v.shift_right::<4>(words), v.shift_right::<8>(words), v.shift_right::<12>(words)]
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, _: usize) -> V::Floats {
        v.load_halves(&self.scales)
    }
}
