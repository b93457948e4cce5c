// Fills `fours` through workgroup memory, on any adapter.

var<workgroup> thread_sums: array<vec2<f32>, SUMMING_THREADS>;

fn add_in_fours(own: vec2<f32>, thread: u32) {
    if thread < SUMMING_THREADS {
        thread_sums[thread] = own;
    }
    workgroupBarrier();
    if thread < SUMMING_THREADS / 4u {
        let at = 4u * thread;
        fours[thread] = (thread_sums[at] + thread_sums[at + 1u]) + (thread_sums[at + 2u] + thread_sums[at + 3u]);
    }
}
