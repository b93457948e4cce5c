// Reads the engine's coded formats. A codes_in_*.wgsl file has binding 4, and gives the low bits of their codes.
//
// A format's own block is SPAN blocks of 32 here. It has extra words, in panels like the values: its scale and its offset,
// MULTIPLES bytes of multiples, and then HIGH_BITS planes for each 32 codes. Bit 8b + q of a plane is of column 4q + b.

@group(0) @binding(5) var<storage, read> extras: array<u32>;
const AFTER_WEIGHTS = 6;

const EXTRAS = 1u + MULTIPLES / 4u + SPAN * HIGH_BITS;

fn multiple(first: u32, index: u32) -> f32 {
    if MULTIPLES == 0u {
        return 1.0;
    }
    return f32(extractBits(bitcast<i32>(extras[first + 8u * (1u + index / 4u)]), index % 4u * 8u, 8u));
}

// For a code in each byte. LEVELS_0 to LEVELS_3 have an uneven format's, each raised by 128.
fn levels(word: u32) -> vec4<f32> {
    var codes = (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
    if IS_UNEVEN == 1u {
        let is_odd = (codes & vec4(4u)) != vec4(0u);
        let lower = select(vec4(LEVELS_0), vec4(LEVELS_1), is_odd);
        let upper = select(vec4(LEVELS_2), vec4(LEVELS_3), is_odd);
        codes = (select(lower, upper, codes >= vec4(8u)) >> (codes % 4u * 8u)) & vec4(255u);
    }
    return vec4<f32>(codes * STEP) - f32(ZERO);
}

// Sixteen of a plane's bits, one in each byte.
fn bits_of(plane: u32, half: u32) -> vec4<u32> {
    return (vec4(plane) >> (vec4(0u, 1u, 2u, 3u) + half * 4u)) & vec4(0x01010101u);
}

fn half_block(row: u32, block: u32, half: u32) -> mat4x4<f32> {
    let first = panel_block(row, block) / SPAN * EXTRAS * 8u + row % 8u;
    var words = low_bits(row, block, half);
    for (var bit = 0u; bit != HIGH_BITS; bit++) {
        let plane = extras[first + 8u * (1u + MULTIPLES / 4u + block % SPAN * HIGH_BITS + bit)];
        words |= bits_of(plane, half) << vec4(4u + bit);
    }
    let factors = from_halves(vec4(extras[first], extras[first] >> 16u, 0u, 0u));
    let index = (block % SPAN * 32u + half * 16u) / RUN * (1u + HAS_OFFSETS);
    let scaled = mat4x4(levels(words.x), levels(words.y), levels(words.z), levels(words.w)) * (factors.x * multiple(first, index));
    if HAS_OFFSETS == 0u {
        return scaled;
    }
    let offsets = vec4(factors.y * multiple(first, index + 1u));
    return scaled + mat4x4(offsets, offsets, offsets, offsets);
}

fn block_scale(row: u32, block: u32) -> f32 {
    return 1.0;
}
