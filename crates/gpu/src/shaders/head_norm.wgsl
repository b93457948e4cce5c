// RMSNorm of each head's query and key, in place. One workgroup per head and token, and one thread per quad.

// [tokens][queries, keys, values]
@group(0) @binding(2) var<storage, read_write> qkv: array<vec4<f32>>;
// The queries' gain, then the keys'.
@group(0) @binding(3) var<storage, read> gains: array<vec4<f32>>;

var<workgroup> squares: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) quad: u32) {
    // Every dispatch binds the state, and a binding that a shader does not name is left out of its layout.
    _ = state.count;
    let head = group.x * THREADS;
    let at = group.y * (query_quads() + params.kv_width / 2u) + head + quad;
    let own = qkv[at];
    squares[quad] = dot(own, own);
    workgroupBarrier();
    var total = 0.0;
    for (var index = 0u; index < THREADS; index++) {
        total += squares[index];
    }
    let gain = gains[select(0u, THREADS, head >= query_quads()) + quad];
    qkv[at] = own * inverseSqrt(total / f32(4u * THREADS) + params.epsilon) * gain;
}
