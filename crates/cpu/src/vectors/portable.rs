//! Vectors as plain arrays, for processors without a layer of their own.

use std::array::from_fn;

use half::f16;

use super::{LANES, Vectors};

#[derive(Clone, Copy)]
pub struct Portable;

impl Vectors for Portable {
    type Floats = [f32; LANES];
    type Sums = [i32; LANES];
    type Pairs = [[i16; 2]; LANES];

    const WIDE: bool = false;

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        [value; LANES]
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> Self::Floats {
        *values
    }

    #[inline(always)]
    fn load_halves(self, values: &[f16; LANES]) -> Self::Floats {
        values.map(f16::to_f32)
    }

    #[inline(always)]
    fn store(self, floats: Self::Floats) -> [f32; LANES] {
        floats
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane] + sum[lane])
    }

    #[inline(always)]
    fn splat_sums(self, value: i32) -> Self::Sums {
        [value; LANES]
    }

    #[inline(always)]
    fn widen(self, pairs: &[[i8; 2]; LANES]) -> Self::Pairs {
        pairs.map(|pair| pair.map(i16::from))
    }

    #[inline(always)]
    fn load_pairs(self, pairs: &[[i16; 2]; LANES]) -> Self::Pairs {
        *pairs
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self, pairs: Self::Pairs) -> Self::Pairs {
        pairs.map(|pair| pair.map(|value| value >> BITS))
    }

    #[inline(always)]
    fn low_bytes_up(self, pairs: Self::Pairs) -> Self::Pairs {
        pairs.map(|pair| pair.map(|value| value << 8))
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], pairs: Self::Pairs) -> Self::Pairs {
        bytemuck::cast(bytemuck::cast::<_, [u8; 4 * LANES]>(pairs).map(|byte| table[usize::from(byte & 15)]))
    }

    #[inline(always)]
    fn dot_add(self, pairs: Self::Pairs, pair: &[i16; 2], sums: Self::Sums) -> Self::Sums {
        let term = |lane: usize, half: usize| i32::from(pairs[lane][half]) * i32::from(pair[half]);
        from_fn(|lane| sums[lane].wrapping_add(term(lane, 0)).wrapping_add(term(lane, 1)))
    }

    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> Self::Floats {
        sums.map(|sum| sum as f32)
    }
}
