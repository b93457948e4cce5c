//! Reads memory and only adds it up, which no decoding can outrun.

use crate::kernels::product::cut;
use crate::simd::{Kernel, SIMD_WIDTH, Vectors};

/// Memory serves several streams faster than one. More than four gain nothing.
const STREAMS: usize = 4;

pub struct Read<'a>(pub &'a [u8]);

impl Kernel for Read<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        let lines: &[[[[i16; 2]; SIMD_WIDTH]; 2]] = bytemuck::cast_slice(self.0.as_chunks::<64>().0);
        let len = lines.len() / STREAMS;
        let streams = cut(std::array::from_fn::<_, STREAMS, _>(|stream| &lines[stream * len..]), len);
        let mut sums = [v.splat_sums(0); STREAMS];
        for line in 0..len {
            for (sum, stream) in sums.iter_mut().zip(streams) {
                for half in &stream[line] {
                    *sum = v.dot_add(v.load_pairs(half), &[1, 1], *sum);
                }
            }
        }
        std::hint::black_box(sums);
    }
}
