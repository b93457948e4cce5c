//! How the codes of a run lie in 16-bit words, and how the kernel gets at them.
//!
//! A field of a word is never masked. A word that is shifted down to a field is that field, plus a
//! multiple of the word that is shifted down to the next. So the surplus is taken out of the next
//! field's activations, once for all rows. Some codes are spread over the low fields of several
//! words, and their activations are raised to suit.

use bytemuck::Zeroable;
use photofinish_engine::blocks::coded::UNEVEN_LEVELS;

use super::blocked::{Activations, round_activations};
use crate::simd::{SIMD_WIDTH, Vectors};

/// A word for the even column of each pair and one for the odd, in each row of a panel.
pub type Words = [[i16; 2]; SIMD_WIDTH];

/// Of a word. Six bits could do with fewer in some words, but a browser runs a loop over like words
/// faster.
pub const FIELDS: usize = 4;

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

pub trait Packing {
    /// Of a run.
    const COLUMNS: usize;
    const WORDS: usize;
    /// The largest activation that leaves room for the surplus.
    const MOST: i16;
    /// The bits that are stored inverted. The top one makes the top field a number with a sign.
    const FLIP: i16 = i16::MIN;

    /// By word, and the lowest of a word first.
    fn field(index: usize) -> Field;

    fn unpack<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS];

    /// `zero` is the code whose level is 0.
    #[inline(always)]
    fn prepare(values: &[f32], zero: u8) -> Activations {
        let mut padded = [0.0; 32];
        padded[..Self::COLUMNS].copy_from_slice(values);
        let (rounded, scale) = round_activations::<32>(&padded, Self::MOST);
        let total = rounded.into_iter().map(i32::from).sum::<i32>();
        let mut surplus = [0; 2];
        let mut all = Activations {
            scale,
            start: -i32::from(zero) * total,
            total: total as f32 * scale,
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
                all.start += if end == 16 { *surplus / 2 } else { 0 };
            }
        }
        all
    }

    fn put(words: &mut [Words], row: usize, codes: &[u8]) {
        let mut own = [[Self::FLIP; 2]; 5];
        for field in (0..Self::WORDS * FIELDS).map(Self::field) {
            for (word, code) in own[field.word].iter_mut().zip(&codes[2 * field.pair..]) {
                *word ^= i16::from((code >> field.bit) & field.mask()) << field.start;
            }
        }
        words
            .iter_mut()
            .zip(own)
            .for_each(|(words, own)| words[row] = own);
    }

    /// Adds to codes that are zero.
    fn get(words: &[Words], row: usize, codes: &mut [u8]) {
        for field in (0..Self::WORDS * FIELDS).map(Self::field) {
            for (word, code) in words[field.word][row]
                .iter()
                .zip(&mut codes[2 * field.pair..])
            {
                *code |= (((word ^ Self::FLIP) >> field.start) as u8 & field.mask()) << field.bit;
            }
        }
    }
}

pub struct FourBits;

impl Packing for FourBits {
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
    fn unpack<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS] {
        [
            word,
            v.shift_right::<4>(word),
            v.shift_right::<8>(word),
            v.shift_right::<12>(word),
        ]
    }
}

/// A word has three codes, and one bit of the last pair's.
pub struct FiveBits;

impl Packing for FiveBits {
    const COLUMNS: usize = 32;
    const WORDS: usize = 5;
    const MOST: i16 = i16::MAX / 33;

    #[inline(always)]
    fn field(index: usize) -> Field {
        match (index / 4, index % 4) {
            (word, 0) => Field {
                word,
                start: 0,
                end: 1,
                pair: 15,
                bit: word,
            },
            (word, nth) => Field {
                word,
                start: 5 * nth - 4,
                end: 5 * nth + 1,
                pair: 3 * word + nth - 1,
                bit: 0,
            },
        }
    }

    #[inline(always)]
    fn unpack<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS] {
        [
            word,
            v.shift_right::<1>(word),
            v.shift_right::<6>(word),
            v.shift_right::<11>(word),
        ]
    }
}

/// A word has two codes, and two bits of each of the last two pairs'.
pub struct SixBits;

impl Packing for SixBits {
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
    fn unpack<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS] {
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

impl Packing for Uneven {
    const COLUMNS: usize = FourBits::COLUMNS;
    const WORDS: usize = FourBits::WORDS;
    const MOST: i16 = i16::MAX;
    const FLIP: i16 = 0;

    #[inline(always)]
    fn field(index: usize) -> Field {
        FourBits::field(index)
    }

    #[inline(always)]
    fn unpack<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; FIELDS] {
        let levels = bytemuck::cast_ref(&UNEVEN_LEVELS);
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
    fn prepare(values: &[f32], _: u8) -> Activations {
        let (rounded, scale) = round_activations(values, Self::MOST);
        Activations::new(rounded, scale, 0)
    }
}
