// A gated convolution over the latest params.taps positions of one sequence, whose rows start at params.sequence_row.
// One thread per quad and token. As in attention.wgsl, the pass's own tokens are not read from the cache.

// [tokens][what multiplies the input, what multiplies the result, the input]
@group(0) @binding(2) var<storage, read> gates: array<vec4<f32>>;
// [positions][quads]
@group(0) @binding(3) var<storage, read_write> cache: array<vec4<f32>>;
// [the latest position first][quads]
@group(0) @binding(4) var<storage, read> taps: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> output: array<vec4<f32>>;

fn gated(row: u32, quad: u32) -> vec4<f32> {
    return gates[3u * row * quads() + quad] * gates[(3u * row + 2u) * quads() + quad];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    let quad = thread.x;
    let row = params.sequence_row + thread.y;
    let own = position_of(row);
    if quad < quads() {
        cache[own * quads() + quad] = gated(row, quad);
        var sum = vec4(0.0);
        for (var back = 0u; back < min(params.taps, own + 1u); back++) {
            if back <= thread.y {
                sum += taps[back * quads() + quad] * gated(row - back, quad);
            } else {
                sum += taps[back * quads() + quad] * cache[(own - back) * quads() + quad];
            }
        }
        output[row * quads() + quad] = sum * gates[(3u * row + 1u) * quads() + quad];
    }
}
