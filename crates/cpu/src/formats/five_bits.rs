//! Codes of 5 bits, which multiply activations of 8 bits.
//!
//! Five bytes hold eight codes. Each byte's low bits are one code, and the other three are made of
//! the high bits, by shifting whole words and joining them with XOR. That also mixes in bits of the
//! first five, so the stored high bits are those that give the right codes all the same.

use bytemuck::cast;

use super::bytes::{self, ByteActivations, quad_of};
use super::packing::{Packing, Words};
use crate::simd::{Bytes, Vectors};

const LOW_BITS: i16 = 0x1f1f;
/// Less this, sixteen products of codes and activations fit in an i16.
const MIDDLE: u8 = 16;

/// The code that a word's high bits belong to, that word, its shift, and the bits of the code that
/// it sets. Each changes nothing that an earlier one has set.
const HIGH_BITS: [(usize, usize, u32, i16); 7] = [
    (5, 0, 5, 0x0707),
    (5, 1, 2, 0x1818),
    (6, 2, 5, 0x0707),
    (6, 3, 2, 0x1818),
    (7, 4, 5, 0x0707),
    (7, 1, 4, 0x0808),
    (7, 3, 3, 0x1010),
];

/// Two codes, in the bytes of a word.
#[inline(always)]
fn code(words: &[i16; 5], index: usize) -> i16 {
    LOW_BITS
        & match index {
            5 => words[0] >> 5 ^ words[1] >> 2,
            6 => words[2] >> 5 ^ words[3] >> 2,
            7 => words[4] >> 5 ^ words[1] >> 4 ^ words[3] >> 3,
            _ => words[index],
        }
}

pub struct FiveBits;

impl Packing for FiveBits {
    type Activations = ByteActivations;

    const COLUMNS: usize = 32;
    const WORDS: usize = 5;
    const GROUPS: usize = 1;
    const PAIRS: usize = 8;
    const MOST: i16 = bytes::MOST;
    const LEAST_ZERO: u8 = MIDDLE;

    /// As `code`.
    #[inline(always)]
    fn unpack<V: Vectors>(v: V, words: &[Words], _: usize) -> impl AsRef<[V::Pairs]> {
        let a = v.load_pairs(&words[0]);
        let b = v.load_pairs(&words[1]);
        let c = v.load_pairs(&words[2]);
        let d = v.load_pairs(&words[3]);
        let e = v.load_pairs(&words[4]);
        let tops = v.xor(v.shift_right::<4>(b), v.shift_right::<3>(d));
        [
            v.five_bits(a),
            v.five_bits(b),
            v.five_bits(c),
            v.five_bits(d),
            v.five_bits(e),
            v.five_bits(v.xor(v.shift_right::<5>(a), v.shift_right::<2>(b))),
            v.five_bits(v.xor(v.shift_right::<5>(c), v.shift_right::<2>(d))),
            v.five_bits(v.xor(v.shift_right::<5>(e), tops)),
        ]
    }

    #[inline(always)]
    fn prepare(values: &[f32], zero: u8) -> ByteActivations {
        ByteActivations::new(values, zero.into(), 1.0, |low, high| {
            [Bytes::new(low), Bytes::new(high)]
        })
    }

    fn put(words: &mut [Words], row: usize, codes: &[u8]) {
        let quads: &[[u8; 4]] = codes.as_chunks().0;
        for side in 0..2 {
            let wanted = |index: usize| cast::<_, [i16; 2]>(quads[quad_of(index)])[side];
            let mut own: [i16; 5] = std::array::from_fn(wanted);
            for (index, word, shift, bits) in HIGH_BITS {
                own[word] ^= ((code(&own, index) ^ wanted(index)) & bits) << shift;
            }
            for (words, own) in words.iter_mut().zip(own) {
                words[row][side] = own;
            }
        }
    }

    fn get(words: &[Words], row: usize, codes: &mut [u8]) {
        let quads: &mut [[u8; 4]] = codes.as_chunks_mut().0;
        let sides = [0, 1].map(|side| std::array::from_fn(|word| words[word][row][side]));
        for index in 0..Self::PAIRS {
            quads[quad_of(index)] = cast(sides.map(|own| code(&own, index)));
        }
    }
}
