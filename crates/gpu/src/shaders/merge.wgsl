// Joins the params.splits results that attention.wgsl left for each head. One workgroup per head and token, and one thread per quad.

// [tokens][heads][splits][a weighted sum of values, then (largest score, sum of weights)]
@group(0) @binding(2) var<storage, read> splits: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> mixed: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) quad: u32,
) {
    const STRIDE = HEAD_QUADS + 1u;
    let first = (group.y * groups.x + group.x) * params.splits * STRIDE;
    // The later splits had no position.
    let end = first + min(params.splits, position_of(params.sequence_row + group.y) / params.span + 1u) * STRIDE;
    var most = LOWEST;
    for (var at = first; at < end; at += STRIDE) {
        most = max(most, splits[at + HEAD_QUADS].x);
    }
    var sum = vec4(0.0);
    var total = 0.0;
    for (var at = first; at < end; at += STRIDE) {
        let weight = share(splits[at + HEAD_QUADS].x, most);
        sum += splits[at + quad] * weight;
        total += splits[at + HEAD_QUADS].y * weight;
    }
    mixed[(params.sequence_row + group.y) * query_quads() + group.x * HEAD_QUADS + quad] = sum / total;
}
