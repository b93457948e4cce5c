// Each thread reads its own share of a tile's block, so there is no workgroup memory for a browser to zero.

fn four_tokens(starts: vec4<u32>, quad: u32) -> mat4x4<f32> {
    let at = starts + within_row(quad);
    return mat4x4(input[at.x], input[at.y], input[at.z], input[at.w]);
}

fn add_block(before: mat4x4<f32>, tile: Tile, block: u32, thread: u32) -> mat4x4<f32> {
    let row = thread % STRIDE;
    let token = thread / STRIDE * 4u;
    let starts = vec4(input_start(tile, token), input_start(tile, token + 1u), input_start(tile, token + 2u), input_start(tile, token + 3u));
    var sums = before;
    for (var half = 0u; half < 2u; half++) {
        let a = scaled_half(tile, row, block, half);
        let b = scaled_half(tile, row + STRIDE, block, half);
        let c = scaled_half(tile, row + 2u * STRIDE, block, half);
        let d = scaled_half(tile, row + 3u * STRIDE, block, half);
        let quad = block * 8u + half * 4u;
        sums = add_quad(sums, mat4x4(a[0], b[0], c[0], d[0]), four_tokens(starts, quad));
        sums = add_quad(sums, mat4x4(a[1], b[1], c[1], d[1]), four_tokens(starts, quad + 1u));
        sums = add_quad(sums, mat4x4(a[2], b[2], c[2], d[2]), four_tokens(starts, quad + 2u));
        sums = add_quad(sums, mat4x4(a[3], b[3], c[3], d[3]), four_tokens(starts, quad + 3u));
    }
    return sums;
}
