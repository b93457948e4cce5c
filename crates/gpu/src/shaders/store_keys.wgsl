// Adds a prompt's keys and values to the cache, so that attention need not rotate a key again for each query. One workgroup
// per head and token, and one thread per quad.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) quad: u32) {
    store(cached() + group.y, group.x * HEAD_QUADS, quad);
}
