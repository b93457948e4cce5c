//! Q8_0 in panels. Its bytes are widened, and multiply activations of 16 bits.

use bytemuck::{Pod, Zeroable};
use half::f16;
use photofinish_engine::blocks::int8;

use super::blocked::{Activations, Blocked, COLUMNS, round_activations};
use crate::simd::{SIMD_WIDTH, Vectors};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Int8Unit {
    scales: [f16; SIMD_WIDTH],
    /// By pair of columns, then by row.
    pairs: [[[i8; 2]; SIMD_WIDTH]; COLUMNS / 2],
}

impl Blocked for Int8Unit {
    type Block = int8::Block;

    const PAIRS: usize = 1;

    fn put(&mut self, row: usize, blocks: &[int8::Block], unit: usize) {
        let block = &blocks[unit];
        self.scales[row] = block.scale;
        self.pairs.iter_mut().zip(block.values.as_chunks().0).for_each(|(pairs, &pair)| pairs[row] = pair);
    }

    fn get(&self, row: usize) -> [f32; COLUMNS] {
        int8::Block { scale: self.scales[row], values: bytemuck::cast(self.pairs.map(|pairs| pairs[row])) }.dequantize()
    }

    #[inline(always)]
    fn prepare(values: &[f32; COLUMNS]) -> Activations {
        let (rounded, scale) = round_activations(values, 32767.0);
        Activations { pairs: bytemuck::cast(rounded), scale, start: 0 }
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, group: usize) -> impl AsRef<[V::Pairs]> {
        [v.widen(&self.pairs[group])]
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V) -> V::Floats {
        v.load_halves(&self.scales)
    }
}
