// LayerNorm or RMSNorm of one row of `input` by a workgroup. `vectors` starts with the gain, then the bias.

// A row is added up in one order whatever the size of the workgroup or its subgroups, so a fused norm changes no bit.
const SUMMING_THREADS = 64u;

// The sum of each four of those threads.
var<workgroup> fours: array<vec2<f32>, SUMMING_THREADS / 4u>;

// The sums of x − origin and of its square.
fn row_sums(first: u32, origin: f32, thread: u32) -> vec2<f32> {
    var own = vec2(0.0);
    for (var quad = select(quads(), thread, thread < SUMMING_THREADS); quad < quads(); quad += SUMMING_THREADS) {
        let offsets = input[first + quad] - origin;
        own += vec2(dot(offsets, vec4(1.0)), dot(offsets, offsets));
    }
    add_in_fours(own, thread);
    workgroupBarrier();
    var total = vec2(0.0);
    for (var index = 0u; index < SUMMING_THREADS / 4u; index++) {
        total += fours[index];
    }
    return total;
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
