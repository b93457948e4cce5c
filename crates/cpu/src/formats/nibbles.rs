//! Q4_0 and MXFP4 in panels. Their codes multiply activations of 8 bits.

use bytemuck::{Pod, Zeroable, cast};
use half::f16;
use photofinish_engine::blocks::{int4, mxfp4};

use super::blocked::{Blocked, COLUMNS};
use super::bytes::{ByteActivations, GROUPS};
use crate::simd::{Bytes, SIMD_WIDTH, Vectors};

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
    type Activations = ByteActivations;

    const GROUPS: usize = GROUPS;
    const PAIRS: usize = 2;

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
    type Activations = ByteActivations;

    const GROUPS: usize = GROUPS;
    const PAIRS: usize = 2;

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
