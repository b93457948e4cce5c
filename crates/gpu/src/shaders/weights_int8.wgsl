// Reads packed int8, a unit of 16 columns at a time. matrix.rs has the layout.

@group(0) @binding(4) var<storage, read> values: array<vec4<u32>>;

// The weights are unit_values × unit_scale. Unpacking divides each byte by 127, and the scale undoes that.
fn unit_values(row: u32, unit: u32) -> mat4x4<f32> {
    let words = values[(row / 8u * units() + unit) * 8u + row % 8u];
    return mat4x4(unpack4x8snorm(words.x), unpack4x8snorm(words.y), unpack4x8snorm(words.z), unpack4x8snorm(words.w));
}

fn unit_scale(row: u32, unit: u32) -> f32 {
    return 127.0 * half_scale(row, unit);
}
