// What attention.wgsl and store_keys.wgsl share: one sequence's keys and values. Its rows start at params.sequence_row.

// [tokens][queries, keys, values], not yet rotated
@group(0) @binding(2) var<storage, read> qkv: array<vec4<f32>>;
// Binding 3 is the cache, in cache_f32.wgsl or cache_16.wgsl.
// [positions, params.rotation_stride quads each][bases][a head's cosines, sines], if params.rotates
@group(0) @binding(4) var<storage, read> rotations: array<vec4<f32>>;

fn kv_quads() -> u32 {
    return params.kv_width / 4u;
}

// The tokens that the cache holds before the pass.
fn cached() -> u32 {
    // An encoder's rows can be in any order. Its texts that share a pass all start from nothing.
    return select(position_of(params.sequence_row), state.start, params.sees_ahead == 1u);
}

// Where one of the pass's own positions starts in `qkv`.
fn fresh(position: u32) -> u32 {
    return (position - cached() + params.sequence_row) * (query_quads() + 2u * kv_quads());
}

// A quad of the query or key that starts at `head` in a fresh position's row.
fn rotated(position: u32, head: u32, quad: u32) -> vec4<f32> {
    let own = qkv[fresh(position) + head + quad];
    if params.rotates == 0u {
        return own;
    }
    const HALF = HEAD_QUADS / 2u;
    let partner = qkv[fresh(position) + head + (quad + HALF) % HEAD_QUADS] * select(1.0, -1.0, quad < HALF);
    let angle = params.first_rotation + position * params.rotation_stride + quad % HALF;
    return own * rotations[angle] + partner * rotations[angle + HALF];
}

fn fresh_key(position: u32, head: u32, quad: u32) -> vec4<f32> {
    return rotated(position, query_quads() + head, quad);
}

fn fresh_value(position: u32, quad: u32) -> vec4<f32> {
    return qkv[fresh(position) + query_quads() + kv_quads() + quad];
}

// Adds a quad of a fresh position's key and value to the cache.
fn store(position: u32, head: u32, quad: u32) {
    write_cache(position * 2u * kv_quads() + head + quad, fresh_key(position, head, quad));
    write_cache((position * 2u + 1u) * kv_quads() + head + quad, fresh_value(position, head + quad));
}
