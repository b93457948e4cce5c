// Adds the results of a token's experts to the residual stream, each times its share and params.scale. One thread per quad.

// [routes][quads]
@group(0) @binding(2) var<storage, read> results: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> routes: Routes;
@group(0) @binding(4) var<storage, read_write> x: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    _ = &state;
    if thread.x < quads() {
        var sum = vec4(0.0);
        for (var route = thread.y * params.active_experts; route < (thread.y + 1u) * params.active_experts; route++) {
            sum += routes.all[route].share * results[route * quads() + thread.x];
        }
        x[thread.y * quads() + thread.x] += params.scale * sum;
    }
}
