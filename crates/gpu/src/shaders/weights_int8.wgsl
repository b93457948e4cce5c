// Reads packed int8, 16 weights with each load.

@group(0) @binding(4) var<storage, read> values: array<vec4<u32>>;

// unpack4x8snorm would read −128 as −127, and is slower on NVIDIA's GPUs.
fn signed_bytes(word: u32) -> vec4<f32> {
    return vec4<f32>((vec4(bitcast<i32>(word)) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u));
}

fn half_block(row: u32, block: u32, half: u32) -> mat4x4<f32> {
    let words = values[(panel_block(row, block) * 2u + half) * 8u + row % 8u];
    return mat4x4(signed_bytes(words.x), signed_bytes(words.y), signed_bytes(words.z), signed_bytes(words.w));
}

fn block_scale(row: u32, block: u32) -> f32 {
    return half_scale(row, block);
}
