//! The product of floats for several tokens, whose inputs lie side by side in fours.
//!
//! It gives the bits of `Product`. A browser needs one address for four inputs instead of four,
//! which is a fifth faster.

use crate::kernels::product::{FloatUnit, TOKENS_PER_SWEEP, cut, put};
use crate::pool::Piece;
use crate::simd::{Kernel, SIMD_WIDTH, Vectors};

pub const QUAD: usize = 4;

/// One column of four tokens.
pub type Quad = [f32; QUAD];

/// Takes the first four rows of `inputs`. If there are fewer, the last is repeated.
pub fn interleave(inputs: &[f32], quads: &mut [Quad]) {
    let columns = quads.len();
    let last = inputs.len() / quads.len() - 1;
    let rows: [&[f32]; QUAD] =
        std::array::from_fn(|token| &inputs[token.min(last) * columns..][..columns]);
    quads
        .iter_mut()
        .enumerate()
        .for_each(|(column, quad)| *quad = rows.map(|row| row[column]));
}

pub struct QuadProduct<'a, 'o, U> {
    /// The panels of `out`'s columns.
    pub units: &'a [U],
    pub columns: usize,
    pub inputs: &'a [Quad],
    pub out: &'a mut Piece<'o, f32>,
}

impl<U: FloatUnit> Kernel for QuadProduct<'_, '_, U> {
    #[inline(always)]
    fn run<V: Vectors>(mut self, v: V) {
        let tokens = self.out.rows().len();
        for first in (0..tokens).step_by(TOKENS_PER_SWEEP) {
            let sweep = first..tokens.min(first + TOKENS_PER_SWEEP);
            if V::WIDE {
                self.sweep::<V, 2>(v, sweep)
            } else {
                self.sweep::<V, 1>(v, sweep)
            }
        }
    }
}

impl<U: FloatUnit> QuadProduct<'_, '_, U> {
    // The tile indexes by constants so that it unrolls into registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    fn sweep<V: Vectors, const P: usize>(&mut self, v: V, tokens: std::ops::Range<usize>) {
        let count = self.out.columns().len().div_ceil(SIMD_WIDTH);
        let columns = self.columns;
        let spacing = count.div_ceil(P);
        for group in 0..spacing {
            let panels: [usize; P] = std::array::from_fn(|p| (group + p * spacing).min(count - 1));
            let units = cut(panels.map(|panel| &self.units[panel * columns..]), columns);
            for first in tokens.clone().step_by(QUAD) {
                let inputs = &self.inputs[first / QUAD * columns..][..columns];
                let mut totals = [[v.splat(0.0); P]; QUAD];
                for column in 0..columns {
                    for p in 0..P {
                        let weights = units[p][column].load(v);
                        for t in 0..QUAD {
                            totals[t][p] =
                                v.mul_add(weights, v.splat(inputs[column][t]), totals[t][p]);
                        }
                    }
                }
                for (token, totals) in (first..tokens.end).zip(totals) {
                    put(v, self.out.row(token), panels, totals);
                }
            }
        }
    }
}
