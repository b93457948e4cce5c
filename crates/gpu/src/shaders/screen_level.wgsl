// Finds, in one workgroup, a level that as many tokens reach as the sampler can pick from.

@group(0) @binding(4) var<storage, read_write> screen: Screen;

var<workgroup> floors: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    // The layout is derived from the shader, which therefore has to name every buffer that is bound.
    _ = &state;
    _ = &logits;
    _ = &stretches;
    var own = LOWEST;
    for (var index = thread; index < stretch_count(); index += THREADS) {
        own = max(own, screen.peaks[index].y);
    }
    floors[thread] = own;
    workgroupBarrier();
    var rank = 1u;
    for (var other = 0u; other < THREADS; other++) {
        rank += u32(floors[other] > own || (floors[other] == own && other < thread));
    }
    if rank == select(settings.top_k, 1u, settings.sharpness == 0.0) {
        screen.level = own;
    }
    if thread == 0u {
        screen.phase = SCREENED;
    }
}
