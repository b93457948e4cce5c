//! What no pass can outrun: only reading memory, for a token, and only multiplying, for a prompt.

use std::hint::black_box;

use bytemuck::Zeroable;

use crate::kernels::product::cut;
use crate::simd::{Bytes, Kernel, SIMD_WIDTH, Vectors};

/// Memory serves several streams faster than one. More than four gain nothing.
const STREAMS: usize = 4;

/// In bytes. Memory is fetched a whole line at a time, and some processors have longer ones.
const LINE: usize = 64;

/// Has memory deliver the bytes, by loading one of each line. Any arithmetic on the rest could be
/// what is timed.
// Browsers optimize a hot function for its next call.
#[inline(never)]
pub fn read(bytes: &[u8]) -> u8 {
    let lines = bytes.as_chunks::<LINE>().0;
    let len = lines.len() / STREAMS;
    let streams = cut(
        std::array::from_fn::<_, STREAMS, _>(|stream| &lines[stream * len..]),
        len,
    );
    let mut seen = 0;
    for line in 0..len {
        for stream in &streams {
            seen ^= stream[line][0];
        }
    }
    black_box(seen)
}

/// A kernel that makes as many multiplications as it is given. The weights stay in registers, and
/// the inputs in the nearest cache. No two products are the same, or a compiler would merge them.
macro_rules! peaks {
    ($($name:ident: $input:ty, $each:literal, $v:ident, $weight:expr, $zero:expr, |$weights:ident, $own:ident, $sums:ident| $step:expr;)*) => {$(
        pub struct $name(pub usize);

        impl Kernel for $name {
            const MULTIPLIES_BYTES: bool = $each == 4;

            #[inline(always)]
            fn run<V: Vectors>(self, $v: V) {
                const STEPS: usize = 64;
                let panels = if V::WIDE { 4 } else { 2 };
                let inputs = black_box([[<$input>::zeroed(); 2]; STEPS]);
                let weights = black_box([$weight; 4]);
                let mut sums = [[$zero; 4]; 2];
                for _ in 0..self.0 / (STEPS * 2 * panels * SIMD_WIDTH * $each) {
                    for inputs in black_box(&inputs) {
                        for token in 0..2 {
                            for panel in 0..panels {
                                let $weights = weights[panel];
                                let $own = &inputs[token];
                                let $sums = sums[token][panel];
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_reaches_every_line_once() {
        for line in 0..3 * STREAMS {
            let mut bytes = [0; 3 * STREAMS * LINE];
            bytes[line * LINE] = 7;
            assert_eq!(read(&bytes), 7, "line {line}");
        }
    }
}
