// Attention for a sequence's few new tokens. The workgroups of a head and a token mix the values of the latest
// params.window positions. Where there are several, they take spans of params.span positions in turn, and merge.wgsl joins
// their results.
//
// They also add the token's key and value to the cache. The pass's own tokens are read from `qkv`, since another
// workgroup's write may not have landed.

// [tokens][heads][HEAD_QUADS], or for merge.wgsl [tokens][heads][splits][HEAD_QUADS + 1]
@group(0) @binding(5) var<storage, read_write> mixed: array<vec4<f32>>;

// A team has a thread for each quad of the head, and takes eight positions at once. So a thread asks for sixteen quads
// before it waits for any: one load after another would leave the GPU idle nearly all the time.
const TEAMS = THREADS / HEAD_QUADS;
const CHUNK = 8u * TEAMS;

// Each thread's part of its team's first four scores, and then of the other four. In the end, its weighted sum.
var<workgroup> terms: array<vec4<f32>, 2u * THREADS>;
var<workgroup> scores: array<vec4<f32>, 2u * TEAMS>;
// Each team's largest score, and its sum of exp(score − largest).
var<workgroup> team_shares: array<vec2<f32>, TEAMS>;

// One quad of a position's key and value.
struct Entry {
    key: vec4<f32>,
    value: vec4<f32>,
}

// That of four positions.
struct Entries {
    keys: mat4x4<f32>,
    values: mat4x4<f32>,
}

// A softmax that is kept up to date as positions come, so that any context fits.
struct Mixture {
    most: f32,
    total: f32,
    sum: vec4<f32>,
}

fn cached_entries(positions: vec4<u32>, head: u32, quad: u32) -> Entries {
    let stored = min(positions, vec4(max(cached(), 1u) - 1u));
    return Entries(cached_keys(stored, head + quad), cached_values(stored, head + quad));
}

// The token's own key and value are rounded too, so that they count the same in its own pass as in a later one.
fn freshen(entry: Entry, position: u32, head: u32, quad: u32) -> Entry {
    if position < cached() {
        return entry;
    }
    return Entry(as_cached(fresh_key(position, head, quad)), as_cached(fresh_value(position, head + quad)));
}

// Puts in those positions that are the pass's own.
fn with_fresh(entries: Entries, positions: vec4<u32>, head: u32, quad: u32) -> Entries {
    if all(positions < vec4(cached())) {
        return entries;
    }
    let a = freshen(Entry(entries.keys[0], entries.values[0]), positions.x, head, quad);
    let b = freshen(Entry(entries.keys[1], entries.values[1]), positions.y, head, quad);
    let c = freshen(Entry(entries.keys[2], entries.values[2]), positions.z, head, quad);
    let d = freshen(Entry(entries.keys[3], entries.values[3]), positions.w, head, quad);
    return Entries(mat4x4(a.key, b.key, c.key, d.key), mat4x4(a.value, b.value, c.value, d.value));
}

// Adds up the terms of each team's eight scores. Every thread must call it.
fn add_terms(low: vec4<f32>, high: vec4<f32>, thread: u32) -> mat2x4<f32> {
    let team = thread / HEAD_QUADS;
    terms[thread] = low;
    terms[THREADS + thread] = high;
    workgroupBarrier();
    for (var half = thread % HEAD_QUADS; half < 2u; half += HEAD_QUADS) {
        var sums = vec4(0.0);
        for (var quad = 0u; quad < HEAD_QUADS; quad++) {
            sums += terms[half * THREADS + team * HEAD_QUADS + quad];
        }
        scores[2u * team + half] = sums;
    }
    workgroupBarrier();
    return mat2x4(scores[2u * team], scores[2u * team + 1u]);
}

fn mix_in(before: Mixture, four_scores: vec4<f32>, counts: vec4<bool>, values: mat4x4<f32>) -> Mixture {
    let counted = select(vec4(LOWEST), four_scores, counts);
    let most = max(before.most, max(max(counted.x, counted.y), max(counted.z, counted.w)));
    let weights = select(vec4(0.0), shares(counted, vec4(most)), counts);
    let kept = share(before.most, most);
    let sum = before.sum * kept + values * weights;
    return Mixture(most, before.total * kept + dot(weights, vec4(1.0)), sum);
}

// Takes in a chunk of positions from `first`, as far as they lie from `bounds.x` to `bounds.y`. Every thread must call it.
fn add_chunk(before: Mixture, query: vec4<f32>, first: u32, bounds: vec2<u32>, head: u32, thread: u32) -> Mixture {
    let quad = thread % HEAD_QUADS;
    let wanted_low = first + thread / HEAD_QUADS + TEAMS * vec4(0u, 1u, 2u, 3u);
    let wanted_high = wanted_low + 4u * TEAMS;
    // The others are read in the place of one that counts, since its numbers are finite.
    let at_low = select(bounds.xxxx, wanted_low, within(wanted_low, bounds.xxxx, bounds.yyyy));
    let at_high = select(bounds.xxxx, wanted_high, within(wanted_high, bounds.xxxx, bounds.yyyy));
    let cached_low = cached_entries(at_low, head, quad);
    let cached_high = cached_entries(at_high, head, quad);
    let low = with_fresh(cached_low, at_low, head, quad);
    let high = with_fresh(cached_high, at_high, head, quad);
    let eight_scores = add_terms(query * low.keys, query * high.keys, thread);
    let halfway = mix_in(before, eight_scores[0], at_low == wanted_low, low.values);
    return mix_in(halfway, eight_scores[1], at_high == wanted_high, high.values);
}

// The first team gets what all of them have found. Every thread must call it.
fn join_teams(own: Mixture, thread: u32) -> Mixture {
    terms[thread] = own.sum;
    if thread % HEAD_QUADS == 0u {
        team_shares[thread / HEAD_QUADS] = vec2(own.most, own.total);
    }
    workgroupBarrier();
    var joined = Mixture(own.most, 0.0, vec4(0.0));
    if thread < HEAD_QUADS {
        for (var team = 1u; team < TEAMS; team++) {
            joined.most = max(joined.most, team_shares[team].x);
        }
        for (var team = 0u; team < TEAMS; team++) {
            let weight = share(team_shares[team].x, joined.most);
            joined.sum += terms[team * HEAD_QUADS + thread] * weight;
            joined.total += team_shares[team].y * weight;
        }
    }
    return joined;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let head = group.x * HEAD_QUADS;
    let kv_head = kv_head_of(group.x);
    let quad = thread % HEAD_QUADS;
    let own = cached() + group.y;
    let last = last_seen(vec4(own), groups.y).x;
    let oldest = oldest_seen(vec4(last)).x;
    let query = rotated(own, head, quad) * params.query_scale;

    var mixture = Mixture(LOWEST, 0.0, vec4(0.0));
    for (var span = group.z * params.span; span <= last; span += groups.z * params.span) {
        let bounds = vec2(max(span, oldest), min(span + params.span - 1u, last));
        for (var first = bounds.x; first <= bounds.y; first += CHUNK) {
            mixture = add_chunk(mixture, query, first, bounds, kv_head, thread);
        }
    }
    mixture = join_teams(mixture, thread);

    // Heads that share a key and value leave the writing to the first of them.
    if thread / HEAD_QUADS == TEAMS - 1u && group.x % heads_per_kv() == 0u && group.z == 0u {
        store(own, kv_head, quad);
    }
    if thread < HEAD_QUADS && groups.z == 1u {
        mixed[(params.sequence_row + group.y) * query_quads() + head + quad] = mixture.sum / mixture.total;
    } else if thread < HEAD_QUADS {
        let at = ((group.y * groups.x + group.x) * groups.z + group.z) * (HEAD_QUADS + 1u);
        mixed[at + quad] = mixture.sum;
        if quad == 0u {
            mixed[at + HEAD_QUADS] = vec4(mixture.most, mixture.total, 0.0, 0.0);
        }
    }
}
