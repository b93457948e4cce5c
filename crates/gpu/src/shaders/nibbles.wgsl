// Reads 4-bit codes, a unit of 16 columns at a time. matrix.rs has the layout, and the format's file has `levels`.

@group(0) @binding(4) var<storage, read> values: array<vec2<u32>>;

// The weights are unit_values × unit_scale.
fn unit_values(row: u32, unit: u32) -> mat4x4<f32> {
    let words = values[(row / 8u * units() + unit) * 8u + row % 8u];
    return mat4x4(levels(words.x), levels(words.x >> 4u), levels(words.y), levels(words.y >> 4u));
}
