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
    type Activations = Activations;

    const GROUPS: usize = COLUMNS / 2;
    const PAIRS: usize = 1;

    fn put(&mut self, row: usize, block: &int8::Block) {
        self.scales[row] = block.scale;
        self.pairs
            .iter_mut()
            .zip(block.values.as_chunks().0)
            .for_each(|(pairs, &pair)| pairs[row] = pair);
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(
            &int8::Block {
                scale: self.scales[row],
                values: bytemuck::cast(self.pairs.map(|pairs| pairs[row])),
            }
            .dequantize(),
        );
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> Activations {
        let (rounded, scale) = round_activations(values, i16::MAX);
        Activations::new(rounded, scale, 0)
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, _: usize, group: usize) -> impl AsRef<[V::Pairs]> {
        [v.widen(&self.pairs[group])]
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, _: usize) -> V::Floats {
        v.load_halves(&self.scales)
    }
}
