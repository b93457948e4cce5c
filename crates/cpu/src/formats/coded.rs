//! The engine's coded formats in panels. They keep the file's own codes and scales.

use bytemuck::{Pod, Zeroable};
use half::f16;
use photofinish_engine::blocks::coded::{self, Parts};
use photofinish_engine::{Error, Format, Shape};

use super::blocked::{Activations, Blocked};
use super::packing::{FiveBits, FourBits, Packing, SixBits, Uneven, Words};
use super::{Panels, block_units};
use crate::simd::{SIMD_WIDTH, Vectors};

/// By pair of multiples, then by row.
type Multiples = [[[i8; 2]; SIMD_WIDTH]];

/// A block's scale or offset, times one of its multiples if it has any.
#[inline(always)]
fn times<V: Vectors>(v: V, halves: &[f16; SIMD_WIDTH], multiples: &Multiples, index: usize) -> V::Floats {
    if multiples.is_empty() {
        return v.load_halves(halves);
    }
    let one_of_two = if index.is_multiple_of(2) { &[1, 0] } else { &[0, 1] };
    v.mul(v.load_halves(halves), v.to_floats(v.dot_add(v.widen(&multiples[index / 2]), one_of_two, v.splat_sums(0))))
}

macro_rules! units {
    ($($format:ident: $unit:ident, $bytes:literal, $packing:ident;)*) => {
        $(
            #[derive(Clone, Copy, Pod, Zeroable)]
            #[repr(C, align(16))]
            struct $unit {
                scales: [f16; SIMD_WIDTH],
                offsets: [[f16; SIMD_WIDTH]; coded::$format.has_offsets() as usize],
                multiples: [[[i8; 2]; SIMD_WIDTH]; coded::$format.multiples() / 2],
                runs: [[Words; $packing::WORDS]; coded::$format.runs],
            }

            impl Blocked for $unit {
                type Block = [u8; $bytes];

                const RUN: usize = $packing::COLUMNS;
                const RUNS: usize = coded::$format.runs;
                const GROUPS: usize = $packing::WORDS;
                const PAIRS: usize = 4;

                fn put(&mut self, row: usize, block: &Self::Block) {
                    let parts = coded::$format.parts(block);
                    self.scales[row] = parts.scale;
                    self.offsets.iter_mut().for_each(|offsets| offsets[row] = parts.offset);
                    self.multiples.iter_mut().zip(parts.multiples.as_chunks().0).for_each(|(all, &pair)| all[row] = pair);
                    self.runs.iter_mut().zip(parts.codes.chunks(Self::RUN)).for_each(|(run, codes)| $packing::put(run, row, codes));
                }

                fn get(&self, row: usize, out: &mut [f32]) {
                    let (mut parts, mut values) = (Parts { scale: self.scales[row], ..Parts::ZERO }, Vec::new());
                    self.offsets.iter().for_each(|offsets| parts.offset = offsets[row]);
                    self.multiples.iter().zip(parts.multiples.as_chunks_mut().0).for_each(|(all, pair)| *pair = all[row]);
                    self.runs.iter().zip(parts.codes.chunks_mut(Self::RUN)).for_each(|(run, codes)| $packing::get(run, row, codes));
                    coded::$format.values(&parts, &mut values);
                    out.copy_from_slice(&values);
                }

                #[inline(always)]
                fn prepare(values: &[f32]) -> Activations {
                    $packing::prepare(values, coded::$format.zero.unwrap_or(0))
                }

                #[inline(always)]
                fn unpack<V: Vectors>(&self, v: V, run: usize, group: usize) -> impl AsRef<[V::Pairs]> {
                    $packing::unpack(v, v.load_pairs(&self.runs[run][group]))
                }

                #[inline(always)]
                fn scales<V: Vectors>(&self, v: V, run: usize) -> V::Floats {
                    times(v, &self.scales, &self.multiples, run * (1 + self.offsets.len()))
                }

                #[inline(always)]
                fn offsets<V: Vectors>(&self, v: V, run: usize) -> Option<V::Floats> {
                    Some(times(v, self.offsets.first()?, &self.multiples, 2 * run + 1))
                }
            }
        )*

        pub fn zeros(shape: Shape, format: Format) -> Result<Box<dyn Panels>, Error> {
            match format {
                $(Format::$format => block_units::<$unit>(shape),)*
                other => Err(Error::Unsupported(format!("a CPU kernel for {other}"))),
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
    Q4_K: Q4kUnit, 144, FourBits;
    Q5_K: Q5kUnit, 176, FiveBits;
    Q6_K: Q6kUnit, 210, SixBits;
    IQ4_NL: Iq4NlUnit, 18, Uneven;
    IQ4_XS: Iq4XsUnit, 136, Uneven;
}
