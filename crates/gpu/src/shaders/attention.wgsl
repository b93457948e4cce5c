// Attention for one sequence, whose rows start at params.first_row. The workgroups of a head and a token add
// its key and value to the cache, and mix the values of the latest params.window positions. Where there are several, they take
// spans of params.span positions in turn, and merge.wgsl joins their results.
//
// The pass's own tokens are read from `qkv`, since another workgroup's write to the cache may not have landed.

// [tokens][queries, keys, values], not yet rotated
@group(0) @binding(2) var<storage, read> qkv: array<vec4<f32>>;
// [positions][keys, values]
@group(0) @binding(3) var<storage, read_write> cache: array<vec4<f32>>;
// [tokens][heads][HEAD_QUADS], or for merge.wgsl [tokens][heads][splits][HEAD_QUADS + 1]
@group(0) @binding(4) var<storage, read_write> mixed: array<vec4<f32>>;
// [positions, params.all_rows quads each][bases][a head's cosines, sines], if params.uses_positions
@group(0) @binding(5) var<storage, read> rotations: array<vec4<f32>>;

// A team has a thread for each quad of the head, and takes every TEAMS-th position.
const TEAMS = THREADS / HEAD_QUADS;

var<workgroup> query: array<vec4<f32>, HEAD_QUADS>;
var<workgroup> scores: array<f32, THREADS>;
var<workgroup> team_sums: array<vec4<f32>, THREADS>;
// Each team's largest score, and its sum of exp(score − largest).
var<workgroup> team_shares: array<vec2<f32>, TEAMS>;

fn kv_quads() -> u32 {
    return params.kv_width / 4u;
}

// The tokens that the cache holds before the pass.
fn cached() -> u32 {
    // A masked model has one sequence, whose rows can be in any order.
    return select(position_of(params.first_row), state.start, params.sees_ahead == 1u);
}

// Where one of the pass's own positions starts in `qkv`.
fn fresh(position: u32) -> u32 {
    return (position - cached() + params.first_row) * (quads() + 2u * kv_quads());
}

// A quad of the query or key that starts at `head` in a fresh position's row.
fn rotated(position: u32, head: u32, quad: u32) -> vec4<f32> {
    let own = qkv[fresh(position) + head + quad];
    if params.uses_positions == 0u {
        return own;
    }
    const HALF = HEAD_QUADS / 2u;
    let partner = qkv[fresh(position) + head + (quad + HALF) % HEAD_QUADS] * select(1.0, -1.0, quad < HALF);
    let angle = params.first_rotation + position * params.all_rows + quad % HALF;
    return own * rotations[angle] + partner * rotations[angle + HALF];
}

fn key(position: u32, head: u32, quad: u32) -> vec4<f32> {
    if position < cached() {
        return cache[position * 2u * kv_quads() + head + quad];
    }
    return rotated(position, quads() + head, quad);
}

fn value(position: u32, quad: u32) -> vec4<f32> {
    if position < cached() {
        return cache[(position * 2u + 1u) * kv_quads() + quad];
    }
    return qkv[fresh(position) + quads() + kv_quads() + quad];
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let head = group.x * HEAD_QUADS;
    let own = cached() + group.y;
    let last = select(own, cached() + state.count - 1u, params.sees_ahead == 1u);
    let oldest = last + 1u - min(params.window, last + 1u);
    let team = thread / HEAD_QUADS;
    let quad = thread % HEAD_QUADS;
    // Heads that share a key and value leave the writing to the first of them.
    let sharers = quads() / kv_quads();
    let kv_head = group.x / sharers * HEAD_QUADS;
    if team == 0u {
        query[quad] = rotated(own, head, quad) * params.scale;
    }
    if team == TEAMS - 1u && group.x % sharers == 0u && group.z == 0u {
        cache[own * 2u * kv_quads() + kv_head + quad] = key(own, kv_head, quad);
        cache[(own * 2u + 1u) * kv_quads() + kv_head + quad] = value(own, kv_head + quad);
    }

    // The softmax is kept up to date as positions come, so any context fits in workgroup memory.
    var most = LOWEST;
    var total = 0.0;
    var sum = vec4(0.0);
    for (var first = group.z * params.span; first <= last; ) {
        workgroupBarrier();
        if first + thread <= last && first + thread >= oldest {
            var terms = vec4(0.0);
            for (var index = 0u; index < HEAD_QUADS; index++) {
                terms += query[index] * key(first + thread, kv_head, index);
            }
            scores[thread] = terms.x + terms.y + terms.z + terms.w;
        }
        workgroupBarrier();
        if team < TEAMS {
            let count = min(THREADS, last + 1u - first);
            // The team's first position within the window.
            let start = team + (max(oldest, first) - first + TEAMS - 1u - team) / TEAMS * TEAMS;
            let earlier = most;
            for (var index = start; index < count; index += TEAMS) {
                most = max(most, scores[index]);
            }
            sum *= share(earlier, most);
            total *= share(earlier, most);
            for (var index = start; index < count; index += TEAMS) {
                let weight = share(scores[index], most);
                sum += weight * value(first + index, kv_head + quad);
                total += weight;
            }
        }
        first += THREADS;
        first += select(0u, (groups.z - 1u) * params.span, first % params.span == 0u);
    }
    team_sums[thread] = sum;
    if quad == 0u && team < TEAMS {
        team_shares[team] = vec2(most, total);
    }
    workgroupBarrier();

    if team == 0u {
        for (var other = 1u; other < TEAMS; other++) {
            most = max(most, team_shares[other].x);
        }
        sum = vec4(0.0);
        total = 0.0;
        for (var other = 0u; other < TEAMS; other++) {
            let weight = share(team_shares[other].x, most);
            sum += team_sums[other * HEAD_QUADS + quad] * weight;
            total += team_shares[other].y * weight;
        }
        if groups.z == 1u {
            mixed[(params.first_row + group.y) * quads() + head + quad] = sum / total;
        } else {
            let at = ((group.y * groups.x + group.x) * groups.z + group.z) * (HEAD_QUADS + 1u);
            mixed[at + quad] = sum;
            if quad == 0u {
                mixed[at + HEAD_QUADS] = vec4(most, total, 0.0, 0.0);
            }
        }
    }
}
