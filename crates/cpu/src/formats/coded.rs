//! The engine's coded formats in panels. They keep the file's own codes and scales.

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use photofinish_engine::blocks::coded::{self, Coding, Parts};
use photofinish_engine::{Error, Format, Shape};

use super::blocked::{Blocked, Rounded, Total, round_activations};
use super::five_bits::FiveBits;
use super::packing::{FourBits, Nibbles, Packing, SixBits, Uneven, Words};
use super::{Panels, block_units};
use crate::simd::{SIMD_WIDTH, Vectors};

/// How many multiples of its scale a block has, and how many pairs of multiples of its offset.
const fn multiples(coding: &Coding) -> [usize; 2] {
    if coding.runs == 1 {
        [0, 0]
    } else {
        [coding.runs, coding.runs / 2 * coding.has_offsets() as usize]
    }
}

/// The code whose level is 0. Levels that are looked up have none.
const fn zero(coding: &Coding) -> u8 {
    match coding.zero {
        Some(zero) => zero,
        None => 0,
    }
}

/// Lets the offsets of a block's `N` runs be summed in integers.
#[inline(always)]
pub fn round_totals<const N: usize>(runs: &mut [impl Rounded]) {
    let totals: [f32; N] = std::array::from_fn(|run| runs[run].total().value);
    let (rounded, step) = round_activations::<N>(&totals, i16::MAX);
    for (run, &pair) in runs.iter_mut().zip(rounded.as_chunks().0) {
        *run.total_mut() = Total { value: step, pair };
    }
}

macro_rules! units {
    ($($format:ident: $unit:ident, $bytes:literal, $packing:ident;)*) => {
        $(
            #[derive(Clone, Copy, Pod, Zeroable)]
            #[repr(C, align(16))]
            struct $unit {
                scales: [f16; SIMD_WIDTH],
                offsets: [[f16; SIMD_WIDTH]; coded::$format.has_offsets() as usize],
                /// bf16 holds them exactly, and is the quickest to widen.
                scale_multiples: [[bf16; SIMD_WIDTH]; multiples(&coded::$format)[0]],
                offset_multiples: [[[i8; 2]; SIMD_WIDTH]; multiples(&coded::$format)[1]],
                runs: [[Words; $packing::WORDS]; coded::$format.runs],
            }

            impl Blocked for $unit {
                type Block = [u8; $bytes];
                type Activations = <$packing as Packing>::Activations;

                const RUN: usize = $packing::COLUMNS;
                const RUNS: usize = coded::$format.runs;
                const GROUPS: usize = $packing::GROUPS;
                const PAIRS: usize = $packing::PAIRS;
                const LOWERED_BY: u8 = $packing::LEAST_ZERO.saturating_sub(zero(&coded::$format));

                fn put(&mut self, row: usize, block: &Self::Block) {
                    let parts = coded::$format.parts(block);
                    self.scales[row] = parts.scale;
                    self.offsets.iter_mut().for_each(|offsets| offsets[row] = parts.offset);
                    for (all, run) in self.scale_multiples.iter_mut().zip(parts.multiples.chunks(1 + self.offsets.len())) {
                        all[row] = run[0].into();
                    }
                    for (all, runs) in self.offset_multiples.iter_mut().zip(parts.multiples.chunks(4)) {
                        all[row] = [runs[1], runs[3]];
                    }
                    for (words, codes) in self.runs.iter_mut().zip(parts.codes.chunks(Self::RUN)) {
                        $packing::put(words, row, codes);
                    }
                }

                fn get(&self, row: usize, out: &mut [f32]) {
                    let mut parts = Parts { scale: self.scales[row], ..Parts::ZERO };
                    self.offsets.iter().for_each(|offsets| parts.offset = offsets[row]);
                    for (all, run) in self.scale_multiples.iter().zip(parts.multiples.chunks_mut(1 + self.offsets.len())) {
                        run[0] = all[row].to_f32() as i8;
                    }
                    for (all, runs) in self.offset_multiples.iter().zip(parts.multiples.chunks_mut(4)) {
                        [runs[1], runs[3]] = all[row];
                    }
                    for (words, codes) in self.runs.iter().zip(parts.codes.chunks_mut(Self::RUN)) {
                        $packing::get(words, row, codes);
                    }
                    coded::$format.values(&parts, out);
                }

                #[inline(always)]
                fn prepare(values: &[f32]) -> Self::Activations {
                    $packing::prepare(values, zero(&coded::$format) + Self::LOWERED_BY)
                }

                #[inline(always)]
                fn prepare_block(runs: &mut [Self::Activations]) {
                    if multiples(&coded::$format)[1] > 0 {
                        round_totals::<8>(runs);
                    }
                }

                #[inline(always)]
                fn unpack<V: Vectors>(&self, v: V, run: usize, group: usize) -> impl AsRef<[V::Pairs]> {
                    $packing::unpack(v, &self.runs[run], group)
                }

                #[inline(always)]
                fn scales<V: Vectors>(&self, v: V, run: usize) -> V::Floats {
                    if Self::RUNS == 1 { v.load_halves(&self.scales) } else { v.load_bfloats(&self.scale_multiples.as_slice()[run]) }
                }

                #[inline(always)]
                fn block_scales<V: Vectors>(&self, v: V) -> V::Floats {
                    if Self::RUNS == 1 { v.splat(1.0) } else { v.load_halves(&self.scales) }
                }

                #[inline(always)]
                fn finish<V: Vectors>(&self, v: V, runs: &[Self::Activations], partial: V::Floats, before: V::Floats) -> V::Floats {
                    let totals = if Self::RUNS == 1 { partial } else { v.mul_add(v.load_halves(&self.scales), partial, before) };
                    let Some(offsets) = self.offsets.first() else { return totals };
                    let mut sums = v.splat_sums(0);
                    let total = v.splat(runs[0].total().value);
                    for (multiples, run) in self.offset_multiples.iter().zip(runs) {
                        sums = v.dot_add(v.widen(multiples), &run.total().pair, sums);
                    }
                    v.mul_add(v.load_halves(offsets), if Self::RUNS == 1 { total } else { v.mul(total, v.to_floats(sums)) }, totals)
                }
            }
        )*

        pub fn zeros(shape: Shape, format: Format) -> Result<Box<dyn Panels>, Error> {
            match format {
                $(Format::$format => block_units::<$unit>(shape),)*
                other => Err(Error::Unsupported(format!("a CPU kernel for {other}"))),
            }
        }

        pub fn multiplies_bytes(format: Format) -> bool {
            match format {
                $(Format::$format => <$packing as Packing>::Activations::ARE_BYTES,)*
                _ => false,
            }
        }

        /// The largest whole number that the format's activations are rounded to.
        pub fn most(format: Format) -> i16 {
            match format {
                $(Format::$format => $packing::MOST,)*
                _ => i16::MAX,
            }
        }
    };
}

units! {
    Q4_1: Q41Unit, 20, FourBits;
    Q5_0: Q50Unit, 22, FiveBits;
    Q5_1: Q51Unit, 24, FiveBits;
    Q4_K: Q4kUnit, 144, Nibbles;
    Q5_K: Q5kUnit, 176, FiveBits;
    Q6_K: Q6kUnit, 210, SixBits;
    IQ4_NL: Iq4NlUnit, 18, Uneven;
    IQ4_XS: Iq4XsUnit, 136, Uneven;
}
