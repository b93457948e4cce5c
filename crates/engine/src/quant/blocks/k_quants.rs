//! Reads the formats that other programs mix into their GGUF files. No kernel runs them: they become int8 or f32.

use half::f16;

fn half_at(block: &[u8], offset: usize) -> f32 {
    f16::from_le_bytes([block[offset], block[offset + 1]]).to_f32()
}

/// Bit fields of `width` bits, where each `run` bytes give a run of values per field, lowest field first.
fn field(bytes: &[u8], index: usize, width: usize, run: usize) -> u8 {
    let per_byte = 8 / width;
    (bytes[index / (run * per_byte) * run + index % run] >> (index / run % per_byte * width)) & ((1 << width) - 1)
}

/// A scale, a minimum, and 32 codes of 4 bits.
pub fn q4_1(block: &[u8], out: &mut Vec<f32>) {
    let (scale, minimum) = (half_at(block, 0), half_at(block, 2));
    out.extend((0..32).map(|index| f32::from(field(&block[4..], index, 4, 16)) * scale + minimum));
}

/// 32 fifth bits, then 32 codes of 4 bits.
fn five_bits(bytes: &[u8], index: usize) -> f32 {
    f32::from(field(&bytes[4..], index, 4, 16) | (field(bytes, index, 1, 1) << 4))
}

pub fn q5_0(block: &[u8], out: &mut Vec<f32>) {
    let scale = half_at(block, 0);
    out.extend((0..32).map(|index| (five_bits(&block[2..], index) - 16.0) * scale));
}

pub fn q5_1(block: &[u8], out: &mut Vec<f32>) {
    let (scale, minimum) = (half_at(block, 0), half_at(block, 2));
    out.extend((0..32).map(|index| five_bits(&block[4..], index) * scale + minimum));
}

/// Eight groups of 32, each with a 6-bit multiple of the block's scale and of its offset.
fn in_eight_groups(block: &[u8], out: &mut Vec<f32>, code: impl Fn(usize) -> u8) {
    let packed = &block[4..16];
    for group in 0..8 {
        let [scale, offset] = [0, 1].map(|which| {
            let first = packed[which * 4 + group % 4];
            let multiple =
                if group < 4 { first & 63 } else { (packed[group + 4] >> (which * 4)) & 15 | (first >> 6 << 4) };
            f32::from(multiple) * half_at(block, which * 2)
        });
        out.extend((group * 32..group * 32 + 32).map(|index| f32::from(code(index)) * scale - offset));
    }
}

pub fn q4_k(block: &[u8], out: &mut Vec<f32>) {
    in_eight_groups(block, out, |index| field(&block[16..], index, 4, 32));
}

pub fn q5_k(block: &[u8], out: &mut Vec<f32>) {
    in_eight_groups(block, out, |index| field(&block[48..], index, 4, 32) | (field(&block[16..], index, 1, 32) << 4));
}

/// 256 low nibbles, 256 high pairs of bits, a signed multiple for each 16 weights, and the scale.
pub fn q6_k(block: &[u8], out: &mut Vec<f32>) {
    let scale = half_at(block, 208);
    out.extend((0..256).map(|index| {
        let code = field(block, index, 4, 64) | (field(&block[128..], index, 2, 32) << 4);
        scale * f32::from(block[192 + index / 16] as i8) * (f32::from(code) - 32.0)
    }));
}
