// Matrix × matrix. A workgroup makes a tile of TILE_ROWS rows × TILE_TOKENS tokens, each thread 4 × 4 of it, a block of 32
// columns at a time. tile_staged.wgsl and tile_direct.wgsl each have an `add_block`. Every tile adds in the same order.

// How far apart a thread's four rows are. Its four tokens are neighbours.
const STRIDE = TILE_ROWS / 4u;

// Rows and tokens past the edge are computed, then dropped.
struct Tile {
    expert: u32,
    first_row: u32,
    last_row: u32,
    first_token: u32,
}

// 16 weights of one of the tile's rows.
fn scaled_half(tile: Tile, offset: u32, block: u32, half: u32) -> mat4x4<f32> {
    let row = min(tile.first_row + offset, tile.last_row);
    return half_block(row, block, half) * block_scale(row, block);
}

// Where the input of one of the tile's tokens starts.
fn input_start(tile: Tile, offset: u32) -> u32 {
    return input_row(nth_token(tile.expert, tile.first_token + offset)) * quads();
}

fn add_token(sums: vec4<f32>, columns: mat4x4<f32>, token: vec4<f32>) -> vec4<f32> {
    let halfway = fma(columns[1], token.yyyy, fma(columns[0], token.xxxx, sums));
    return fma(columns[3], token.wwww, fma(columns[2], token.zzzz, halfway));
}

// Four columns of a thread's four rows and four tokens.
fn add_quad(sums: mat4x4<f32>, rows: mat4x4<f32>, tokens: mat4x4<f32>) -> mat4x4<f32> {
    let columns = transpose(rows);
    return mat4x4(
        add_token(sums[0], columns, tokens[0]),
        add_token(sums[1], columns, tokens[1]),
        add_token(sums[2], columns, tokens[2]),
        add_token(sums[3], columns, tokens[3]),
    );
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let rows = rows_of(group.z);
    let tile = Tile(group.z, rows.x + group.x * TILE_ROWS, rows.y - 1u, group.y * TILE_TOKENS);
    let tokens = token_count(tile.expert);
    if IS_SPARSE && (tile.first_row >= rows.y || tile.first_token >= tokens) {
        return;
    }

    var sums = mat4x4<f32>();
    for (var block = 0u; block < blocks(); block++) {
        sums = add_block(sums, tile, block, thread);
    }

    // A copy, because indexing by a variable would take `sums` out of registers.
    var results = sums;
    let first_token = tile.first_token + thread / STRIDE * 4u;
    for (var token = first_token; token < min(first_token + 4u, tokens); token++) {
        for (var index = 0u; index < 4u; index++) {
            let row = tile.first_row + thread % STRIDE + index * STRIDE;
            if row < rows.y {
                finish(nth_token(tile.expert, token), row, results[token % 4u][index]);
            }
        }
    }
}
