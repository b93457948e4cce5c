// input[token] = norm(input[token]). One workgroup per token.

@group(0) @binding(2) var<storage, read_write> input: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> vectors: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first = row_start(group.y);
    let row_moments = moments(first, thread);
    storageBarrier();
    for (var quad = thread; quad < quads(); quad += THREADS) {
        input[first + quad] = normalized(first, quad, row_moments);
    }
}
