// Matrix × matrix. A workgroup makes a tile of TILE_ROWS rows × TILE_TOKENS tokens, each thread 4 × 4 of it. The tile
// advances a block of 32 columns at a time through workgroup memory, so a weight is unpacked once for all its tokens.
// Every size of tile adds in the same order.

// [8 quads of columns][rows] and [8 quads of columns][tokens]
var<workgroup> tile_weights: array<vec4<f32>, 8u * TILE_ROWS>;
var<workgroup> tile_inputs: array<vec4<f32>, 8u * TILE_TOKENS>;

// How far apart a thread's four rows are.
const STRIDE = TILE_ROWS / 4u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let expert = group.z;
    let own_rows = rows_of(expert);
    let first_row = own_rows.x + group.x * TILE_ROWS;
    let count = token_count(expert);
    if IS_SPARSE && (first_row >= own_rows.y || group.y * TILE_TOKENS >= count) {
        return;
    }
    let r = thread % STRIDE;
    let t = thread / STRIDE * 4u;

    var sums = mat4x4<f32>();
    for (var block = 0u; block < blocks(); block++) {
        // Rows and tokens past the edge are computed, then dropped.
        for (var load = thread; load < 2u * TILE_ROWS; load += THREADS) {
            let row = min(first_row + load % TILE_ROWS, own_rows.y - 1u);
            let weights = half_block(row, block, load / TILE_ROWS) * block_scale(row, block);
            let slot = load / TILE_ROWS * 4u * TILE_ROWS + load % TILE_ROWS;
            tile_weights[slot] = weights[0];
            tile_weights[slot + TILE_ROWS] = weights[1];
            tile_weights[slot + 2u * TILE_ROWS] = weights[2];
            tile_weights[slot + 3u * TILE_ROWS] = weights[3];
        }
        // Eight neighbours read one token's block.
        for (var load = thread; load < 8u * TILE_TOKENS; load += THREADS) {
            let token = input_row(nth_token(expert, group.y * TILE_TOKENS + load / 8u));
            tile_inputs[load % 8u * TILE_TOKENS + load / 8u] = input[token * quads() + within_row(block * 8u + load % 8u)];
        }
        workgroupBarrier();

        for (var quad = 0u; quad < 8u; quad++) {
            let w = quad * TILE_ROWS + r;
            let rows = mat4x4(tile_weights[w], tile_weights[w + STRIDE], tile_weights[w + 2u * STRIDE], tile_weights[w + 3u * STRIDE]);
            let i = quad * TILE_TOKENS + t;
            sums[0] += tile_inputs[i] * rows;
            sums[1] += tile_inputs[i + 1u] * rows;
            sums[2] += tile_inputs[i + 2u] * rows;
            sums[3] += tile_inputs[i + 3u] * rows;
        }
        workgroupBarrier();
    }

    // A copy, because indexing by a variable would take `sums` out of registers.
    var results = sums;
    let first_token = group.y * TILE_TOKENS + t;
    let end = min(first_token + 4u, count);
    for (var token = first_token; token < end; token++) {
        for (var row = first_row + r; row < min(first_row + TILE_ROWS, own_rows.y); row += STRIDE) {
            finish(nth_token(expert, token), row, results[token % 4u][row / STRIDE % 4u]);
        }
    }
}
