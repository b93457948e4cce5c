// Causal attention. One workgroup per head and token: it adds its key and value to the cache, and mixes
// the values of all positions up to its own.
//
// The pass's own tokens are read from `qkv`, since another workgroup's write to the cache may not have landed.

// [tokens][query, key, value][width]
@group(0) @binding(2) var<storage, read> qkv: array<vec4<f32>>;
// [positions][key, value][width]
@group(0) @binding(3) var<storage, read_write> cache: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> mixed: array<vec4<f32>>;

const HEAD_QUADS = HEAD_WIDTH / 4u;
// A team has a thread for each quad of the head, and takes every TEAMS-th position.
const TEAMS = THREADS / HEAD_QUADS;
const KEY = 0u;
const VALUE = 1u;
// Below any score. WGSL has no constant for −∞.
const LOWEST = -1e30;

var<workgroup> query: array<vec4<f32>, HEAD_QUADS>;
var<workgroup> scores: array<f32, THREADS>;
var<workgroup> team_sums: array<vec4<f32>, THREADS>;
// Each team's largest score, and its sum of exp(score − largest).
var<workgroup> team_shares: array<vec2<f32>, TEAMS>;

fn stored(position: u32, part: u32, quad: u32) -> vec4<f32> {
    if position < state.start {
        return cache[(position * 2u + part) * quads() + quad];
    }
    return qkv[((position - state.start) * 3u + 1u + part) * quads() + quad];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let head = group.x * HEAD_QUADS;
    let own = state.start + group.y;
    let team = thread / HEAD_QUADS;
    let quad = thread % HEAD_QUADS;
    if team == 0u {
        query[quad] = qkv[group.y * 3u * quads() + head + quad] * inverseSqrt(f32(HEAD_WIDTH));
    } else if team < 3u {
        cache[(own * 2u + team - 1u) * quads() + head + quad] = stored(own, team - 1u, head + quad);
    }

    // The softmax is kept up to date as positions come, so any context fits in workgroup memory.
    var most = LOWEST;
    var total = 0.0;
    var sum = vec4(0.0);
    for (var first = 0u; first <= own; first += THREADS) {
        workgroupBarrier();
        if first + thread <= own {
            var terms = vec4(0.0);
            for (var index = 0u; index < HEAD_QUADS; index++) {
                terms += query[index] * stored(first + thread, KEY, head + index);
            }
            scores[thread] = terms.x + terms.y + terms.z + terms.w;
        }
        workgroupBarrier();
        if team < TEAMS {
            for (var index = team; index < min(THREADS, own + 1u - first); index += TEAMS) {
                let higher = max(most, scores[index]);
                let fade = exp(max(most - higher, -80.0));
                let share = exp(scores[index] - higher);
                sum = sum * fade + share * stored(first + index, VALUE, head + quad);
                total = total * fade + share;
                most = higher;
            }
        }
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
            let fade = exp(max(team_shares[other].x - most, -80.0));
            sum += team_sums[other * HEAD_QUADS + quad] * fade;
            total += team_shares[other].y * fade;
        }
        mixed[group.y * quads() + head + quad] = sum / total;
    }
}
