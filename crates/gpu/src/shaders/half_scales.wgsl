// Reads the f16 scale of a block of 32 weights.

@group(0) @binding(5) var<storage, read> scales: array<u32>;
const AFTER_WEIGHTS = 6;

fn half_scale(row: u32, block: u32) -> f32 {
    let half = scales[panel_block(row, block) * 4u + row % 8u / 2u] >> (row % 2u * 16u);
    return from_halves(vec4(half)).x;
}
