// Copies each token's queries, keys and values from behind its gates. One thread per value.

@group(0) @binding(2) var<storage, read> gated: array<f32>;
@group(0) @binding(3) var<storage, read_write> qkv: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    let width = params.query_width + 2u * params.kv_width;
    if thread.x < width && thread.y < state.count {
        qkv[thread.y * width + thread.x] = gated[thread.y * (params.gates + width) + params.gates + thread.x];
    }
}
