// Copies one buffer to the start of another, as far as it fits.

@group(0) @binding(0) var<storage, read> original: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> duplicate: array<vec4<u32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    for (var index = thread.x; index < min(arrayLength(&original), arrayLength(&duplicate)); index += groups.x * THREADS) {
        duplicate[index] = original[index];
    }
}
