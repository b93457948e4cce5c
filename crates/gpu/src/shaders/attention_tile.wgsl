// Attention for the params.tokens tokens of a prompt, whose keys and values store_keys.wgsl has put in the cache. A team has
// four tokens and a thread for each quad of the head, so each key and value that it reads serves four queries. In a vector
// or a matrix of scores, the four components are those tokens'.
//
// Chunks start at fixed positions, and a position that a token does not see adds zero. So no bit depends on how the
// prompt is cut into passes. A head has an even number of quads, and the loops take two, so that they wait half as often.

// [tokens][heads][HEAD_QUADS]
@group(0) @binding(5) var<storage, read_write> mixed: array<vec4<f32>>;

const GROUP_TOKENS = THREADS / HEAD_QUADS * 4u;
// A thread scores four of a chunk's positions.
const CHUNK = 4u * HEAD_QUADS;

// Each thread's quad of its team's queries.
var<workgroup> queries: array<mat4x4<f32>, THREADS>;
// The largest of each thread's scores.
var<workgroup> peaks: array<vec4<f32>, THREADS>;
// exp(score − largest) of each thread's four positions.
var<workgroup> weights: array<mat4x4<f32>, THREADS>;

// The positions that each of a team's tokens sees, and the first and last that any of the workgroup's does.
struct Sight {
    oldest: vec4<u32>,
    last: vec4<u32>,
    bounds: vec2<u32>,
}

// A softmax that is kept up to date as chunks come. `sums` has a column for each token.
struct Mixture {
    most: vec4<f32>,
    total: vec4<f32>,
    sums: mat4x4<f32>,
}

// Four from `first`. What lies outside the bounds may not be finite, so the nearest inside is read in its place.
fn four_positions(first: u32, bounds: vec2<u32>) -> vec4<u32> {
    return clamp(first + vec4(0u, 1u, 2u, 3u), bounds.xxxx, bounds.yyyy);
}

fn score(positions: vec4<u32>, head: u32, first_thread: u32) -> mat4x4<f32> {
    var scores = mat4x4<f32>();
    for (var quad = 0u; quad < HEAD_QUADS; quad += 2u) {
        let keys = cached_keys(positions, head + quad);
        let next_keys = cached_keys(positions, head + quad + 1u);
        scores += transpose(queries[first_thread + quad]) * keys;
        scores += transpose(queries[first_thread + quad + 1u]) * next_keys;
    }
    return scores;
}

fn hide(scores: vec4<f32>, position: u32, sight: Sight) -> vec4<f32> {
    return select(vec4(LOWEST), scores, within(vec4(position), sight.oldest, sight.last));
}

fn weigh(scores: vec4<f32>, most: vec4<f32>) -> vec4<f32> {
    return select(shares(scores, most), vec4(0.0), scores == vec4(LOWEST));
}

// Leaves the weights of a chunk in workgroup memory, and returns the largest scores so far. Every thread must call it.
fn weigh_chunk(earlier: vec4<f32>, chunk: u32, sight: Sight, head: u32, thread: u32) -> vec4<f32> {
    let first_thread = thread - thread % HEAD_QUADS;
    let first = chunk + thread % HEAD_QUADS * 4u;
    let scores = score(four_positions(first, sight.bounds), head, first_thread);
    let a = hide(scores[0], first, sight);
    let b = hide(scores[1], first + 1u, sight);
    let c = hide(scores[2], first + 2u, sight);
    let d = hide(scores[3], first + 3u, sight);
    peaks[thread] = max(max(a, b), max(c, d));
    workgroupBarrier();
    var most = earlier;
    for (var other = 0u; other < HEAD_QUADS; other++) {
        most = max(most, peaks[first_thread + other]);
    }
    weights[thread] = mat4x4(weigh(a, most), weigh(b, most), weigh(c, most), weigh(d, most));
    workgroupBarrier();
    return most;
}

fn add_chunk(before: Mixture, chunk: u32, sight: Sight, head: u32, thread: u32) -> Mixture {
    let quad = thread % HEAD_QUADS;
    let most = weigh_chunk(before.most, chunk, sight, head, thread);
    let kept = select(shares(before.most, most), vec4(1.0), before.most == most);
    var total = before.total * kept;
    var sums = mat4x4(before.sums[0] * kept.x, before.sums[1] * kept.y, before.sums[2] * kept.z, before.sums[3] * kept.w);
    for (var other = 0u; other < HEAD_QUADS; other += 2u) {
        let values = cached_values(four_positions(chunk + 4u * other, sight.bounds), head + quad);
        let next_values = cached_values(four_positions(chunk + 4u * other + 4u, sight.bounds), head + quad);
        let four_weights = weights[thread - quad + other];
        let next_weights = weights[thread - quad + other + 1u];
        sums += values * transpose(four_weights) + next_values * transpose(next_weights);
        total += (four_weights + next_weights) * vec4(1.0);
    }
    return Mixture(most, total, sums);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let head = group.x * HEAD_QUADS;
    let quad = thread % HEAD_QUADS;
    let first_token = group.y * GROUP_TOKENS;
    // Tokens past the end repeat the last one, and are dropped.
    let wanted = first_token + thread / HEAD_QUADS * 4u + vec4(0u, 1u, 2u, 3u);
    let own = cached() + min(wanted, vec4(params.tokens - 1u));
    let four_queries = mat4x4(rotated(own.x, head, quad), rotated(own.y, head, quad), rotated(own.z, head, quad), rotated(own.w, head, quad));
    queries[thread] = four_queries * params.query_scale;
    workgroupBarrier();

    let edge_tokens = vec2(first_token, min(first_token + GROUP_TOKENS, params.tokens) - 1u);
    let edges = last_seen(cached() + edge_tokens.xyyy, params.tokens);
    let bounds = vec2(oldest_seen(edges).x, edges.y);
    let last = last_seen(own, params.tokens);
    let sight = Sight(oldest_seen(last), last, bounds);
    var mixture = Mixture(vec4(LOWEST), vec4(0.0), mat4x4<f32>());
    for (var chunk = bounds.x / CHUNK * CHUNK; chunk <= bounds.y; chunk += CHUNK) {
        mixture = add_chunk(mixture, chunk, sight, kv_head_of(group.x), thread);
    }

    // A copy, because indexing by a variable would take the sums out of registers.
    var results = mixture;
    for (var index = 0u; index < 4u && wanted[index] < params.tokens; index++) {
        mixed[(params.sequence_row + wanted[index]) * query_quads() + head + quad] = results.sums[index] / results.total[index];
    }
}
