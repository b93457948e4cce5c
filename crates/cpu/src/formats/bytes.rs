//! Activations of 8 bits, which multiply codes of up to 5 bits sixteen or more in an instruction.
//!
//! Beside the error of such weights, that of these activations is small, except next to an outlier:
//! GPT-2 has channels a hundred times the others. So a token's few coarsest runs are multiplied
//! again, with what rounding left of them.

use bytemuck::{Pod, Zeroable};

use super::blocked::{COLUMNS, Rounded, Total, round_activations};
use crate::simd::{Bytes, Vectors};

/// Of an activation.
pub const MOST: i16 = i8::MAX as i16;

/// A run is coarse if its scale is this many times the usual one of its token.
const COARSE: f32 = 10.0;

/// A group is four bytes of each row's run. Their low nibbles are four columns of the run's first
/// half, and their high ones the same of its second.
pub const GROUPS: usize = COLUMNS / 8;

/// The activations take the quads of a run's two halves in turn.
#[inline(always)]
pub fn quad_of(index: usize) -> usize {
    index % 2 * GROUPS + index / 2
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ByteActivations {
    /// Those of a group's low nibbles, then those of its high ones.
    groups: [[Bytes; 2]; GROUPS],
    scale: f32,
    /// It cancels what the levels are raised by. With it, half a sum ends at no more than 16 × 16
    /// × 127.
    start: [i16; 2],
    sum: f32,
    /// With that of its remainder.
    total: Total,
    /// In a remainder, the number of its run, from 1.
    run: u32,
}

impl ByteActivations {
    #[inline(always)]
    pub fn new(
        values: &[f32],
        raised_by: i16,
        step: f32,
        pair: impl Fn([i16; 4], [i16; 4]) -> [Bytes; 2],
    ) -> Self {
        let (rounded, scale) = round_activations::<COLUMNS>(values, MOST);
        let quads = rounded.as_chunks::<4>().0;
        let mut halves = [0; 2];
        for quad in quads {
            halves[0] += quad[0] + quad[1];
            halves[1] += quad[2] + quad[3];
        }
        let mut groups = [[Bytes::zeroed(); 2]; GROUPS];
        for (index, group) in groups.iter_mut().enumerate() {
            *group = pair(quads[index], quads[GROUPS + index]);
        }
        Self {
            groups,
            scale: scale * step,
            start: [-raised_by * halves[0], -raised_by * halves[1]],
            sum: f32::from(halves[0] + halves[1]),
            total: Total::of(f32::from(halves[0] + halves[1]) * scale),
            run: 0,
        }
    }
}

/// The coarse runs, the coarsest first.
fn coarse_runs(runs: &[ByteActivations]) -> [Option<usize>; ByteActivations::REMAINDERS] {
    // The bits of a float are nearly its logarithm, so this is nearly the geometric mean.
    let bits = runs.iter().map(|run| u64::from(run.scale.to_bits()));
    let least = COARSE * f32::from_bits((bits.clone().sum::<u64>() / runs.len() as u64) as u32);
    let mut found = [None; ByteActivations::REMAINDERS];
    let mut last = (u64::MAX, 0);
    for place in &mut found {
        match bits.clone().zip(0..).filter(|&run| run < last).max() {
            Some(next) if runs[next.1].scale > least => last = next,
            _ => break,
        }
        *place = Some(last.1);
    }
    found
}

impl Rounded for ByteActivations {
    const ARE_BYTES: bool = true;
    const REMAINDERS: usize = 4;

    #[inline(always)]
    fn scale(&self) -> f32 {
        self.scale
    }

    #[inline(always)]
    fn sum(&self) -> f32 {
        self.sum
    }

    #[inline(always)]
    fn total(&self) -> &Total {
        &self.total
    }

    #[inline(always)]
    fn total_mut(&mut self) -> &mut Total {
        &mut self.total
    }

    #[inline(always)]
    fn start<V: Vectors>(&self, v: V) -> V::Sums {
        v.splat_halves(&self.start)
    }

    #[inline(always)]
    fn dot_add<V: Vectors>(&self, v: V, index: usize, weights: V::Pairs, sums: V::Sums) -> V::Sums {
        v.dot_add_bytes(weights, &self.groups.as_flattened()[index], sums)
    }

    #[inline(always)]
    fn end<V: Vectors>(v: V, sums: V::Sums) -> V::Floats {
        v.to_floats(v.join_halves(sums))
    }

    fn find_remainders(
        values: &[f32],
        runs: &mut [Self],
        remainders: &mut [Self],
        prepare: impl Fn(&[f32]) -> Self,
    ) {
        for (remainder, run) in remainders.iter_mut().zip(coarse_runs(runs)) {
            remainder.run = 0;
            let Some(run) = run else { continue };
            let values = &values[run * COLUMNS..];
            let (rounded, scale) = round_activations::<COLUMNS>(values, MOST);
            let left: [f32; COLUMNS] =
                std::array::from_fn(|column| values[column] - f32::from(rounded[column]) * scale);
            *remainder = prepare(&left);
            remainder.run = run as u32 + 1;
            runs[run].total.value += remainder.total.value;
        }
    }

    #[inline(always)]
    fn run(&self) -> Option<usize> {
        (self.run as usize).checked_sub(1)
    }
}
