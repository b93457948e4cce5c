//! The encoders and decoders that the table of formats names. Each `Block`'s layout is its format
//! in GGUF.

pub mod coded;
pub mod fitting;
pub(super) mod floats;
pub mod int4;
pub mod int8;
pub mod mxfp4;
pub mod packing;

use bytemuck::{Pod, cast_slice_mut};

/// Rounds a row in blocks of `N` values.
#[inline(always)]
fn encode_blocks<const N: usize, B: Pod>(
    values: &[f32],
    importance: &[f32],
    out: &mut [u8],
    quantize: impl Fn(&[f32; N], &[f32; N]) -> B,
) {
    let inputs = values.as_chunks().0.iter().zip(importance.as_chunks().0);
    for (out, (run, importance)) in cast_slice_mut(out).iter_mut().zip(inputs) {
        *out = quantize(run, importance);
    }
}

/// Q4_0 and MXFP4 keep the first half of a block's codes in the low nibbles, and its second half in
/// the high ones.
pub fn pack_nibbles(codes: [u8; 32]) -> [u8; 16] {
    std::array::from_fn(|index| codes[index] | (codes[index + 16] << 4))
}

pub fn unpack_nibbles(bytes: &[u8; 16]) -> [u8; 32] {
    let mut codes = [0; 32];
    for (index, byte) in bytes.iter().enumerate() {
        codes[index] = byte & 15;
        codes[index + 16] = byte >> 4;
    }
    codes
}
