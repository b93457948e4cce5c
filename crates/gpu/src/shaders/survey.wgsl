// The sampler's first step, over the whole GPU: each thread applies the penalty to 32 logits in place, and sums them up.

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    if thread.x >= stretch_count() {
        return;
    }
    let first = thread.x * 8u;
    let penalty = settings.penalty;
    var peak = Best(LOWEST, first * 4u);
    var is_finite = true;
    for (var quad = first; quad < first + 8u; quad++) {
        let ids = ids_of(quad);
        let exist = ids < vec4(settings.vocabulary);
        var values = select(vec4(LOWEST), logits[quad], exist);
        is_finite &= !any((bitcast<vec4<u32>>(values) & vec4(0x7f800000u)) == vec4(0x7f800000u));
        let seen = ((vec4(settings.seen[thread.x]) >> (ids % 32u)) & vec4(1u)) == vec4(1u);
        values = select(values, select(values * penalty, values / penalty, values > vec4(0.0)), seen);
        if any(seen) || !all(exist) {
            logits[quad] = values;
        }
        peak = consider(peak, quad, values);
    }

    var mass = 0.0;
    var drawn = Best(LOWEST, peak.id);
    if settings.sharpness != 0.0 {
        for (var quad = first; quad < first + 8u; quad++) {
            mass += dot(masses(logits[quad], peak.score), vec4(1.0));
            drawn = draw_from(drawn, quad, peak.score, LOWEST);
        }
    }
    stretches[thread.x] = Stretch(peak.score, peak.id, select(-1.0, mass, is_finite), drawn.id);
}
