// The sampler's second step, in one workgroup: picks the next token, and makes it the next pass's input. It reads what
// survey.wgsl found, and the logits only of stretches that still have a token in the running.

@group(0) @binding(4) var<storage, read_write> picks: array<u32>;
@group(0) @binding(5) var<storage, read_write> screen: Screen;

// The id that tells the host of a logit that is not finite.
const NOT_FINITE = 0xffffffffu;

// What the threads combine. Counts are exact in f32.
struct Tally {
    best: Best,
    sums: vec2<f32>,
}

var<workgroup> tallies: array<Tally, THREADS>;
var<workgroup> agreed: Tally;
var<workgroup> peaks: array<f32, THREADS>;

fn merge(a: Tally, b: Tally) -> Tally {
    let b_wins = b.best.score > a.best.score || (b.best.score == a.best.score && b.best.id < a.best.id);
    return Tally(Best(select(a.best.score, b.best.score, b_wins), select(a.best.id, b.best.id, b_wins)), a.sums + b.sums);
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

fn logit(id: u32) -> f32 {
    return logits[id / 4u][id % 4u];
}

// The largest logit. sums.x counts the stretches that are not finite.
fn find_top(thread: u32) -> Tally {
    var tally = Tally(Best(LOWEST, 0u), vec2(0.0));
    for (var index = thread; index < stretch_count(); index += THREADS) {
        let stretch = stretches[index];
        tally = merge(tally, Tally(Best(stretch.peak, stretch.peak_id), vec2(f32(stretch.mass < 0.0), 0.0)));
    }
    peaks[thread] = tally.best.score;
    return combine(tally, thread);
}

// The mass of all tokens, that of the estimated ones, and as the score a bar that every token of the top k is above: the
// highest of the threads' peaks that has k others above it.
fn find_bar(thread: u32, most: f32) -> Tally {
    var higher = 0u;
    for (var other = 0u; other < THREADS; other++) {
        higher += u32(peaks[other] > peaks[thread]);
    }
    var mass = vec2(0.0);
    for (var index = thread; index < stretch_count(); index += THREADS) {
        let is_estimated = screen.phase == SCREENED && screen.peaks[index].x < screen.level;
        mass += stretches[index].mass * masses(vec4(stretches[index].peak), most).x * vec2(1.0, f32(is_estimated));
    }
    let bar = select(LOWEST, peaks[thread], settings.top_k != 0u && higher >= settings.top_k);
    return combine(Tally(Best(bar, 0u), mass), thread);
}

// The best noisy score among the logits above `bar`.
fn draw(thread: u32, most: f32, bar: f32) -> u32 {
    var best = Best(LOWEST, 0u);
    for (var index = thread; index < stretch_count(); index += THREADS) {
        let stretch = stretches[index];
        if stretch.peak <= bar {
            continue;
        }
        // A stretch's own draw stands while it is above the bar.
        let stands = logit(stretch.drawn) > bar;
        let first = select(index * 8u, stretch.drawn / 4u, stands);
        for (var quad = first; quad < first + select(8u, 1u, stands); quad++) {
            best = draw_from(best, quad, most, bar);
        }
    }
    return combine(Tally(best, vec2(0.0)), thread).best.id;
}

// How many logits are above `bar`, and their mass.
fn rank(thread: u32, most: f32, bar: f32) -> vec2<f32> {
    var sums = vec2(0.0);
    for (var index = thread; index < stretch_count(); index += THREADS) {
        if stretches[index].peak <= bar {
            continue;
        }
        for (var quad = index * 8u; quad < index * 8u + 8u; quad++) {
            let above = vec4<f32>(logits[quad] > vec4(bar));
            sums += vec2(dot(above, vec4(1.0)), dot(above, masses(logits[quad], most)));
        }
    }
    return combine(Tally(Best(LOWEST, 0u), sums), thread).sums;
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
    if announce(screen.phase == PICKED, thread) {
        return;
    }
    let top = find_top(thread);
    let most = top.best.score;
    let is_finite = top.sums.x == 0.0;
    var id = top.best.id;
    var is_unsure = false;
    if announce(is_finite && settings.sharpness != 0.0, thread) {
        let found = find_bar(thread, most);
        var bar = found.best.score;
        // Each round raises the bar past at least one token, and past half of the mass on average.
        // A faulty GPU that does not raise it must still leave the loop.
        loop {
            id = draw(thread, most, bar);
            let is_stuck = logit(id) <= bar;
            bar = logit(id);
            if announce(is_stuck || bar == most || (settings.top_k == 0u && settings.top_p >= 1.0), thread) {
                break;
            }
            let above = rank(thread, most, bar);
            let in_top_k = settings.top_k == 0u || above.x < f32(settings.top_k);
            let room = settings.top_p * found.sums.x - above.y;
            // The estimated part of the total can be too high by no more than itself.
            let doubt = select(f32(TOTAL_ERROR), 1.0, room > 0.0) * found.sums.y;
            is_unsure |= in_top_k && settings.top_p < 1.0 && abs(room) < doubt;
            if announce(in_top_k && (settings.top_p >= 1.0 || above.y < settings.top_p * found.sums.x), thread) {
                break;
            }
        }
    }
    storageBarrier();

    if thread == 0u && is_unsure {
        screen.phase = REPEATED;
    } else if thread == 0u {
        screen.phase = select(PICKED, WHOLE, screen.phase == WHOLE);
        picks[settings.picked] = select(NOT_FINITE, id, is_finite);
        settings.picked += 1u;
        settings.seen[id / 32u] |= 1u << (id % 32u);
        state = NextPass(state.start + state.count, 1u, 1u, 0u, id);
    }
}
