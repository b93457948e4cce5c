// What Q4_0's codes and scales mean.

// For the low nibble of each byte.
fn levels(word: u32) -> vec4<f32> {
    return unpack4x8unorm(word & 0x0f0f0f0fu) * 255.0 - 8.0;
}

fn block_scale(row: u32, block: u32) -> f32 {
    return half_scale(row, block);
}
