// Gives slices.wgsl the norm of its input. Each workgroup works it out again, which saves a dispatch.

// Browsers zero this for every workgroup, so it is no longer than the model's row.
var<workgroup> normed: array<vec4<f32>, ROW_QUADS>;

fn prepare_input(token: u32, thread: u32) {
    let first = row_start(token);
    let row_moments = moments(first, thread);
    for (var quad = thread; quad < quads(); quad += THREADS) {
        normed[quad] = normalized(first, quad, row_moments);
    }
    workgroupBarrier();
}

fn input_quad(token: u32, quad: u32) -> vec4<f32> {
    return normed[within_row(quad)];
}
