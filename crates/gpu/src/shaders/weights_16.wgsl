// Reads a matrix of f16, or of bf16 if IS_BFLOAT. A load's first four columns are in the low halves of its words.

@group(0) @binding(4) var<storage, read> values: array<vec4<u32>>;
const AFTER_WEIGHTS = 5;

fn widened(words: vec4<u32>) -> vec4<f32> {
    if IS_BFLOAT == 1u {
        return bitcast<vec4<f32>>(words << vec4(16u));
    }
    return from_halves(words);
}

fn half_block(row: u32, block: u32, half: u32) -> mat4x4<f32> {
    let at = (panel_block(row, block) * 2u + half) * 16u + row % 8u;
    let first = values[at];
    let second = values[at + 8u];
    return mat4x4(widened(first), widened(first >> vec4(16u)), widened(second), widened(second >> vec4(16u)));
}

fn block_scale(row: u32, block: u32) -> f32 {
    return 1.0;
}
