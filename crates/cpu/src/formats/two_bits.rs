//! Q2_K and Q3_K, in the bits that a file has. The kernel spreads a run's codes over two words of
//! nibbles, and multiplies those as it does four bits.

use bytemuck::{Pod, Zeroable};
use half::f16;
use photofinish_engine::blocks::coded::{Parts, Q2_K, Q3_K};

use super::blocked::{Activations, Blocked};
use super::coded::round_totals;
use super::packing::{Field, Fields, FourBits, Packing, Words};
use crate::simd::{SIMD_WIDTH, Vectors};

/// Of an activation.
pub const MOST: i16 = <FourBits as Fields>::MOST;

const RUN: usize = 16;
const RUNS: usize = 16;
/// Of each nibble.
const LOW_BITS: i16 = 0x3333;
const THIRD_BIT: i16 = 0x4444;

/// A byte for each of two runs, in each row.
type Multiples = [[i8; 2]; SIMD_WIDTH];

/// A run as it is multiplied. No code reaches a word's sign.
struct Spread;

impl Fields for Spread {
    const COLUMNS: usize = RUN;
    const WORDS: usize = 2;
    const MOST: i16 = MOST;
    const FLIP: i16 = 0;

    #[inline(always)]
    fn field(index: usize) -> Field {
        FourBits::field(index)
    }

    #[inline(always)]
    fn fields<V: Vectors>(v: V, word: V::Pairs) -> [V::Pairs; 4] {
        FourBits::fields(v, word)
    }
}

/// One row's words of a run, by side.
fn spread(codes: &[u8]) -> [[i16; 2]; 2] {
    let mut words = [Words::default(); 2];
    Spread::put(&mut words, 0, codes);
    [0, 1].map(|side| words.map(|word| word[0][side]))
}

fn gather(sides: [[i16; 2]; 2], codes: &mut [u8]) {
    let words = [0, 1].map(|word| [sides.map(|side| side[word]); SIMD_WIDTH]);
    Spread::get(&words, 0, codes);
}

fn join_low_bits([first, second]: [i16; 2]) -> i16 {
    first & LOW_BITS | (second & LOW_BITS) << 2
}

fn part_low_bits(both: i16) -> [i16; 2] {
    [both & LOW_BITS, both >> 2 & LOW_BITS]
}

#[inline(always)]
fn low_bits<V: Vectors>(v: V, words: &Words, group: usize) -> V::Pairs {
    let both = v.load_pairs(words);
    match group {
        0 => v.mask(both, LOW_BITS),
        _ => v.mask(v.shift_right::<2>(both), LOW_BITS),
    }
}

/// That of one run, from those of two.
#[inline(always)]
fn multiple<V: Vectors>(v: V, both: V::Pairs, run: usize) -> V::Floats {
    const PICKS: [[i16; 2]; 2] = [[1, 0], [0, 1]];
    v.to_floats(v.dot_add(both, &PICKS[run % 2], v.splat_sums(0)))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Q2kUnit {
    scales: [f16; SIMD_WIDTH],
    offsets: [f16; SIMD_WIDTH],
    /// A low nibble is that of the scale, and a high one that of the offset.
    multiples: [Multiples; RUNS / 2],
    runs: [Words; RUNS],
}

impl Blocked for Q2kUnit {
    type Block = [u8; 84];
    type Activations = Activations;

    const RUN: usize = RUN;
    const RUNS: usize = RUNS;
    const GROUPS: usize = 2;
    const PAIRS: usize = 4;

    fn put(&mut self, row: usize, block: &Self::Block) {
        let parts = Q2_K.parts(block);
        self.scales[row] = parts.scale;
        self.offsets[row] = parts.offset;
        for (run, codes) in parts.codes.chunks(RUN).enumerate() {
            let both = parts.multiples[2 * run] | parts.multiples[2 * run + 1] << 4;
            self.multiples[run / 2][row][run % 2] = both;
            self.runs[run][row] = spread(codes).map(join_low_bits);
        }
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        let mut parts = Parts {
            scale: self.scales[row],
            offset: self.offsets[row],
            ..Parts::ZERO
        };
        for (run, codes) in parts.codes.chunks_mut(RUN).enumerate() {
            let both = self.multiples[run / 2][row][run % 2];
            parts.multiples[2 * run] = both & 15;
            parts.multiples[2 * run + 1] = both >> 4 & 15;
            gather(self.runs[run][row].map(part_low_bits), codes);
        }
        Q2_K.values(&parts, out);
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> Activations {
        Spread::activations(values, 0)
    }

    #[inline(always)]
    fn prepare_block(runs: &mut [Activations]) {
        round_totals::<RUNS>(runs);
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, run: usize, group: usize) -> impl AsRef<[V::Pairs]> {
        Spread::fields(v, low_bits(v, &self.runs[run], group))
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, run: usize) -> V::Floats {
        multiple(v, v.mask(v.widen(&self.multiples[run / 2]), 15), run)
    }

    #[inline(always)]
    fn finish<V: Vectors>(
        &self,
        v: V,
        runs: &[Activations],
        partial: V::Floats,
        before: V::Floats,
    ) -> V::Floats {
        let mut sums = v.splat_sums(0);
        for (multiples, run) in self.multiples.iter().zip(runs) {
            let of_offsets = v.mask(v.shift_right::<4>(v.widen(multiples)), 15);
            sums = v.dot_add(of_offsets, &run.total.pair, sums);
        }
        let totals = v.mul(v.splat(runs[0].total.value), v.to_floats(sums));
        let scaled = v.mul_add(v.load_halves(&self.scales), partial, before);
        v.mul_add(v.load_halves(&self.offsets), totals, scaled)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Q3kUnit {
    scales: [f16; SIMD_WIDTH],
    multiples: [Multiples; RUNS / 2],
    runs: [Words; RUNS],
    /// A nibble has those of an even run's first word, of the next run's, and then of their second
    /// words.
    third_bits: [Words; RUNS / 2],
}

impl Blocked for Q3kUnit {
    type Block = [u8; 110];
    type Activations = Activations;

    const RUN: usize = RUN;
    const RUNS: usize = RUNS;
    const GROUPS: usize = 2;
    const PAIRS: usize = 4;

    fn put(&mut self, row: usize, block: &Self::Block) {
        let parts = Q3_K.parts(block);
        self.scales[row] = parts.scale;
        for words in &mut self.third_bits {
            words[row] = [0; 2];
        }
        for (run, codes) in parts.codes.chunks(RUN).enumerate() {
            let sides = spread(codes);
            self.multiples[run / 2][row][run % 2] = parts.multiples[run];
            self.runs[run][row] = sides.map(join_low_bits);
            for (bits, [first, second]) in self.third_bits[run / 2][row].iter_mut().zip(sides) {
                *bits |= ((first & THIRD_BIT) >> 2 | second & THIRD_BIT) << (run % 2);
            }
        }
    }

    fn get(&self, row: usize, out: &mut [f32]) {
        let mut parts = Parts {
            scale: self.scales[row],
            ..Parts::ZERO
        };
        for (run, codes) in parts.codes.chunks_mut(RUN).enumerate() {
            parts.multiples[run] = self.multiples[run / 2][row][run % 2];
            let mut sides = self.runs[run][row].map(part_low_bits);
            for ([first, second], bits) in sides.iter_mut().zip(self.third_bits[run / 2][row]) {
                *first |= bits >> (run % 2) << 2 & THIRD_BIT;
                *second |= bits >> (run % 2) & THIRD_BIT;
            }
            gather(sides, codes);
        }
        Q3_K.values(&parts, out);
    }

    #[inline(always)]
    fn prepare(values: &[f32]) -> Activations {
        Spread::activations(values, Q3_K.zero.unwrap_or(0))
    }

    #[inline(always)]
    fn unpack<V: Vectors>(&self, v: V, run: usize, group: usize) -> impl AsRef<[V::Pairs]> {
        let mut bits = v.load_pairs(&self.third_bits[run / 2]);
        if run % 2 == 1 {
            bits = v.shift_right::<1>(bits);
        }
        if group == 0 {
            let doubled = v.add_words(bits, bits);
            bits = v.add_words(doubled, doubled);
        }
        let low = low_bits(v, &self.runs[run], group);
        Spread::fields(v, v.xor(low, v.mask(bits, THIRD_BIT)))
    }

    #[inline(always)]
    fn scales<V: Vectors>(&self, v: V, run: usize) -> V::Floats {
        multiple(v, v.widen(&self.multiples[run / 2]), run)
    }

    #[inline(always)]
    fn finish<V: Vectors>(
        &self,
        v: V,
        _: &[Activations],
        partial: V::Floats,
        before: V::Floats,
    ) -> V::Floats {
        v.mul_add(v.load_halves(&self.scales), partial, before)
    }
}
