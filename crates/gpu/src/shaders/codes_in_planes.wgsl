// For weights_coded.wgsl: codes of under four bits, with a plane for each bit.

@group(0) @binding(4) var<storage, read> values: array<u32>;

fn low_bits(row: u32, block: u32, half: u32) -> vec4<u32> {
    var words = vec4(0u);
    for (var bit = 0u; bit != PLANES; bit++) {
        words |= bits_of(values[(panel_block(row, block) * PLANES + bit) * 8u + row % 8u], half) << vec4(bit);
    }
    return words;
}
