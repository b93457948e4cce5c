//! Int4 weights in blocks of 32. The layout is GGUF's Q4_0.
//!
//! The plain scale maps the largest weight to −8. The quantizer tries others beside it, and keeps
//! the one whose error, weighted by how much each input matters, is least. So that error is at most
//! the plain scale's.

use bytemuck::{Pod, Zeroable};
use half::f16;

use super::{encode_blocks, pack_nibbles, unpack_nibbles};
use crate::math;

/// The weights that share a scale.
pub const BLOCK: usize = 32;

/// What the largest weight may map to. Past the range from −8 to 7, it is clipped for a finer step.
const TARGETS: [f32; 16] = [
    -8.0, -6.6, -7.0, -7.2, -7.4, -7.6, -7.8, -8.2, -8.4, -8.6, -8.8, -9.1, -9.5, 6.8, 7.2, 7.6,
];

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    pub scale: f16,
    /// A weight is `(code − 8) × scale`.
    pub codes: [u8; BLOCK / 2],
}

#[inline(always)]
fn level(scaled: f32) -> i32 {
    math::round(math::smaller(math::larger(scaled, -8.0), 7.0))
}

impl Block {
    /// `importance` is positive.
    pub fn quantize(weights: &[f32; BLOCK], importance: &[f32; BLOCK]) -> Self {
        let size = math::max_magnitude(weights);
        if size < 1e-12 {
            return Self {
                scale: f16::ZERO,
                codes: pack_nibbles([8; BLOCK]),
            };
        }
        let largest = if math::max(weights) == size {
            size
        } else {
            -size
        };
        let inverses = TARGETS.map(|target| target / largest);
        // For given levels, the best scale is `cross ÷ square`, and it takes `cross² ÷ square` off
        // the error.
        let mut cross = [0.0; TARGETS.len()];
        let mut square = [0.0; TARGETS.len()];
        for (weight, importance) in weights.iter().zip(importance) {
            for trial in 0..TARGETS.len() {
                let level = level(weight * inverses[trial]) as f32;
                cross[trial] += importance * level * weight;
                square[trial] += importance * level * level;
            }
        }
        let gains: [f32; TARGETS.len()] =
            std::array::from_fn(|trial| cross[trial] / square[trial] * cross[trial]);
        let best = math::argmax(&gains);
        let scale = f16::from_f32((cross[best] / square[best]).clamp(-65504.0, 65504.0));
        let inverse = if scale == f16::ZERO {
            0.0
        } else {
            1.0 / scale.to_f32()
        };
        Self {
            scale,
            codes: pack_nibbles(weights.map(|weight| (level(weight * inverse) + 8) as u8)),
        }
    }

    pub fn dequantize(&self) -> [f32; BLOCK] {
        let scale = self.scale.to_f32();
        unpack_nibbles(&self.codes).map(|code| (f32::from(code) - 8.0) * scale)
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
    fn the_layout_is_q4_0() {
        let mut weights = [0.0; BLOCK];
        weights[0] = 16.0;
        weights[1] = -14.0;
        weights[16] = 2.0;
        let block = Block::quantize(&weights, &[1.0; BLOCK]);
        assert_eq!(
            bytemuck::bytes_of(&block)[..5],
            [0x00, 0xc0, 0x70, 0x8f, 0x88]
        );
        assert_eq!((size_of::<Block>(), block.dequantize()), (18, weights));
        assert_eq!(
            Block::quantize(&[0.0; BLOCK], &[1.0; BLOCK]).dequantize(),
            [0.0; BLOCK]
        );
    }

    #[test]
    fn the_search_never_loses_to_the_plain_scale_and_wins_on_the_whole() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut searched_total = 0.0;
        let mut plain_total = 0.0;
        for _ in 0..2000 {
            let weights: [f32; BLOCK] = std::array::from_fn(|_| random.f32() + random.f32() - 1.0);
            let importance: [f32; BLOCK] = std::array::from_fn(|_| 0.01 + random.f32().powi(8));
            let error = |back: [f32; BLOCK]| {
                (0..BLOCK)
                    .map(|i| importance[i] * (weights[i] - back[i]).powi(2))
                    .sum()
            };
            let scale = weights
                .into_iter()
                .max_by(|a, b| a.abs().total_cmp(&b.abs()))
                .unwrap()
                / -8.0;
            let plain: f32 = error(weights.map(|weight| (weight / scale).round().min(7.0) * scale));
            let searched: f32 = error(Block::quantize(&weights, &importance).dequantize());
            assert!(searched <= plain * 1.01, "{searched} against {plain}");
            searched_total += searched;
            plain_total += plain;
        }
        assert!(
            searched_total < plain_total * 0.7,
            "{searched_total} against {plain_total}"
        );
    }
}
