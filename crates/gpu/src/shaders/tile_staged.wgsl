// Takes a tile's block through workgroup memory, so a weight is unpacked once for all the tile's tokens.

// One more than the tokens, so that the eight threads that store a token's block use different banks.
const INPUT_STRIDE = TILE_TOKENS + 1u;
// Of each thread, for a block.
const HAS_TWO_HALVES = 2u * TILE_ROWS > THREADS;
const HAS_FOUR_INPUTS = 8u * TILE_TOKENS > 2u * THREADS;

// [8 quads of columns][rows] and [8 quads of columns][tokens]
var<workgroup> tile_weights: array<vec4<f32>, 8u * TILE_ROWS>;
var<workgroup> tile_inputs: array<vec4<f32>, 8u * INPUT_STRIDE>;

// A thread's share of a block. All its loads are on their way before it waits for any.
struct Share {
    first_half: mat4x4<f32>,
    second_half: mat4x4<f32>,
    inputs: mat4x4<f32>,
}

fn fetch_half(tile: Tile, block: u32, load: u32) -> mat4x4<f32> {
    return scaled_half(tile, load % TILE_ROWS, block, load / TILE_ROWS % 2u);
}

// Eight neighbours read one token's block.
fn fetch_input(tile: Tile, block: u32, load: u32) -> vec4<f32> {
    return input[input_start(tile, load / 8u) + within_row(block * 8u + load % 8u)];
}

fn fetch(tile: Tile, block: u32, thread: u32) -> Share {
    var share = Share();
    share.inputs[0] = fetch_input(tile, block, thread);
    share.inputs[1] = fetch_input(tile, block, thread + THREADS);
    if HAS_FOUR_INPUTS {
        share.inputs[2] = fetch_input(tile, block, thread + 2u * THREADS);
        share.inputs[3] = fetch_input(tile, block, thread + 3u * THREADS);
    }
    share.first_half = fetch_half(tile, block, thread);
    if HAS_TWO_HALVES {
        share.second_half = fetch_half(tile, block, thread + THREADS);
    }
    return share;
}

fn stage_half(weights: mat4x4<f32>, load: u32) {
    let slot = load / TILE_ROWS * 4u * TILE_ROWS + load % TILE_ROWS;
    tile_weights[slot] = weights[0];
    tile_weights[slot + TILE_ROWS] = weights[1];
    tile_weights[slot + 2u * TILE_ROWS] = weights[2];
    tile_weights[slot + 3u * TILE_ROWS] = weights[3];
}

fn stage_input(quad: vec4<f32>, load: u32) {
    tile_inputs[load % 8u * INPUT_STRIDE + load / 8u] = quad;
}

fn stage(share: Share, thread: u32) {
    if thread < 2u * TILE_ROWS {
        stage_half(share.first_half, thread);
    }
    if HAS_TWO_HALVES {
        stage_half(share.second_half, thread + THREADS);
    }
    stage_input(share.inputs[0], thread);
    stage_input(share.inputs[1], thread + THREADS);
    if HAS_FOUR_INPUTS {
        stage_input(share.inputs[2], thread + 2u * THREADS);
        stage_input(share.inputs[3], thread + 3u * THREADS);
    }
}

fn add_block(before: mat4x4<f32>, tile: Tile, block: u32, thread: u32) -> mat4x4<f32> {
    stage(fetch(tile, block, thread), thread);
    workgroupBarrier();
    var sums = before;
    for (var quad = 0u; quad < 8u; quad++) {
        let w = quad * TILE_ROWS + thread % STRIDE;
        let rows = mat4x4(tile_weights[w], tile_weights[w + STRIDE], tile_weights[w + 2u * STRIDE], tile_weights[w + 3u * STRIDE]);
        let i = quad * INPUT_STRIDE + thread / STRIDE * 4u;
        sums = add_quad(sums, rows, mat4x4(tile_inputs[i], tile_inputs[i + 1u], tile_inputs[i + 2u], tile_inputs[i + 3u]));
    }
    workgroupBarrier();
    return sums;
}
