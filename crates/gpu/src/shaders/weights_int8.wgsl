// Reads packed int8 with an f16 scale per 32 weights, a unit of 16 columns at a time. matrix.rs has the layout.

@group(0) @binding(4) var<storage, read> values: array<vec4<u32>>;
@group(0) @binding(5) var<storage, read> scales: array<u32>;
const AFTER_WEIGHTS = 6;

// The weights are unit_values × unit_scale. Unpacking divides each byte by 127, and the scale undoes that.
fn unit_values(row: u32, unit: u32) -> mat4x4<f32> {
    let words = values[(row / 8u * units() + unit) * 8u + row % 8u];
    return mat4x4(unpack4x8snorm(words.x), unpack4x8snorm(words.y), unpack4x8snorm(words.z), unpack4x8snorm(words.w));
}

// Decodes the f16 by hand: unpack2x16float may flush a subnormal scale to zero.
fn unit_scale(row: u32, unit: u32) -> f32 {
    let word = scales[(row / 8u * units() + unit) / 2u * 4u + row % 8u / 2u];
    let bits = (word >> (row % 2u * 16u)) & 0xffffu;
    let normal = bitcast<f32>((bits << 13u) + (112u << 23u));
    return 127.0 * select(normal, f32(bits) / 16777216.0, bits < 1024u);
}
