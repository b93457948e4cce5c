// For weights_coded.wgsl: the low four bits of codes, which lie as in nibbles.wgsl.

@group(0) @binding(4) var<storage, read> values: array<vec4<u32>>;

fn low_bits(row: u32, block: u32, half: u32) -> vec4<u32> {
    return (values[panel_block(row, block) * 8u + row % 8u] >> vec4(half * 4u)) & vec4(0x0f0f0f0fu);
}
