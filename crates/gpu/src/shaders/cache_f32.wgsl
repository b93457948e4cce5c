// A cache of keys and values in f32, by quad: [positions][keys, values].

@group(0) @binding(3) var<storage, read_write> cache: array<vec4<f32>>;

fn read_cache(at: u32) -> vec4<f32> {
    return cache[at];
}

fn write_cache(at: u32, quad: vec4<f32>) {
    cache[at] = quad;
}

fn as_cached(quad: vec4<f32>) -> vec4<f32> {
    return quad;
}
