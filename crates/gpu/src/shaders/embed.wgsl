// x[token] = table[id] + positions[position], for the ids in this part of the table. One workgroup per token.

@group(0) @binding(2) var<storage, read> positions: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> x: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // An id before this part wraps round, and is out of range too.
    let row = state.tokens[group.y] - job.first_row;
    if row >= job.rows {
        return;
    }
    for (var unit = thread; unit < units(); unit += THREADS) {
        let weights = unit_values(row, unit) * unit_scale(row, unit);
        let at = (group.y * units() + unit) * 4u;
        let position = ((state.start + group.y) * units() + unit) * 4u;
        x[at] = weights[0] + positions[position];
        x[at + 1u] = weights[1] + positions[position + 1u];
        x[at + 2u] = weights[2] + positions[position + 2u];
        x[at + 3u] = weights[3] + positions[position + 3u];
    }
}
