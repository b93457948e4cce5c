// Attention for one sequence. The workgroups of a head and a token mix the values of the latest params.window positions.
// Where there are several, they take spans of params.span positions in turn, and merge.wgsl joins their results.
//
// Unless params.is_stored, they also add the token's key and value to the cache. The pass's own tokens are then read from
// `qkv`, since another workgroup's write may not have landed.

// [tokens][heads][HEAD_QUADS], or for merge.wgsl [tokens][heads][splits][HEAD_QUADS + 1]
@group(0) @binding(5) var<storage, read_write> mixed: array<vec4<f32>>;

// A team has a thread for each quad of the head, and takes every TEAMS-th position.
const TEAMS = THREADS / HEAD_QUADS;

var<workgroup> query: array<vec4<f32>, HEAD_QUADS>;
var<workgroup> scores: array<f32, THREADS>;
var<workgroup> team_sums: array<vec4<f32>, THREADS>;
// Each team's largest score, and its sum of exp(score − largest).
var<workgroup> team_shares: array<vec2<f32>, TEAMS>;

fn is_in_cache(position: u32) -> bool {
    return params.is_stored == 1u || position < cached();
}

fn key(position: u32, head: u32, quad: u32) -> vec4<f32> {
    if is_in_cache(position) {
        return read_cache(position * 2u * kv_quads() + head + quad);
    }
    return as_cached(fresh_key(position, head, quad));
}

fn value(position: u32, quad: u32) -> vec4<f32> {
    if is_in_cache(position) {
        return read_cache((position * 2u + 1u) * kv_quads() + quad);
    }
    return as_cached(fresh_value(position, quad));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let head = group.x * HEAD_QUADS;
    let own = cached() + group.y;
    let last = select(own, cached() + groups.y - 1u, params.sees_ahead == 1u);
    let oldest = last + 1u - min(params.window, last + 1u);
    let team = thread / HEAD_QUADS;
    let quad = thread % HEAD_QUADS;
    // Heads that share a key and value leave the writing to the first of them.
    let heads_per_kv = query_quads() / kv_quads();
    let kv_head = group.x / heads_per_kv * HEAD_QUADS;
    if team == 0u {
        query[quad] = rotated(own, head, quad) * params.query_scale;
    }
    if params.is_stored == 0u && team == TEAMS - 1u && group.x % heads_per_kv == 0u && group.z == 0u {
        store(own, kv_head, quad);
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
            mixed[(params.sequence_row + group.y) * query_quads() + head + quad] = sum / total;
        } else {
            let at = ((group.y * groups.x + group.x) * groups.z + group.z) * (HEAD_QUADS + 1u);
            mixed[at + quad] = sum;
            if quad == 0u {
                mixed[at + HEAD_QUADS] = vec4(most, total, 0.0, 0.0);
            }
        }
    }
}
