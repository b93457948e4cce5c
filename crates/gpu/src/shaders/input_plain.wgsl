// Gives slices.wgsl its input as it is.

fn prepare_input(token: u32, thread: u32) {
    // The layout is derived from the shader, which therefore has to name every buffer that is bound.
    _ = &state;
}

fn input_quad(token: u32, quad: u32) -> vec4<f32> {
    return input[input_row(token) * quads() + within_row(quad)];
}
