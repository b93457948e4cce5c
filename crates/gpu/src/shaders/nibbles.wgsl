// Reads 4-bit codes, a whole block with each load. Its first half is in the low nibbles. The format's file has `levels`.

@group(0) @binding(4) var<storage, read> values: array<vec4<u32>>;

fn half_block(row: u32, block: u32, half: u32) -> mat4x4<f32> {
    let words = values[panel_block(row, block) * 8u + row % 8u] >> vec4(half * 4u);
    return mat4x4(levels(words.x), levels(words.y), levels(words.z), levels(words.w));
}
