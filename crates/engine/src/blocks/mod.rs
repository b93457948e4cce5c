//! The block formats of quantized weights, one to a file. Each struct's layout is its format in GGUF.

pub mod int4;
pub mod int8;
pub(crate) mod k_quants;
pub mod mxfp4;

use photofinish_protocol::Precision;

/// The weights that share a scale.
pub const BLOCK: usize = 32;

/// The bytes that `weights` weights take. They are whole blocks.
pub fn bytes(precision: Precision, weights: usize) -> usize {
    weights / BLOCK
        * match precision {
            Precision::F32 => size_of::<[f32; BLOCK]>(),
            Precision::Int8 => size_of::<int8::Block>(),
            Precision::Int4 => size_of::<int4::Block>(),
            Precision::Mxfp4 => size_of::<mxfp4::Block>(),
        }
}

/// Both 4-bit formats keep a block's first half in the low nibbles, and its second half in the high ones.
pub fn pack_nibbles(codes: [u8; BLOCK]) -> [u8; BLOCK / 2] {
    std::array::from_fn(|index| codes[index] | (codes[index + BLOCK / 2] << 4))
}

pub fn unpack_nibbles(bytes: &[u8; BLOCK / 2]) -> [u8; BLOCK] {
    let mut codes = [0; BLOCK];
    for (index, byte) in bytes.iter().enumerate() {
        (codes[index], codes[index + BLOCK / 2]) = (byte & 15, byte >> 4);
    }
    codes
}
