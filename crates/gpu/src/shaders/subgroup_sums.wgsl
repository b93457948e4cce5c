// Fills `fours` by shuffles, which saves a barrier. No subgroup has fewer than four threads.

fn add_in_fours(own: vec2<f32>, thread: u32) {
    let pair = own + subgroupShuffleXor(own, 1u);
    let four = pair + subgroupShuffleXor(pair, 2u);
    if thread < SUMMING_THREADS && thread % 4u == 0u {
        fours[thread / 4u] = four;
    }
}
