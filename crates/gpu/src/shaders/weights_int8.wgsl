// Reads packed int8, 16 weights with each load.

@group(0) @binding(4) var<storage, read> values: array<vec4<u32>>;

fn half_block(row: u32, block: u32, half: u32) -> mat4x4<f32> {
    let words = values[(panel_block(row, block) * 2u + half) * 8u + row % 8u];
    return mat4x4(unpack4x8snorm(words.x), unpack4x8snorm(words.y), unpack4x8snorm(words.z), unpack4x8snorm(words.w));
}

// Unpacking divides each byte by 127, and the scale undoes that.
fn block_scale(row: u32, block: u32) -> f32 {
    return 127.0 * half_scale(row, block);
}
