//! MXFP4 weights in blocks of 32: 4-bit floats (E2M1) that share a power of two, laid out as in
//! GGUF.
//!
//! The quantizer tries the powers around the largest weight, and keeps the one whose weighted error
//! is least.

use bytemuck::{Pod, Zeroable};

use super::{encode_blocks, pack_nibbles, unpack_nibbles};
use crate::math;

/// The weights that share a scale.
pub const BLOCK: usize = 32;

/// Twice the value of each code, which makes them whole numbers.
pub const LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    /// A weight is `LEVELS[code] × 2^(exponent − 128)`.
    pub exponent: u8,
    pub codes: [u8; BLOCK / 2],
}

/// The step of `LEVELS`. An exponent of 0, which is far below any weight that matters, reads as no
/// step at all.
#[inline(always)]
pub fn scale(exponent: u8) -> f32 {
    f32::from_bits(u32::from(exponent) << 23) * 0.5
}

/// The code of the level nearest to a magnitude.
#[inline(always)]
fn nearest(scaled: f32) -> i32 {
    [0.5, 1.5, 2.5, 3.5, 5.0, 7.0, 10.0]
        .map(|edge| i32::from(scaled > edge))
        .iter()
        .sum()
}

impl Block {
    pub fn quantize(weights: &[f32; BLOCK], importance: &[f32; BLOCK]) -> Self {
        // With this exponent, the largest weight is from 8 to 16 steps.
        let usual = ((math::max_magnitude(weights).to_bits() >> 23) as u8).clamp(6, 254) - 2;
        let exponents = [usual, usual + 1, usual - 1];
        let gains = exponents.map(|exponent| {
            let step = scale(exponent);
            let inverse = 1.0 / scale(exponent);
            let mut errors = [0.0; BLOCK];
            for ((error, weight), importance) in errors.iter_mut().zip(weights).zip(importance) {
                let code = nearest(weight.abs() * inverse);
                let miss = code.max(2 * code - 4).max(4 * code - 16) as f32 * step - weight.abs();
                *error = importance * miss * miss;
            }
            -math::sum_of(&errors, |error| error)
        });
        let exponent = exponents[math::argmax(&gains)];
        let inverse = 1.0 / scale(exponent);
        let code =
            |weight: f32| nearest(weight.abs() * inverse) as u8 | (u8::from(weight < 0.0) << 3);
        Self {
            exponent,
            codes: pack_nibbles(weights.map(code)),
        }
    }

    pub fn dequantize(&self) -> [f32; BLOCK] {
        let scale = scale(self.exponent);
        unpack_nibbles(&self.codes).map(|code| f32::from(LEVELS[usize::from(code)]) * scale)
    }
}

pub(crate) fn encode(values: &[f32], importance: &[f32], out: &mut [u8]) {
    encode_blocks(values, importance, out, Block::quantize);
}

pub(crate) fn decode(block: &[u8], out: &mut Vec<f32>) {
    out.extend(bytemuck::pod_read_unaligned::<Block>(block).dequantize());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_mxfp4() {
        let mut weights = [0.0; BLOCK];
        weights[0] = 6.0;
        weights[1] = -0.5;
        weights[16] = 3.0;
        let block = Block::quantize(&weights, &[1.0; BLOCK]);
        assert_eq!(bytemuck::bytes_of(&block)[..4], [127, 0x57, 0x09, 0x00]);
        assert_eq!((size_of::<Block>(), block.dequantize()), (17, weights));
        assert_eq!(
            Block::quantize(&[0.0; BLOCK], &[1.0; BLOCK]).dequantize(),
            [0.0; BLOCK]
        );
    }

    #[test]
    fn no_exponent_and_no_code_would_be_nearer() {
        let mut random = fastrand::Rng::with_seed(9);
        for power in -20..20 {
            let weights: [f32; BLOCK] =
                std::array::from_fn(|_| (random.f32() - 0.5) * 1.7f32.powi(power));
            let least_miss = |weight: f32, step: f32| {
                LEVELS
                    .map(|level| (f32::from(level) * step - weight).powi(2))
                    .into_iter()
                    .fold(f32::MAX, f32::min)
            };
            let errors = (1..=254).map(|exponent| {
                weights
                    .iter()
                    .map(|&w| least_miss(w, scale(exponent)))
                    .sum()
            });
            let back = Block::quantize(&weights, &[1.0; BLOCK]).dequantize();
            let found: f32 = weights
                .iter()
                .zip(back)
                .map(|(weight, back)| (weight - back).powi(2))
                .sum();
            assert!(found <= errors.fold(f32::MAX, f32::min) * 1.0001);
        }
    }
}
