//! How a file stores a tensor's values.

use half::f16;
use photofinish_protocol::Precision;

use crate::blocks::{self, BLOCK, int4, int8, k_quants, mxfp4};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// One that the kernels run as it is.
    Native(Precision),
    F16,
    Bf16,
    Q4Offset,
    Q5,
    Q5Offset,
    Q4K,
    Q5K,
    Q6K,
}

impl Encoding {
    /// Its name, if it is a quantized one.
    pub fn quantized_name(self) -> Option<&'static str> {
        Some(match self {
            Self::Native(Precision::F32) | Self::F16 | Self::Bf16 => return None,
            Self::Native(precision) => precision.name(),
            Self::Q4Offset => "Q4_1",
            Self::Q5 => "Q5_0",
            Self::Q5Offset => "Q5_1",
            Self::Q4K => "Q4_K",
            Self::Q5K => "Q5_K",
            Self::Q6K => "Q6_K",
        })
    }

    /// The weights in a block, and its bytes.
    pub fn block(self) -> (usize, usize) {
        match self {
            Self::Native(Precision::F32) => (1, 4),
            Self::Native(precision) => (BLOCK, blocks::bytes(precision, BLOCK)),
            Self::F16 | Self::Bf16 => (1, 2),
            Self::Q4Offset => (32, 20),
            Self::Q5 => (32, 22),
            Self::Q5Offset => (32, 24),
            Self::Q4K => (256, 144),
            Self::Q5K => (256, 176),
            Self::Q6K => (256, 210),
        }
    }

    /// The bytes of a tensor, unless its rows are no whole blocks or its size overflows.
    pub fn bytes(self, shape: &[u64]) -> Option<u64> {
        let ((weights, bytes), (columns, outer)) = (self.block(), shape.split_last().unwrap_or((&1, &[])));
        let blocks = columns.is_multiple_of(weights as u64).then_some(columns / weights as u64)?;
        outer.iter().try_fold(blocks.checked_mul(bytes as u64)?, |total, &size| total.checked_mul(size))
    }

    /// The narrowest precision that keeps its values.
    pub fn precision(self) -> Precision {
        match self {
            Self::Native(precision) => precision,
            Self::F16 | Self::Bf16 => Precision::F32,
            _ => Precision::Int8,
        }
    }

    /// Appends the values of whole blocks.
    pub fn decode(self, bytes: &[u8], out: &mut Vec<f32>) {
        use bytemuck::pod_read_unaligned as read;
        let pairs = bytes.as_chunks().0.iter();
        let decode_block: fn(&[u8], &mut Vec<f32>) = match self {
            Self::Native(Precision::F32) => {
                return out.extend(bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)));
            }
            Self::F16 => return out.extend(pairs.map(|&value| f16::from_le_bytes(value).to_f32())),
            Self::Bf16 => {
                return out.extend(pairs.map(|&value| f32::from_bits(u32::from(u16::from_le_bytes(value)) << 16)));
            }
            Self::Native(Precision::Int8) => |block, out| out.extend(read::<int8::Block>(block).dequantize()),
            Self::Native(Precision::Int4) => |block, out| out.extend(read::<int4::Block>(block).dequantize()),
            Self::Native(Precision::Mxfp4) => |block, out| out.extend(read::<mxfp4::Block>(block).dequantize()),
            Self::Q4Offset => k_quants::q4_1,
            Self::Q5 => k_quants::q5_0,
            Self::Q5Offset => k_quants::q5_1,
            Self::Q4K => k_quants::q4_k,
            Self::Q5K => k_quants::q5_k,
            Self::Q6K => k_quants::q6_k,
        };
        bytes.chunks_exact(self.block().1).for_each(|block| decode_block(block, out));
    }
}
