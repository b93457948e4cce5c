// Takes the normed state into the sketch's coordinates. A workgroup has eight of them, with eight threads for each.

@group(0) @binding(0) var<storage, read> normed: array<vec4<f32>>;
// The mean state, and then a row for each coordinate.
@group(0) @binding(1) var<storage, read> basis: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> query: array<f32>;

var<workgroup> sums: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let row = group.x * 8u + thread / 8u;
    var sum = 0.0;
    for (var quad = thread % 8u; quad < QUADS; quad += 8u) {
        sum += dot(normed[quad] - basis[quad], basis[(row + 1u) * QUADS + quad]);
    }
    sums[thread] = sum;
    workgroupBarrier();
    if thread % 8u == 0u {
        for (var other = 1u; other < 8u; other++) {
            sum += sums[thread + other];
        }
        query[row] = sum;
    }
}
