// Reads an f32 matrix, a unit of 16 columns at a time. matrix.rs has the layout.

@group(0) @binding(4) var<storage, read> values: array<vec4<f32>>;
const AFTER_WEIGHTS = 5;

// The weights are unit_values × unit_scale.
fn unit_values(row: u32, unit: u32) -> mat4x4<f32> {
    let at = (row / 8u * units() + unit) * 32u + row % 8u;
    return mat4x4(values[at], values[at + 8u], values[at + 16u], values[at + 24u]);
}

fn unit_scale(row: u32, unit: u32) -> f32 {
    return 1.0;
}
