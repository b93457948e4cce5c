//! Vectors as plain arrays, for processors without a layer of their own.

use std::array::from_fn;

use half::{bf16, f16};

use super::{Bytes, SIMD_WIDTH, Vectors};

#[derive(Clone, Copy)]
pub struct Portable;

impl Vectors for Portable {
    type Floats = [f32; SIMD_WIDTH];
    type Sums = [i32; SIMD_WIDTH];
    type Pairs = [[i16; 2]; SIMD_WIDTH];

    const WIDE: bool = false;

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        [value; SIMD_WIDTH]
    }

    #[inline(always)]
    fn load(self, values: &[f32; SIMD_WIDTH]) -> Self::Floats {
        *values
    }

    #[inline(always)]
    fn load_halves(self, values: &[f16; SIMD_WIDTH]) -> Self::Floats {
        values.map(f16::to_f32)
    }

    #[inline(always)]
    fn load_bfloats(self, values: &[bf16; SIMD_WIDTH]) -> Self::Floats {
        values.map(bf16::to_f32)
    }

    #[inline(always)]
    fn load_exponents(self, exponents: &[u8; SIMD_WIDTH]) -> Self::Floats {
        exponents.map(|exponent| f32::from_bits(u32::from(exponent) << 23))
    }

    #[inline(always)]
    fn store(self, floats: Self::Floats) -> [f32; SIMD_WIDTH] {
        floats
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|index| a[index] * b[index])
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        from_fn(|index| a[index] * b[index] + sum[index])
    }

    #[inline(always)]
    fn splat_sums(self, value: i32) -> Self::Sums {
        [value; SIMD_WIDTH]
    }

    #[inline(always)]
    fn widen(self, pairs: &[[i8; 2]; SIMD_WIDTH]) -> Self::Pairs {
        pairs.map(|pair| pair.map(i16::from))
    }

    #[inline(always)]
    fn load_pairs(self, pairs: &[[i16; 2]; SIMD_WIDTH]) -> Self::Pairs {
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
    fn high_bytes(self, pairs: Self::Pairs) -> Self::Pairs {
        pairs.map(|pair| pair.map(|value| value >> 8 & 0xff))
    }

    #[inline(always)]
    fn add_words(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs {
        std::array::from_fn(|at| [0, 1].map(|side| a[at][side].wrapping_add(b[at][side])))
    }

    #[inline(always)]
    fn subtract_words(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs {
        std::array::from_fn(|at| [0, 1].map(|side| a[at][side].wrapping_sub(b[at][side])))
    }

    #[inline(always)]
    fn xor(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs {
        from_fn(|at| [0, 1].map(|side| a[at][side] ^ b[at][side]))
    }

    #[inline(always)]
    fn mask(self, pairs: Self::Pairs, bits: i16) -> Self::Pairs {
        pairs.map(|pair| pair.map(|word| word & bits))
    }

    #[inline(always)]
    fn five_bits(self, pairs: Self::Pairs) -> Self::Pairs {
        pairs.map(|pair| pair.map(|word| word & 0x1f1f))
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], pairs: Self::Pairs) -> Self::Pairs {
        bytemuck::cast(
            bytemuck::cast::<_, [u8; 4 * SIMD_WIDTH]>(pairs)
                .map(|byte| table[usize::from(byte & 15)]),
        )
    }

    #[inline(always)]
    fn dot_add(self, pairs: Self::Pairs, pair: &[i16; 2], sums: Self::Sums) -> Self::Sums {
        let term =
            |index: usize, half: usize| i32::from(pairs[index][half]) * i32::from(pair[half]);
        from_fn(|index| {
            sums[index]
                .wrapping_add(term(index, 0))
                .wrapping_add(term(index, 1))
        })
    }

    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> Self::Floats {
        sums.map(|sum| sum as f32)
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[[u8; 4]; SIMD_WIDTH]) -> Self::Pairs {
        bytemuck::cast(*bytes)
    }

    #[inline(always)]
    fn nibbles(self, bytes: Self::Pairs) -> [Self::Pairs; 2] {
        [0, 4].map(|shift| bytes.map(|pair| pair.map(|word| word >> shift & 0x0f0f)))
    }

    #[inline(always)]
    fn splat_halves(self, halves: &[i16; 2]) -> Self::Sums {
        self.splat_sums(i32::from(halves[0]) + i32::from(halves[1]))
    }

    #[inline(always)]
    fn dot_add_bytes(self, codes: Self::Pairs, bytes: &Bytes, sums: Self::Sums) -> Self::Sums {
        let codes: [[u8; 4]; SIMD_WIDTH] = bytemuck::cast(codes);
        let term =
            |index: usize, at: usize| i32::from(codes[index][at]) * i32::from(bytes.packed[at]);
        from_fn(|index| sums[index] + (0..4).map(|at| term(index, at)).sum::<i32>())
    }

    #[inline(always)]
    fn join_halves(self, sums: Self::Sums) -> Self::Sums {
        sums
    }
}
