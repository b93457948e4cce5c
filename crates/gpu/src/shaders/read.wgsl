// Reads buffers and does nothing with them, to time the memory. A dispatch takes as many as WebGPU lets it bind,
// or else a fast GPU would wait on the dispatches here too.

@group(0) @binding(0) var<storage, read_write> witness: array<u32>;
@group(0) @binding(1) var<storage, read> weights_0: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> weights_1: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> weights_2: array<vec4<u32>>;
@group(0) @binding(4) var<storage, read> weights_3: array<vec4<u32>>;
@group(0) @binding(5) var<storage, read> weights_4: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> weights_5: array<vec4<u32>>;
@group(0) @binding(7) var<storage, read> weights_6: array<vec4<u32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let stride = groups.x * THREADS;
    var bits = vec4(0u);
    for (var at = thread.x; at < arrayLength(&weights_0); at += stride) { bits ^= weights_0[at]; }
    for (var at = thread.x; at < arrayLength(&weights_1); at += stride) { bits ^= weights_1[at]; }
    for (var at = thread.x; at < arrayLength(&weights_2); at += stride) { bits ^= weights_2[at]; }
    for (var at = thread.x; at < arrayLength(&weights_3); at += stride) { bits ^= weights_3[at]; }
    for (var at = thread.x; at < arrayLength(&weights_4); at += stride) { bits ^= weights_4[at]; }
    for (var at = thread.x; at < arrayLength(&weights_5); at += stride) { bits ^= weights_5[at]; }
    for (var at = thread.x; at < arrayLength(&weights_6); at += stride) { bits ^= weights_6[at]; }
    // It hardly ever writes, but a compiler cannot know that, and so keeps the reads.
    if all(bits == vec4(0x9e3779b9u)) {
        witness[0] = 1u;
    }
}
