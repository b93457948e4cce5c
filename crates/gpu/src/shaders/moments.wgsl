// LayerNorm or RMSNorm of one row of `input` by a workgroup. `vectors` starts with the gain, then the bias.

// The sums of x − origin and of its square, over every `stride`th quad. `row_sums` adds them up over the whole row.
fn strided_sums(first: u32, origin: f32, start: u32, stride: u32) -> vec2<f32> {
    var sum = vec2(0.0);
    for (var quad = start; quad < quads(); quad += stride) {
        let offsets = input[first + quad] - origin;
        sum += vec2(dot(offsets, vec4(1.0)), dot(offsets, offsets));
    }
    return sum;
}

// The mean and 1 ÷ deviation of the row that starts at `first`. Every thread must call it.
fn moments(first: u32, thread: u32) -> vec2<f32> {
    // Measuring from one of the values keeps a large mean from cancelling the variance away.
    let origin = input[first].x * f32(params.centred);
    let total = row_sums(first, origin, thread) * vec2(f32(params.centred), 1.0) / f32(params.columns);
    return vec2(origin + total.x, inverseSqrt(max(total.y - total.x * total.x, 0.0) + params.epsilon));
}

fn normalized(first: u32, quad: u32, row_moments: vec2<f32>) -> vec4<f32> {
    return (input[first + quad] - row_moments.x) * row_moments.y * vectors[quad] + vectors[quads() + quad];
}
