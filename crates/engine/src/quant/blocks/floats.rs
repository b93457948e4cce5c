//! The formats in which each value stands alone.

use half::{bf16, f16};

pub fn decode_f32(bytes: &[u8], out: &mut Vec<f32>) {
    out.extend(
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&value| f32::from_le_bytes(value)),
    );
}

pub fn decode_f16(bytes: &[u8], out: &mut Vec<f32>) {
    out.extend(
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&value| f16::from_le_bytes(value).to_f32()),
    );
}

pub fn decode_bf16(bytes: &[u8], out: &mut Vec<f32>) {
    out.extend(
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&value| f32::from_bits(u32::from(u16::from_le_bytes(value)) << 16)),
    );
}

pub fn encode_f32(values: &[f32], _importance: &[f32], out: &mut [u8]) {
    out.copy_from_slice(bytemuck::cast_slice(values));
}

/// The loader refuses a weight beyond the range of f16. One that a correction takes there becomes
/// the largest value.
pub fn encode_f16(values: &[f32], _importance: &[f32], out: &mut [u8]) {
    let rounded = values
        .iter()
        .map(|value| f16::from_f32(value.clamp(-65504.0, 65504.0)).to_le_bytes());
    for (out, bytes) in out.as_chunks_mut().0.iter_mut().zip(rounded) {
        *out = bytes;
    }
}

pub fn encode_bf16(values: &[f32], _importance: &[f32], out: &mut [u8]) {
    for (out, &value) in out.as_chunks_mut().0.iter_mut().zip(values) {
        *out = bf16::from_f32(value).to_le_bytes();
    }
}
