// x[token] = table[id] × params.scale, plus its position's row where those are learned, for the ids in this segment of the
// table. One workgroup per token.

@group(0) @binding(2) var<storage, read> positions: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> x: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // An id before this segment wraps round, and is out of range too.
    let row = state.rows[group.y].token - params.first_row;
    if row >= params.rows {
        return;
    }
    for (var half = thread; half < 2u * blocks(); half += THREADS) {
        var row_part = half_block(row, half / 2u, half % 2u) * block_scale(row, half / 2u) * params.scale;
        if params.adds_positions == 1u {
            let at = position_of(group.y) * quads() + half * 4u;
            row_part += mat4x4(positions[at], positions[at + 1u], positions[at + 2u], positions[at + 3u]);
        }
        for (var quad = 0u; quad < 4u && half * 4u + quad < quads(); quad++) {
            x[group.y * quads() + half * 4u + quad] = row_part[quad];
        }
    }
}
