//! What no pass can outrun: only reading memory, for a token, and only multiplying, for a prompt.

use std::hint::black_box;

use bytemuck::Zeroable;

use crate::kernels::product::cut;
use crate::simd::{Bytes, Kernel, SIMD_WIDTH, Vectors};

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
        black_box(sums);
    }
}

/// A kernel that makes as many multiplications as it is given. The weights stay in registers, and the inputs in the
/// nearest cache. No two products are the same, or a compiler would merge them.
macro_rules! peaks {
    ($($name:ident: $input:ty, $each:literal, $v:ident, $weight:expr, $zero:expr, |$weights:ident, $own:ident, $sums:ident| $step:expr;)*) => {$(
        pub struct $name(pub usize);

        impl Kernel for $name {
            const MULTIPLIES_BYTES: bool = $each == 4;

            #[inline(always)]
            fn run<V: Vectors>(self, $v: V) {
                const STEPS: usize = 64;
                let (panels, inputs) = (if V::WIDE { 4 } else { 2 }, black_box([[<$input>::zeroed(); 2]; STEPS]));
                let (weights, mut sums) = (black_box([$weight; 4]), [[$zero; 4]; 2]);
                for _ in 0..self.0 / (STEPS * 2 * panels * SIMD_WIDTH * $each) {
                    for inputs in black_box(&inputs) {
                        for token in 0..2 {
                            for panel in 0..panels {
                                let ($weights, $own, $sums) = (weights[panel], &inputs[token], sums[token][panel]);
                                sums[token][panel] = $step;
                            }
                        }
                    }
                }
                black_box(sums);
            }
        }
    )*};
}

peaks! {
    FloatPeak: f32, 1, v, v.splat(1.0), v.splat(0.0), |weights, input, sums| v.mul_add(weights, v.splat(*input), sums);
    WordPeak: [i16; 2], 2, v, v.widen(&[[1; 2]; SIMD_WIDTH]), v.splat_sums(0), |weights, input, sums| v.dot_add(weights, input, sums);
    BytePeak: Bytes, 4, v, v.load_bytes(&[[1; 4]; SIMD_WIDTH]), v.splat_sums(0), |weights, input, sums| v.dot_add_bytes(weights, input, sums);
}
