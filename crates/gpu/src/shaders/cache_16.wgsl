// Like cache_f32.wgsl, in f16, or in bf16 if IS_BFLOAT.

@group(0) @binding(3) var<storage, read_write> cache: array<vec2<u32>>;

const LARGEST_HALF = 65504.0;

fn packed_quad(quad: vec4<f32>) -> vec2<u32> {
    if IS_BFLOAT == 1u {
        // To the nearest, and a tie to the even one.
        let bits = bitcast<vec4<u32>>(quad);
        let high = (bits + 0x7fffu + ((bits >> vec4(16u)) & vec4(1u))) >> vec4(16u);
        return high.xz | (high.yw << vec2(16u));
    }
    let finite = clamp(quad, vec4(-LARGEST_HALF), vec4(LARGEST_HALF));
    return vec2(pack2x16float(finite.xy), pack2x16float(finite.zw));
}

fn unpacked_quad(words: vec2<u32>) -> vec4<f32> {
    if IS_BFLOAT == 1u {
        return bitcast<vec4<f32>>((words.xxyy << vec4(16u, 0u, 16u, 0u)) & vec4(0xffff0000u));
    }
    return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn read_cache(at: u32) -> vec4<f32> {
    return unpacked_quad(cache[at]);
}

fn write_cache(at: u32, quad: vec4<f32>) {
    cache[at] = packed_quad(quad);
}

fn as_cached(quad: vec4<f32>) -> vec4<f32> {
    return unpacked_quad(packed_quad(quad));
}
