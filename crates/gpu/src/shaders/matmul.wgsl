// Matrix × matrix. A workgroup of 128 threads makes a tile of 64 rows × 32 tokens, each thread 4 × 4 of it.
// The tile advances 32 columns at a time through workgroup memory, so a weight is unpacked once for 32 tokens.

// [8 quads of columns][64 rows] and [8 quads of columns][32 tokens]
var<workgroup> tile_weights: array<vec4<f32>, 512>;
var<workgroup> tile_inputs: array<vec4<f32>, 256>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // What this thread loads. Rows and tokens past the edge are computed, then dropped.
    let load_row = min(group.x * 64u + thread % 64u, job.rows - 1u);
    let load_input = (group.y * 32u + thread % 32u) * quads() + thread / 32u;
    // What it computes: rows r, r + 16, r + 32, r + 48 for tokens t to t + 3.
    let r = thread % 16u;
    let t = thread / 16u * 4u;

    var sums = mat4x4<f32>();
    for (var block = 0u; block < job.columns / 32u; block++) {
        let unit = block * 2u + thread / 64u;
        let weights = unit_values(load_row, unit) * unit_scale(load_row, unit);
        let slot = thread / 64u * 256u + thread % 64u;
        tile_weights[slot] = weights[0];
        tile_weights[slot + 64u] = weights[1];
        tile_weights[slot + 128u] = weights[2];
        tile_weights[slot + 192u] = weights[3];
        tile_inputs[thread] = input[load_input + block * 8u];
        tile_inputs[thread + 128u] = input[load_input + block * 8u + 4u];
        workgroupBarrier();

        for (var quad = 0u; quad < 8u; quad++) {
            let w = quad * 64u + r;
            let rows = mat4x4(tile_weights[w], tile_weights[w + 16u], tile_weights[w + 32u], tile_weights[w + 48u]);
            let i = quad * 32u + t;
            sums[0] += tile_inputs[i] * rows;
            sums[1] += tile_inputs[i + 1u] * rows;
            sums[2] += tile_inputs[i + 2u] * rows;
            sums[3] += tile_inputs[i + 3u] * rows;
        }
        workgroupBarrier();
    }

    // A copy, because indexing by a variable would take `sums` out of registers.
    var results = sums;
    let first_token = group.y * 32u + t;
    let end = min(first_token + 4u, select(state.count, state.outputs, job.outputs_only == 1u));
    for (var token = first_token; token < end; token++) {
        for (var row = group.x * 64u + r; row < min(group.x * 64u + 64u, job.rows); row += 16u) {
            finish(token, row, results[token % 4u][row / 16u % 4u]);
        }
    }
}
