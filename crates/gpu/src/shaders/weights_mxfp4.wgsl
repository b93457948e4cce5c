// What MXFP4's codes and scales mean.

@group(0) @binding(5) var<storage, read> exponents: array<u32>;
const AFTER_WEIGHTS = 6;

// For the low nibble of each byte. Three bits stand for 0, 1, 2, 3, 4, 6, 8 and 12, and the fourth is the sign.
// All four are worked out at once, as bytes of one word that never carry into each other.
fn levels(word: u32) -> vec4<f32> {
    let ones = 0x01010101u;
    let upper = (((word >> 2u) & ones) * 3u) & word;
    let sizes = (word & (7u * ones)) + upper + (upper & (upper << 1u) & (2u * ones));
    let signs = (word >> 3u) & ones;
    // Two's complement, on bytes that are offset by 128 so that a negative zero does not carry.
    return unpack4x8snorm((((sizes | (128u * ones)) ^ (signs * 255u)) + signs) ^ (128u * ones));
}

// Unpacking divides each level by 127, and the scale undoes that.
fn block_scale(row: u32, block: u32) -> f32 {
    let word = exponents[panel_block(row, block) * 2u + row % 8u / 4u];
    return 63.5 * bitcast<f32>(((word >> (row % 4u * 8u)) & 0xffu) << 23u);
}
