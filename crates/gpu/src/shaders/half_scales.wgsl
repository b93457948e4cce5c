// Reads the f16 scale of a block of 32 weights.

@group(0) @binding(5) var<storage, read> scales: array<u32>;
const AFTER_WEIGHTS = 6;

// Decodes it by hand: unpack2x16float may flush a subnormal scale to zero.
fn half_scale(row: u32, block: u32) -> f32 {
    let half = scales[panel_block(row, block) * 4u + row % 8u / 2u] >> (row % 2u * 16u);
    let bits = half & 0x7fffu;
    let size = select(bitcast<f32>((bits << 13u) + (112u << 23u)), f32(bits) / 16777216.0, bits < 1024u);
    return select(size, -size, (half & 0x8000u) != 0u);
}
