//! Q1_0, whose weights are a scale and a sign. They multiply activations of 8 bits.

use bytemuck::{Pod, Zeroable, cast};
use half::f16;
use photofinish_engine::blocks::coded::{Parts, Q1_0};

use super::blocked::{Blocked, COLUMNS};
use super::bytes::{ByteActivations, quad_of};
use super::packing::Words;
use crate::simd::{Bytes, SIMD_WIDTH, Vectors};

/// A code is moved to the second bit of its byte, which is its level plus one.
const SECOND_BITS: i16 = 0x0202;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Q10Unit {
    scales: [f16; SIMD_WIDTH],
    /// Bit `i` of a row's four bytes is for the activations' `i`th quad.
    runs: [Words; Q1_0.run / COLUMNS],
}

impl Blocked for Q10Unit {
    type Block = [u8; 18];
    type Activations = ByteActivations;

    const RUNS: usize = Q1_0.run / COLUMNS;
    const GROUPS: usize = 1;
    const PAIRS: usize = 8;

    fn put(&mut self, row: usize, block: &Self::Block) {
        let parts = Q1_0.parts(block);
        self.scales[row] = parts.scale;
        for (words, codes) in self.runs.iter_mut().zip(parts.codes.chunks(COLUMNS)) {
            let quads = codes.as_chunks().0;
            let bits = |index| u32::from_le_bytes(quads[quad_of(index)]) << index;
            words[row] = cast((0..Self::PAIRS).map(bits).sum::<u32>());
        }
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        let mut parts = Parts {
            scale: self.scales[row],
            ..Parts::ZERO
        };
        for (words, codes) in self.runs.iter().zip(parts.codes.chunks_mut(COLUMNS)) {
            let bits: u32 = cast(words[row]);
            let quads = codes.as_chunks_mut().0;
            for index in 0..Self::PAIRS {
                quads[quad_of(index)] = (bits >> index & 0x0101_0101).to_le_bytes();
            }
        }
        Q1_0.values(&parts, out);
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> ByteActivations {
        ByteActivations::new(values, 1, 1.0, |low, high| {
            [Bytes::new(low), Bytes::new(high)]
        })
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, run: usize, _: usize) -> impl AsRef<[V::Pairs]> {
        let bits = v.load_pairs(&self.runs[run]);
        [
            v.mask(v.add_words(bits, bits), SECOND_BITS),
            v.mask(bits, SECOND_BITS),
            v.mask(v.shift_right::<1>(bits), SECOND_BITS),
            v.mask(v.shift_right::<2>(bits), SECOND_BITS),
            v.mask(v.shift_right::<3>(bits), SECOND_BITS),
            v.mask(v.shift_right::<4>(bits), SECOND_BITS),
            v.mask(v.shift_right::<5>(bits), SECOND_BITS),
            v.mask(v.shift_right::<6>(bits), SECOND_BITS),
        ]
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, _: usize) -> V::Floats {
        v.splat(1.0)
    }

    #[inline(always)]
    fn block_scales<V: Vectors>(&self, v: V) -> V::Floats {
        v.load_halves(&self.scales)
    }

    #[inline(always)]
    fn finish<V: Vectors>(
        &self,
        v: V,
        _: &[ByteActivations],
        partial: V::Floats,
        before: V::Floats,
    ) -> V::Floats {
        v.mul_add(self.block_scales(v), partial, before)
    }
}
