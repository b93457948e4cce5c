// What the shaders of attention share: one sequence's keys and values. Its rows start at params.sequence_row.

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

fn four_cached(at: vec4<u32>) -> mat4x4<f32> {
    return mat4x4(read_cache(at.x), read_cache(at.y), read_cache(at.z), read_cache(at.w));
}

// One quad of four positions' keys, a column for each.
fn cached_keys(positions: vec4<u32>, quad: u32) -> mat4x4<f32> {
    return four_cached(positions * 2u * kv_quads() + quad);
}

fn cached_values(positions: vec4<u32>, quad: u32) -> mat4x4<f32> {
    return cached_keys(positions, kv_quads() + quad);
}

fn heads_per_kv() -> u32 {
    return query_quads() / kv_quads();
}

// Where the key and the value of this head of queries start.
fn kv_head_of(head: u32) -> u32 {
    return head / heads_per_kv() * HEAD_QUADS;
}

// The last positions that the tokens at these see, where the sequence has so many tokens in the pass.
fn last_seen(own: vec4<u32>, tokens: u32) -> vec4<u32> {
    return select(own, vec4(cached() + tokens - 1u), params.sees_ahead == 1u);
}

fn oldest_seen(last: vec4<u32>) -> vec4<u32> {
    return last + 1u - min(vec4(params.window), last + 1u);
}

fn within(positions: vec4<u32>, oldest: vec4<u32>, last: vec4<u32>) -> vec4<bool> {
    return (positions >= oldest) & (positions <= last);
}
