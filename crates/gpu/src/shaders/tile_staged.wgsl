// Takes a tile's block through workgroup memory, so a weight is unpacked once for all the tile's tokens.

// [8 quads of columns][rows] and [8 quads of columns][tokens]
var<workgroup> tile_weights: array<vec4<f32>, 8u * TILE_ROWS>;
var<workgroup> tile_inputs: array<vec4<f32>, 8u * TILE_TOKENS>;

fn stage(tile: Tile, block: u32, thread: u32) {
    for (var load = thread; load < 2u * TILE_ROWS; load += THREADS) {
        let weights = scaled_half(tile, load % TILE_ROWS, block, load / TILE_ROWS);
        let slot = load / TILE_ROWS * 4u * TILE_ROWS + load % TILE_ROWS;
        tile_weights[slot] = weights[0];
        tile_weights[slot + TILE_ROWS] = weights[1];
        tile_weights[slot + 2u * TILE_ROWS] = weights[2];
        tile_weights[slot + 3u * TILE_ROWS] = weights[3];
    }
    // Eight neighbours read one token's block.
    for (var load = thread; load < 8u * TILE_TOKENS; load += THREADS) {
        let at = input_start(tile, load / 8u) + within_row(block * 8u + load % 8u);
        tile_inputs[load % 8u * TILE_TOKENS + load / 8u] = input[at];
    }
}

fn add_block(before: mat4x4<f32>, tile: Tile, block: u32, thread: u32) -> mat4x4<f32> {
    stage(tile, block, thread);
    workgroupBarrier();
    var sums = before;
    for (var quad = 0u; quad < 8u; quad++) {
        let w = quad * TILE_ROWS + thread % STRIDE;
        let rows = mat4x4(tile_weights[w], tile_weights[w + STRIDE], tile_weights[w + 2u * STRIDE], tile_weights[w + 3u * STRIDE]);
        let i = quad * TILE_TOKENS + thread / STRIDE * 4u;
        sums = add_quad(sums, rows, mat4x4(tile_inputs[i], tile_inputs[i + 1u], tile_inputs[i + 2u], tile_inputs[i + 3u]));
    }
    workgroupBarrier();
    return sums;
}
