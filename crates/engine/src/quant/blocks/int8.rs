//! Int8 weights in blocks of 32. The layout is GGUF's Q8_0.
//!
//! A weight comes back within half a scale of its value, and the scale is the block's largest
//! magnitude ÷ 127.

use bytemuck::{Pod, Zeroable};
use half::f16;

use super::encode_blocks;
use crate::math;

/// The weights that share a scale.
pub const BLOCK: usize = 32;

/// The largest weight whose scale fits in an f16.
pub const MAX_WEIGHT: f32 = 65504.0 * 127.0;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    pub scale: f16,
    /// Ours are from −127 to 127. A file from elsewhere may have −128.
    pub values: [i8; BLOCK],
}

impl Block {
    pub fn quantize(weights: &[f32; BLOCK]) -> Self {
        let exact = math::max_magnitude(weights) / 127.0;
        // Rounding the scale up keeps the largest weight in range, also where f16 is coarse.
        let mut scale = f16::from_f32(exact);
        if scale.to_f32() < exact {
            scale = f16::from_bits(scale.to_bits() + 1);
        }
        let inverse = if exact > 0.0 {
            1.0 / scale.to_f32()
        } else {
            0.0
        };
        let mut values = [0; BLOCK];
        for (value, weight) in values.iter_mut().zip(weights) {
            *value = math::round(weight * inverse) as i8;
        }
        Self { scale, values }
    }

    pub fn dequantize(&self) -> [f32; BLOCK] {
        let scale = self.scale.to_f32();
        self.values.map(|value| f32::from(value) * scale)
    }
}

pub(crate) fn encode(values: &[f32], importance: &[f32], out: &mut [u8]) {
    encode_blocks(values, importance, out, |run, _| Block::quantize(run));
}

pub(crate) fn decode(block: &[u8], out: &mut Vec<f32>) {
    out.extend(bytemuck::pod_read_unaligned::<Block>(block).dequantize());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_q8_0() {
        let mut weights = [0.0; BLOCK];
        weights[..3].copy_from_slice(&[127.0, -127.0, 2.4]);
        let block = Block::quantize(&weights);
        assert_eq!(size_of::<Block>(), 34);
        assert_eq!(
            bytemuck::bytes_of(&block)[..6],
            [0x00, 0x3c, 0x7f, 0x81, 0x02, 0x00]
        );
    }

    #[test]
    fn the_error_is_at_most_half_a_scale() {
        let mut random = fastrand::Rng::with_seed(1);
        for exponent in -30..22 {
            for _ in 0..50 {
                let weights =
                    std::array::from_fn(|_| (random.f32() * 2.0 - 1.0) * 2f32.powi(exponent));
                let block = Block::quantize(&weights);
                let scale = block.scale.to_f32();
                assert!(scale <= math::max_magnitude(&weights) / 127.0 * 1.001 + 6e-8);
                assert!(!block.values.contains(&-128));
                for (weight, back) in weights.iter().zip(block.dequantize()) {
                    assert!(
                        (weight - back).abs() <= scale * 0.5001,
                        "{weight} came back as {back}"
                    );
                }
            }
        }
    }

    #[test]
    fn zeros_stay_zeros() {
        assert_eq!(Block::quantize(&[0.0; BLOCK]).dequantize(), [0.0; BLOCK]);
    }
}
