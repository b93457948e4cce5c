// Reads an f32 matrix of COLUMNS columns, a unit of 16 columns at a time. matrix.rs has the layout.

@group(0) @binding(3) var<storage, read> values: array<vec4<f32>>;
const AFTER_WEIGHTS = 4;

const UNITS = COLUMNS / 16u;

// The weights are unit_values × unit_scale.
fn unit_values(row: u32, unit: u32) -> mat4x4<f32> {
    let at = (row / 8u * UNITS + unit) * 32u + row % 8u;
    return mat4x4(values[at], values[at + 8u], values[at + 16u], values[at + 24u]);
}

fn unit_scale(row: u32, unit: u32) -> f32 {
    return 1.0;
}
