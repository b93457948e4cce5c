// What both steps of the sampler share. They are the engine's sampler.rs, which explains the method.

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

// What survey.wgsl finds in a stretch of 32 logits.
struct Stretch {
    peak: f32,
    peak_id: u32,
    // The sum of exp((logit − peak) × sharpness), or −1 if a logit is not finite.
    mass: f32,
    // The token with the best noisy score.
    drawn: u32,
}

@group(0) @binding(0) var<storage, read_write> state: NextPass;
@group(0) @binding(1) var<storage, read_write> logits: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> settings: Sampler;
@group(0) @binding(3) var<storage, read_write> stretches: array<Stretch>;

// Below any logit. WGSL has no constant for −∞.
const LOWEST = -1e30;

// The best score so far, and its token.
struct Best {
    score: f32,
    id: u32,
}

fn stretch_count() -> u32 {
    return (settings.vocabulary + 31u) / 32u;
}

fn ids_of(quad: u32) -> vec4<u32> {
    return quad * 4u + vec4(0u, 1u, 2u, 3u);
}

// Takes in four scores. Earlier ids win ties.
fn consider(best: Best, quad: u32, scores: vec4<f32>) -> Best {
    let top = max(max(scores.x, scores.y), max(scores.z, scores.w));
    let lane = select(select(select(3u, 2u, scores.z == top), 1u, scores.y == top), 0u, scores.x == top);
    let wins = top > best.score;
    return Best(select(best.score, top, wins), select(best.id, quad * 4u + lane, wins));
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

// Takes in the noisy scores of a quad's logits that are above `bar`.
fn draw_from(best: Best, quad: u32, most: f32, bar: f32) -> Best {
    let stream = scramble(scramble(vec4(settings.seed)) + state.start + state.count);
    let values = logits[quad];
    let scores = (values - most) * settings.sharpness + noise(stream, ids_of(quad));
    return consider(best, quad, select(vec4(LOWEST), scores, values > vec4(bar)));
}

fn masses(values: vec4<f32>, most: f32) -> vec4<f32> {
    return exp(max((values - most) * settings.sharpness, vec4(-60.0)));
}
