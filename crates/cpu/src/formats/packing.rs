//! How the codes of a run lie in 16-bit words, and how the kernel gets at them.
//!
//! A field of a word is never masked. A word that is shifted down to a field is that field, plus a
//! multiple of the word that is shifted down to the next. So the surplus is taken out of the next
//! field's activations, once for all rows. Some codes are spread over the low fields of several
//! words, and their activations are raised to suit.

use bytemuck::{Zeroable, cast, cast_ref};
use photofinish_engine::blocks::coded::UNEVEN_LEVELS;

use super::blocked::{Activations, Rounded, Total, round_activations};
use super::bytes::{self, ByteActivations};
use crate::simd::{Bytes, SIMD_WIDTH, Vectors};

/// A word for the even column of each pair and one for the odd, in each row of a panel.
pub type Words = [[i16; 2]; SIMD_WIDTH];

/// Of a word. Six bits could do with fewer in some words, but a browser runs a loop over like words
/// faster.
const FIELDS: usize = 4;

/// Bits `start` to `end` of a word are those from `bit` up of the codes of a `pair` of columns.
#[derive(Clone, Copy)]
pub struct Field {
    word: usize,
    start: usize,
    end: usize,
    pair: usize,
    bit: usize,
}

impl Field {
    #[inline(always)]
    fn mask(self) -> u8 {
        (1 << (self.end - self.start)) - 1
    }
}

/// What a coded format's kernel needs of its runs.
pub trait Packing {
    type Activations: Rounded;

    /// Of a run.
    const COLUMNS: usize;
    const WORDS: usize;
    /// A run is unpacked in this many groups of this many pairs.
    const GROUPS: usize = Self::WORDS;
    const PAIRS: usize;
    /// Of an activation.
    const MOST: i16;
    /// With a lower zero, its sums could overflow.
    const LEAST_ZERO: u8 = 0;

    fn unpack<V: Vectors>(v: V, words: &[Words], group: usize) -> impl AsRef<[V::Pairs]>;
    /// `zero` is the code whose level is 0.
    fn prepare(values: &[f32], zero: u8) -> Self::Activations;
    fn put(words: &mut [Words], row: usize, codes: &[u8]);
    /// The codes start as zeros.
    fn get(words: &[Words], row: usize, codes: &mut [u8]);
}

/// Four bits that multiply activations of 8 bits.
pub struct Nibbles;

impl Packing for Nibbles {
    type Activations = ByteActivations;

    const COLUMNS: usize = 32;
    const WORDS: usize = bytes::GROUPS;
    const PAIRS: usize = 2;
    const MOST: i16 = bytes::MOST;

    #[inline(always)]
    fn unpack<V: Vectors>(v: V, words: &[Words], group: usize) -> impl AsRef<[V::Pairs]> {
        v.nibbles(v.load_pairs(&words[group]))
    }

    #[inline(always)]
    fn prepare(values: &[f32], zero: u8) -> ByteActivations {
        ByteActivations::new(values, zero.into(), 1.0, Bytes::for_nibbles)
    }

    fn put(words: &mut [Words], row: usize, codes: &[u8]) {
        let quads: &[[u8; 4]] = codes.as_chunks().0;
        for (group, words) in words.iter_mut().enumerate() {
            let low = u32::from_le_bytes(quads[group]);
            let high = u32::from_le_bytes(quads[Self::WORDS + group]);
            words[row] = cast(low | high << 4);
        }
    }

    fn get(words: &[Words], row: usize, codes: &mut [u8]) {
        const LOW_NIBBLES: u32 = 0x0f0f_0f0f;
        let quads: &mut [[u8; 4]] = codes.as_chunks_mut().0;
        for (group, words) in words.iter().enumerate() {
            let both: u32 = cast(words[row]);
            quads[group] = (both & LOW_NIBBLES).to_le_bytes();
            quads[Self::WORDS + group] = (both >> 4 & LOW_NIBBLES).to_le_bytes();
        }
    }
}

/// Codes in the fields of words, which multiply activations of 16 bits.
pub trait Fields {
    /// Of a run.
    const COLUMNS: usize;
    const WORDS: usize;
    /// The largest activation that leaves room for the surplus.
    const MOST: i16;
    /// The bits that are stored inverted. The top one makes the top field a number with a sign.
    const FLIP: i16 = i16::MIN;

    /// By word, and the lowest of a word first.
    fn field(index: usize) -> Field;

    fn fields<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS];

    #[inline(always)]
    fn activations(values: &[f32], zero: u8) -> Activations {
        let mut padded = [0.0; 32];
        padded[..Self::COLUMNS].copy_from_slice(values);
        let (rounded, scale) = round_activations::<32>(&padded, Self::MOST);
        let total = rounded.into_iter().map(i32::from).sum::<i32>();
        let mut surplus = [0; 2];
        let mut all = Activations {
            scale,
            start: -i32::from(zero) * total,
            total: Total::of(total as f32 * scale),
            ..Zeroable::zeroed()
        };
        for index in 0..Self::WORDS * FIELDS {
            let Field {
                start,
                end,
                pair,
                bit,
                ..
            } = Self::field(index);
            for (side, surplus) in surplus.iter_mut().enumerate() {
                let own = i32::from(rounded[2 * pair + side]) << bit;
                all.pairs[index][side] = (own - if start == 0 { 0 } else { *surplus }) as i16;
                *surplus = own << (end - start);
                all.start += if end == 16 && Self::FLIP != 0 {
                    *surplus / 2
                } else {
                    0
                };
            }
        }
        all
    }
}

impl<F: Fields> Packing for F {
    type Activations = Activations;

    const COLUMNS: usize = F::COLUMNS;
    const WORDS: usize = F::WORDS;
    const PAIRS: usize = FIELDS;
    const MOST: i16 = F::MOST;

    #[inline(always)]
    fn unpack<V: Vectors>(v: V, words: &[Words], group: usize) -> impl AsRef<[V::Pairs]> {
        F::fields(v, v.load_pairs(&words[group]))
    }

    #[inline(always)]
    fn prepare(values: &[f32], zero: u8) -> Activations {
        F::activations(values, zero)
    }

    fn put(words: &mut [Words], row: usize, codes: &[u8]) {
        let mut own = [[F::FLIP; 2]; 4];
        for field in (0..F::WORDS * FIELDS).map(F::field) {
            for (word, code) in own[field.word].iter_mut().zip(&codes[2 * field.pair..]) {
                *word ^= i16::from((code >> field.bit) & field.mask()) << field.start;
            }
        }
        words
            .iter_mut()
            .zip(own)
            .for_each(|(words, own)| words[row] = own);
    }

    fn get(words: &[Words], row: usize, codes: &mut [u8]) {
        for field in (0..F::WORDS * FIELDS).map(F::field) {
            for (word, code) in words[field.word][row]
                .iter()
                .zip(&mut codes[2 * field.pair..])
            {
                *code |= (((word ^ F::FLIP) >> field.start) as u8 & field.mask()) << field.bit;
            }
        }
    }
}

pub struct FourBits;

impl Fields for FourBits {
    const COLUMNS: usize = 32;
    const WORDS: usize = 4;
    const MOST: i16 = i16::MAX / 17;

    #[inline(always)]
    fn field(index: usize) -> Field {
        Field {
            word: index / 4,
            start: index % 4 * 4,
            end: index % 4 * 4 + 4,
            pair: index,
            bit: 0,
        }
    }

    #[inline(always)]
    fn fields<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS] {
        [
            word,
            v.shift_right::<4>(word),
            v.shift_right::<8>(word),
            v.shift_right::<12>(word),
        ]
    }
}

/// A word has two codes, and two bits of each of the last two pairs'.
pub struct SixBits;

impl Fields for SixBits {
    const COLUMNS: usize = 16;
    const WORDS: usize = 3;
    const MOST: i16 = i16::MAX / 80;

    #[inline(always)]
    fn field(index: usize) -> Field {
        match (index / 4, index % 4) {
            (word, nth @ ..2) => Field {
                word,
                start: 2 * nth,
                end: 2 * nth + 2,
                pair: 6 + nth,
                bit: 2 * word,
            },
            (word, nth) => Field {
                word,
                start: 6 * nth - 8,
                end: 6 * nth - 2,
                pair: 2 * word + nth - 2,
                bit: 0,
            },
        }
    }

    #[inline(always)]
    fn fields<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS] {
        [
            word,
            v.shift_right::<2>(word),
            v.shift_right::<4>(word),
            v.shift_right::<10>(word),
        ]
    }
}

/// Four bits that are looked up in `UNEVEN_LEVELS`. Those fill a byte, so each is taken out of its
/// word.
pub struct Uneven;

impl Fields for Uneven {
    const COLUMNS: usize = 32;
    const WORDS: usize = 4;
    const MOST: i16 = i16::MAX;
    const FLIP: i16 = 0;

    #[inline(always)]
    fn field(index: usize) -> Field {
        FourBits::field(index)
    }

    #[inline(always)]
    fn fields<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS] {
        let levels = cast_ref(&UNEVEN_LEVELS);
        let even = v.look_up(levels, word);
        let odd = v.look_up(levels, v.shift_right::<4>(word));
        let first = v.low_bytes_up(even);
        let second = v.low_bytes_up(odd);
        [
            v.shift_right::<8>(first),
            v.shift_right::<8>(second),
            v.shift_right::<8>(even),
            v.shift_right::<8>(odd),
        ]
    }

    #[inline(always)]
    fn activations(values: &[f32], _: u8) -> Activations {
        let (rounded, scale) = round_activations(values, i16::MAX);
        Activations::new(rounded, scale, 0)
    }
}
