//! The formats in which each value stands alone.

use half::f16;

pub fn decode_f32(bytes: &[u8], out: &mut Vec<f32>) {
    out.extend(bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)));
}

pub fn decode_f16(bytes: &[u8], out: &mut Vec<f32>) {
    out.extend(bytes.as_chunks().0.iter().map(|&value| f16::from_le_bytes(value).to_f32()));
}

pub fn decode_bf16(bytes: &[u8], out: &mut Vec<f32>) {
    out.extend(bytes.as_chunks().0.iter().map(|&value| f32::from_bits(u32::from(u16::from_le_bytes(value)) << 16)));
}

pub fn encode_f32(values: &[f32], _importance: &[f32], out: &mut [u8]) {
    out.copy_from_slice(bytemuck::cast_slice(values));
}
