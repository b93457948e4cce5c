// The f16 in the low half of each word. It is decoded by hand: unpack2x16float may flush a subnormal number to zero.
fn from_halves(words: vec4<u32>) -> vec4<f32> {
    let bits = words & vec4(0x7fffu);
    let sizes = select(bitcast<vec4<f32>>((bits << vec4(13u)) + (112u << 23u)), vec4<f32>(bits) / 16777216.0, bits < vec4(1024u));
    return select(sizes, -sizes, (words & vec4(0x8000u)) != vec4(0u));
}
