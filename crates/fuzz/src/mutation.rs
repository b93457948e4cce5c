//! Changes that suit both binary headers and JSON.

use fastrand::Rng;

/// The edges of the integer types, and of the limits on input.
const EDGES: [u64; 18] = [
    0,
    1,
    2,
    7,
    8,
    31,
    32,
    255,
    256,
    2048,
    65_536,
    131_072,
    300_000,
    1 << 24,
    (1 << 31) - 1,
    u32::MAX as u64,
    1 << 62,
    u64::MAX,
];
const WORDS: [&str; 22] = [
    "null",
    "true",
    "false",
    "[]",
    "{}",
    "\"\"",
    "-1",
    "1e999",
    "0.5",
    "NaN",
    "\"\\ud800\"",
    "é",
    "👍",
    "\0",
    "\n",
    "\"",
    ",",
    ";",
    ":",
    "=",
    "../",
    "%",
];

/// A run of letters and digits, or a quoted text, near a random place.
fn word(bytes: &[u8], random: &mut Rng, is_part: fn(&u8) -> bool) -> std::ops::Range<usize> {
    let from = random.usize(..=bytes.len());
    let Some(inside) = (from..bytes.len())
        .chain(0..from)
        .find(|&at| is_part(&bytes[at]))
    else {
        return from..from;
    };
    let before = bytes[..inside]
        .iter()
        .rev()
        .take_while(|byte| is_part(byte))
        .count();
    inside - before
        ..inside
            + bytes[inside..]
                .iter()
                .take_while(|byte| is_part(byte))
                .count()
}

pub fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    let is_wordy = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    for _ in 0..[1, 1, 1, 2, 4][random.usize(..5)] {
        let at = random.usize(..=bytes.len());
        let span = |length: usize| at..bytes.len().min(at + length);
        let edge = EDGES[random.usize(..EDGES.len())]
            .wrapping_add_signed([0, 0, 1, -1][random.usize(..4)]);
        let (range, new): (_, Vec<u8>) = match random.usize(..12) {
            0 => (
                span(1),
                bytes[span(1)]
                    .iter()
                    .map(|byte| byte ^ 1 << random.u8(..8))
                    .collect(),
            ),
            1 => (span(1), vec![random.u8(..)]),
            2 | 3 => {
                // A small little-endian number ends in zeros.
                let start = word(&bytes, random, |byte| *byte == 0)
                    .start
                    .saturating_sub(1);
                let range = start..bytes.len().min(start + [4, 8][random.usize(..2)]);
                (range.clone(), edge.to_le_bytes()[..range.len()].to_vec())
            }
            4 | 5 => (
                word(&bytes, random, u8::is_ascii_digit),
                edge.to_string().into(),
            ),
            6 => (
                word(&bytes, random, is_wordy),
                WORDS[random.usize(..WORDS.len())].into(),
            ),
            7 => (
                word(&bytes, random, is_wordy),
                bytes[word(&bytes, random, is_wordy)].to_vec(),
            ),
            8 => (span(0), WORDS[random.usize(..WORDS.len())].into()),
            9 => (span(random.usize(..64)), Vec::new()),
            10 => (
                span(0),
                bytes[span(random.usize(..40))].repeat([1, 2, 300][random.usize(..3)]),
            ),
            _ => (span(bytes.len() * random.usize(..2)), Vec::new()),
        };
        bytes.splice(range, new);
    }
    bytes.truncate(original.len().max(100_000));
    bytes
}
