// output[token] = norm(input[token]), or it adds that if params.combine is 1. One workgroup per token.

@group(0) @binding(2) var<storage, read> input: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> vectors: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first = row_start(group.y);
    let row_moments = moments(first, thread);
    for (var quad = thread; quad < quads(); quad += THREADS) {
        let at = group.y * quads() + quad;
        var value = normalized(first, quad, row_moments);
        if params.combine == 1u {
            value += output[at];
        }
        output[at] = value;
    }
}
