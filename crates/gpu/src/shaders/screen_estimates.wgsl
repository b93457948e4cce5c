// Estimates every logit from the sketch. A stretch of 32 tokens has eight threads, each with one row of its four panels.

@group(0) @binding(4) var<storage, read_write> screen: Screen;
// The parts along the directions, and then the rotated rest.
@group(0) @binding(5) var<storage, read> query: array<vec4<f32>>;
// `Codes` and `PanelHead` in the engine's sketch.rs.
@group(0) @binding(6) var<storage, read> codes: array<u32>;
@group(0) @binding(7) var<storage, read> heads: array<u32>;

const HEAD_WORDS = 24u + 4u * DIRECTIONS;
const MARGIN = f32(MARGIN_THOUSANDTHS) / 1000.0;
const LEAST_MARGIN = f32(LEAST_MARGIN_THOUSANDTHS) / 1000.0;

// Of each token: its estimate, and the standard deviation of its error.
var<workgroup> found: array<vec2<f32>, 4u * THREADS>;

// The levels of one column, in the four panels.
fn levels(word: u32, column: u32) -> vec4<f32> {
    return vec4<f32>((vec4(word) >> (vec4(0u, 8u, 16u, 24u) + 2u * column)) & vec4(3u)) - 1.5;
}

fn estimate(panel: u32, row: u32, product: f32, length: f32) -> vec2<f32> {
    let head = panel * HEAD_WORDS;
    var logit = bitcast<f32>(heads[head + row]) + bitcast<f32>(heads[head + 8u + row]) * product;
    for (var direction = 0u; direction < DIRECTIONS; direction++) {
        let part = unpack2x16float(heads[head + 24u + 4u * direction + row / 2u])[row % 2u];
        logit += part * query[direction / 4u][direction % 4u];
    }
    return vec2(logit, bitcast<f32>(heads[head + 16u + row]) * length);
}

fn estimate_rows(stretch: u32, thread: u32) {
    var products = vec4(0.0);
    var square = 0.0;
    for (var quad = 0u; quad < QUADS; quad++) {
        let word = codes[(stretch * QUADS + quad) * 8u + thread % 8u];
        let inputs = query[DIRECTIONS / 4u + quad];
        products += mat4x4(levels(word, 0u), levels(word, 1u), levels(word, 2u), levels(word, 3u)) * inputs;
        square += dot(inputs, inputs);
    }
    for (var panel = 0u; panel < 4u; panel++) {
        let place = thread / 8u * 32u + panel * 8u + thread % 8u;
        found[place] = estimate(4u * stretch + panel, thread % 8u, products[panel], sqrt(square));
    }
}

// The errors of a leader and of its rival are independent, so one and a half margins cover both.
fn find_peaks(stretch: u32, first: u32) -> vec2<f32> {
    var peaks = vec2(LOWEST);
    for (var at = 0u; at < 32u && stretch * 32u + at < settings.vocabulary; at++) {
        let own = found[first + at];
        var bounds = own.x + (MARGIN * own.y + LEAST_MARGIN) * vec2(1.0, -0.5);
        if ((settings.seen[stretch] >> at) & 1u) == 1u {
            bounds = select(bounds * settings.penalty, bounds / settings.penalty, bounds > vec2(0.0));
        }
        peaks = max(peaks, bounds);
    }
    return peaks;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // The layout is derived from the shader, which therefore has to name every buffer that is bound.
    _ = &state;
    _ = &stretches;
    let stretch = id.x / 8u;
    if stretch < stretch_count() {
        estimate_rows(stretch, thread);
    }
    workgroupBarrier();
    if stretch < stretch_count() {
        let own = mat4x2(found[4u * thread], found[4u * thread + 1u], found[4u * thread + 2u], found[4u * thread + 3u]);
        let estimates = vec2(1.0, 0.0) * own;
        let spreads = vec2(0.0, 1.0) * own;
        // An error adds more to a probability than it takes away.
        logits[id.x] = estimates - 0.5 * settings.sharpness * spreads * spreads;
        if thread % 8u == 0u {
            screen.peaks[stretch] = find_peaks(stretch, 4u * thread);
        }
    }
}
