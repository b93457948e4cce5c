// Multiplies what each token has attended to by the sigmoids of its gates. One thread per value.

@group(0) @binding(2) var<storage, read> gated: array<f32>;
@group(0) @binding(3) var<storage, read_write> attended: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    if thread.x < params.query_width && thread.y < state.count {
        let row = thread.y * (params.gates + params.query_width + 2u * params.kv_width);
        let gate = gated[row + thread.x / (params.query_width / params.gates)];
        attended[thread.y * params.query_width + thread.x] /= 1.0 + exp(min(-gate, 60.0));
    }
}
