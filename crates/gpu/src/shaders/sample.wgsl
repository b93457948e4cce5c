// Picks the next token and makes it the next pass's input. It is the engine's sampler.rs, which explains
// the method, in one workgroup of 256 threads.

// The start of state.wgsl's State.
struct NextPass {
    start: u32,
    count: u32,
    outputs: u32,
    padding: u32,
    token: u32,
}

struct Sampler {
    // 1 ÷ temperature, or 0 when greedy.
    sharpness: f32,
    top_k: u32,
    top_p: f32,
    penalty: f32,
    seed: u32,
    vocabulary: u32,
    picked: u32,
    // One bit per token id.
    seen: array<u32>,
}

@group(0) @binding(0) var<storage, read_write> state: NextPass;
@group(0) @binding(1) var<storage, read_write> logits: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> settings: Sampler;
@group(0) @binding(3) var<storage, read_write> picks: array<u32>;

// Below any logit. WGSL has no constant for −∞.
const LOWEST = -1e30;
// The id that tells the host of a logit that is not finite.
const NOT_FINITE = 0xffffffffu;

// What the threads combine: the best (score, id), and sums. Ids and counts are exact in f32.
struct Tally {
    score: f32,
    id: f32,
    sums: vec3<f32>,
}

var<workgroup> tallies: array<Tally, THREADS>;
var<workgroup> agreed: Tally;

fn merge(a: Tally, b: Tally) -> Tally {
    let b_wins = b.score > a.score || (b.score == a.score && b.id < a.id);
    return Tally(select(a.score, b.score, b_wins), select(a.id, b.id, b_wins), a.sums + b.sums);
}

fn combine(own: Tally, thread: u32) -> Tally {
    tallies[thread] = own;
    workgroupBarrier();
    var tally = own;
    if thread < 16u {
        for (var other = thread + 16u; other < THREADS; other += 16u) {
            tally = merge(tally, tallies[other]);
        }
        tallies[thread] = tally;
    }
    workgroupBarrier();
    if thread == 0u {
        for (var other = 1u; other < 16u; other++) {
            tally = merge(tally, tallies[other]);
        }
        agreed = tally;
    }
    return workgroupUniformLoad(&agreed);
}

fn quads() -> u32 {
    return (settings.vocabulary + 3u) / 4u;
}

fn ids_of(quad: u32) -> vec4<u32> {
    return quad * 4u + vec4(0u, 1u, 2u, 3u);
}

// Takes in the best of four scores. Earlier ids win ties.
fn consider(tally: Tally, quad: u32, scores: vec4<f32>) -> Tally {
    let best = max(max(scores.x, scores.y), max(scores.z, scores.w));
    let lane = select(select(select(3u, 2u, scores.z == best), 1u, scores.y == best), 0u, scores.x == best);
    let wins = best > tally.score;
    return Tally(select(tally.score, best, wins), select(tally.id, f32(quad * 4u + lane), wins), tally.sums);
}

fn scramble(input: vec4<u32>) -> vec4<u32> {
    var value = input + 0x9e3779b9u;
    value = (value ^ (value >> vec4(16u))) * 0x85ebca6bu;
    value = (value ^ (value >> vec4(13u))) * 0xc2b2ae35u;
    return value ^ (value >> vec4(16u));
}

fn noise(stream: vec4<u32>, ids: vec4<u32>) -> vec4<f32> {
    let v = vec4<f32>((scramble(stream ^ (ids * 0x2c1b3c6du)) >> vec4(8u)) | vec4(1u)) / 16777216.0;
    let series = v * (1.0 + v * (0.5 + v * (1.0 / 3.0 + v * 0.25)));
    return -log(select(-log(1.0 - v), series, v < vec4(0.05)));
}

// Applies the penalty in place, and finds the largest logit. sums.x counts the logits that are not finite.
// A thread only ever reads back the quads that it wrote.
fn prepare(thread: u32) -> Tally {
    let penalty = settings.penalty;
    var tally = Tally(LOWEST, 0.0, vec3(0.0));
    let end = quads();
    for (var quad = thread; quad < end; quad += THREADS) {
        let ids = ids_of(quad);
        var values = select(vec4(LOWEST), logits[quad], ids < vec4(settings.vocabulary));
        tally.sums.x += f32(any((bitcast<vec4<u32>>(values) & vec4(0x7f800000u)) == vec4(0x7f800000u)));
        let seen = ((vec4(settings.seen[quad / 8u]) >> (ids % 32u)) & vec4(1u)) == vec4(1u);
        values = select(values, select(values * penalty, values / penalty, values > vec4(0.0)), seen);
        if any(seen) || quad == end - 1u {
            logits[quad] = values;
        }
        tally = consider(tally, quad, values);
    }
    return combine(tally, thread);
}

// The best noisy score among the logits above `bar`.
fn draw(thread: u32, most: f32, bar: f32) -> u32 {
    let sharpness = settings.sharpness;
    let stream = scramble(scramble(vec4(settings.seed)) + state.start + state.count);
    var tally = Tally(LOWEST, 0.0, vec3(0.0));
    let end = quads();
    for (var quad = thread; quad < end; quad += THREADS) {
        let values = logits[quad];
        let scores = (values - most) * sharpness + noise(stream, ids_of(quad));
        tally = consider(tally, quad, select(vec4(LOWEST), scores, values > vec4(bar)));
    }
    return u32(combine(tally, thread).id);
}

// Sums: how many logits are above `bar`, their mass, and the mass of all.
fn rank(thread: u32, most: f32, bar: f32) -> vec3<f32> {
    let sharpness = settings.sharpness;
    var sums = vec3(0.0);
    let end = quads();
    for (var quad = thread; quad < end; quad += THREADS) {
        let values = logits[quad];
        let above = vec4<f32>(values > vec4(bar));
        let masses = exp(max((values - most) * sharpness, vec4(-60.0)));
        sums += vec3(dot(above, vec4(1.0)), dot(above, masses), dot(masses, vec4(1.0)));
    }
    return combine(Tally(LOWEST, 0.0, sums), thread).sums;
}

// Thread 0's value, in a form that the compiler knows to be the same in all threads.
var<workgroup> announced: u32;
fn announce(value: bool, thread: u32) -> bool {
    if thread == 0u {
        announced = u32(value);
    }
    return workgroupUniformLoad(&announced) == 1u;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    let top = prepare(thread);
    storageBarrier();
    let is_finite = top.sums.x == 0.0;
    var id = u32(top.id);
    var bar = LOWEST;
    var is_settled = announce(!is_finite || settings.sharpness == 0.0, thread);
    // Each round raises the bar past at least one token, and past half of the mass on average.
    // A faulty GPU that does not raise it must still leave the loop.
    while !is_settled {
        id = draw(thread, top.score, bar);
        let is_stuck = logits[id / 4u][id % 4u] <= bar;
        bar = logits[id / 4u][id % 4u];
        if announce(is_stuck || bar == top.score || (settings.top_k == 0u && settings.top_p >= 1.0), thread) {
            break;
        }
        let sums = rank(thread, top.score, bar);
        let in_top_k = settings.top_k == 0u || sums.x < f32(settings.top_k);
        is_settled = announce(in_top_k && (settings.top_p >= 1.0 || sums.y < settings.top_p * sums.z), thread);
    }
    storageBarrier();

    if thread == 0u {
        picks[settings.picked] = select(NOT_FINITE, id, is_finite);
        settings.picked += 1u;
        settings.seen[id / 32u] |= 1u << (id % 32u);
        state = NextPass(state.start + state.count, 1u, 1u, 0u, id);
    }
}
