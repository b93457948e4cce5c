// Reads an f32 matrix.

@group(0) @binding(4) var<storage, read> values: array<vec4<f32>>;
const AFTER_WEIGHTS = 5;

// 16 columns: the first or the second half of a block. The weights are half_block × block_scale.
fn half_block(row: u32, block: u32, half: u32) -> mat4x4<f32> {
    let at = (panel_block(row, block) * 2u + half) * 32u + row % 8u;
    return mat4x4(values[at], values[at + 8u], values[at + 16u], values[at + 24u]);
}

fn block_scale(row: u32, block: u32) -> f32 {
    return 1.0;
}
