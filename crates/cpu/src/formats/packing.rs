//! How the codes of a run lie in 16-bit words, four fields to a word, and how the kernel gets at them.
//!
//! As in Q4_0, a field is never masked. A word that is shifted down to a field is that field, plus a multiple of the word
//! that is shifted down to the next. So the surplus is taken out of the next field's activations, once for all rows.
//! Some codes are spread over the low fields of several words, and their activations are raised to suit.

use bytemuck::Zeroable;
use photofinish_engine::blocks::coded::UNEVEN_LEVELS;

use super::blocked::{Activations, round_activations};
use crate::simd::{SIMD_WIDTH, Vectors};

/// A word for the even column of each pair and one for the odd, in each row of a panel.
pub type Words = [[i16; 2]; SIMD_WIDTH];

pub trait Packing {
    /// Of a run.
    const COLUMNS: usize;
    const WORDS: usize;
    /// Where each field starts, and where the last one ends.
    const EDGES: [usize; 5];
    /// The largest activation that leaves room for the surplus.
    const MOST: i16;
    /// The bits that are stored inverted. The top one makes the top field a number with a sign.
    const FLIP: i16 = i16::MIN;

    /// The pair of columns whose codes a field belongs to, and its lowest bit in those.
    fn place(word: usize, field: usize) -> (usize, usize);

    fn unpack<V: Vectors>(v: V, words: V::Pairs) -> [V::Pairs; 4];

    /// `zero` is the code whose level is 0.
    #[inline(always)]
    fn prepare(values: &[f32], zero: u8) -> Activations {
        let mut padded = [0.0; 32];
        padded[..Self::COLUMNS].copy_from_slice(values);
        let (rounded, scale) = round_activations::<32>(&padded, Self::MOST);
        let total: i32 = rounded.into_iter().map(i32::from).sum();
        let mut all =
            Activations { scale, start: -i32::from(zero) * total, total: total as f32 * scale, ..Zeroable::zeroed() };
        for word in 0..Self::WORDS {
            for side in 0..2 {
                let mut surplus = 0;
                for field in 0..4 {
                    let (pair, bit) = Self::place(word, field);
                    let own = i32::from(rounded[2 * pair + side]) << bit;
                    all.pairs[4 * word + field][side] = (own - surplus) as i16;
                    surplus = own << (Self::EDGES[field + 1] - Self::EDGES[field]);
                }
                all.start += surplus / 2;
            }
        }
        all
    }

    fn put(words: &mut [Words], row: usize, codes: &[u8]) {
        for (word, words) in words[..Self::WORDS].iter_mut().enumerate() {
            let bits = |side: usize, field: usize| {
                let (pair, bit) = Self::place(word, field);
                i16::from((codes[2 * pair + side] >> bit) & Self::mask(field)) << Self::EDGES[field]
            };
            words[row] = [0, 1].map(|side| (0..4).fold(Self::FLIP, |all, field| all ^ bits(side, field)));
        }
    }

    /// Adds to codes that are zero.
    fn get(words: &[Words], row: usize, codes: &mut [u8]) {
        for index in 0..Self::WORDS * 8 {
            let (word, field, side) = (index / 8, index / 2 % 4, index % 2);
            let ((pair, bit), stored) = (Self::place(word, field), words[word][row][side] ^ Self::FLIP);
            codes[2 * pair + side] |= ((stored >> Self::EDGES[field]) as u8 & Self::mask(field)) << bit;
        }
    }

    #[inline(always)]
    fn mask(field: usize) -> u8 {
        (1 << (Self::EDGES[field + 1] - Self::EDGES[field])) - 1
    }
}

macro_rules! packings {
    ($($name:ident: $columns:literal, $words:literal, [$a:literal, $b:literal, $c:literal], $room:literal, $place:expr;)*) => {$(
        pub struct $name;

        impl Packing for $name {
            const COLUMNS: usize = $columns;
            const WORDS: usize = $words;
            const EDGES: [usize; 5] = [0, $a, $b, $c, 16];
            const MOST: i16 = i16::MAX / $room;

            #[inline(always)]
            fn place(word: usize, field: usize) -> (usize, usize) {
                ($place)(word, field)
            }

            #[inline(always)]
            fn unpack<V: Vectors>(v: V, words: V::Pairs) -> [V::Pairs; 4] {
                [words, v.shift_right::<$a>(words), v.shift_right::<$b>(words), v.shift_right::<$c>(words)]
            }
        }
    )*};
}

packings! {
    //        Columns, words, edges, and how many times an activation can grow
    FourBits: 32, 4, [4, 8, 12], 17, |word, field| (4 * word + field, 0);
    FiveBits: 32, 5, [1, 6, 11], 33, |word, field| if field == 0 { (15, word) } else { (3 * word + field - 1, 0) };
    SixBits:  16, 3, [2, 4, 10], 80, |word, field| if field < 2 { (6 + field, 2 * word) } else { (2 * word + field - 2, 0) };
}

/// Four bits that are looked up in `UNEVEN_LEVELS`. Those fill a byte, so each is taken out of its word.
pub struct Uneven;

impl Packing for Uneven {
    const COLUMNS: usize = FourBits::COLUMNS;
    const WORDS: usize = FourBits::WORDS;
    const EDGES: [usize; 5] = FourBits::EDGES;
    const MOST: i16 = i16::MAX;
    const FLIP: i16 = 0;

    #[inline(always)]
    fn place(word: usize, field: usize) -> (usize, usize) {
        FourBits::place(word, field)
    }

    #[inline(always)]
    fn unpack<V: Vectors>(v: V, words: V::Pairs) -> [V::Pairs; 4] {
        let levels = bytemuck::cast_ref(&UNEVEN_LEVELS);
        let (even, odd) = (v.look_up(levels, words), v.look_up(levels, v.shift_right::<4>(words)));
        let (first, second) = (v.low_bytes_up(even), v.low_bytes_up(odd));
        [v.shift_right::<8>(first), v.shift_right::<8>(second), v.shift_right::<8>(even), v.shift_right::<8>(odd)]
    }

    #[inline(always)]
    fn prepare(values: &[f32], _: u8) -> Activations {
        let (rounded, scale) = round_activations(values, Self::MOST);
        Activations::new(rounded, scale, 0)
    }
}
