//! Vectors on WebAssembly: two 128-bit halves.
#![allow(unsafe_code)]

use std::arch::wasm32::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{HALF_BITS, HALF_EXPONENT_GAP, SIMD_WIDTH, Vectors};

#[derive(Clone, Copy)]
pub struct Simd128;

/// Eight words from their low and their high halves.
#[inline(always)]
fn interleave(low: v128, high: v128) -> [v128; 2] {
    [u16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(low, high), u16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(low, high)]
}

impl Vectors for Simd128 {
    type Floats = [v128; 2];
    type Sums = [v128; 2];
    type Pairs = [v128; 2];

    const WIDE: bool = false;

    #[inline(always)]
    fn splat(self, value: f32) -> [v128; 2] {
        [f32x4_splat(value); 2]
    }

    #[inline(always)]
    fn load(self, values: &[f32; SIMD_WIDTH]) -> [v128; 2] {
        let halves = values.as_ptr().cast::<v128>();
        // SAFETY: `values` is 32 bytes, and `v128_load` needs no alignment.
        unsafe { [v128_load(halves), v128_load(halves.add(1))] }
    }

    #[inline(always)]
    fn load_halves(self, values: &[f16; SIMD_WIDTH]) -> [v128; 2] {
        // SAFETY: `values` is 16 bytes, and `v128_load` needs no alignment.
        let bits = unsafe { v128_load(values.as_ptr().cast()) };
        let (low, high) = (u16x8_shl(bits, 13), v128_and(i16x8_shr(bits, 3), u16x8_splat((HALF_BITS >> 16) as u16)));
        self.mul(interleave(low, high), self.splat(HALF_EXPONENT_GAP))
    }

    #[inline(always)]
    fn load_bfloats(self, values: &[bf16; SIMD_WIDTH]) -> [v128; 2] {
        // SAFETY: `values` is 16 bytes, and `v128_load` needs no alignment.
        interleave(u16x8_splat(0), unsafe { v128_load(values.as_ptr().cast()) })
    }

    #[inline(always)]
    fn store(self, floats: [v128; 2]) -> [f32; SIMD_WIDTH] {
        // SAFETY: both are 32 bytes, and any bits are a valid f32.
        unsafe { std::mem::transmute::<[v128; 2], [f32; SIMD_WIDTH]>(floats) }
    }

    #[inline(always)]
    fn mul(self, a: [v128; 2], b: [v128; 2]) -> [v128; 2] {
        [f32x4_mul(a[0], b[0]), f32x4_mul(a[1], b[1])]
    }

    #[inline(always)]
    fn mul_add(self, a: [v128; 2], b: [v128; 2], sum: [v128; 2]) -> [v128; 2] {
        let product = self.mul(a, b);
        [f32x4_add(product[0], sum[0]), f32x4_add(product[1], sum[1])]
    }

    #[inline(always)]
    fn splat_sums(self, value: i32) -> [v128; 2] {
        [i32x4_splat(value); 2]
    }

    #[inline(always)]
    fn widen(self, pairs: &[[i8; 2]; SIMD_WIDTH]) -> [v128; 2] {
        let bytes = pairs.as_flattened().as_ptr();
        // SAFETY: `pairs` is 16 bytes, and each load reads 8 of them with no need of alignment.
        unsafe { [i16x8_load_extend_i8x8(bytes), i16x8_load_extend_i8x8(bytes.add(8))] }
    }

    #[inline(always)]
    fn load_pairs(self, pairs: &[[i16; 2]; SIMD_WIDTH]) -> [v128; 2] {
        let halves = pairs.as_ptr().cast::<v128>();
        // SAFETY: `pairs` is 32 bytes, and `v128_load` needs no alignment.
        unsafe { [v128_load(halves), v128_load(halves.add(1))] }
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self, pairs: [v128; 2]) -> [v128; 2] {
        [i16x8_shr(pairs[0], BITS as u32), i16x8_shr(pairs[1], BITS as u32)]
    }

    #[inline(always)]
    fn low_bytes_up(self, pairs: [v128; 2]) -> [v128; 2] {
        [i16x8_shl(pairs[0], 8), i16x8_shl(pairs[1], 8)]
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], pairs: [v128; 2]) -> [v128; 2] {
        // SAFETY: `table` is 16 bytes, and `v128_load` needs no alignment.
        let table = unsafe { v128_load(table.as_ptr().cast()) };
        let nibble = u8x16_splat(15);
        [u8x16_swizzle(table, v128_and(pairs[0], nibble)), u8x16_swizzle(table, v128_and(pairs[1], nibble))]
    }

    #[inline(always)]
    fn dot_add(self, pairs: [v128; 2], pair: &[i16; 2], sums: [v128; 2]) -> [v128; 2] {
        let pair = i32x4_splat(cast(*pair));
        [i32x4_add(sums[0], i32x4_dot_i16x8(pairs[0], pair)), i32x4_add(sums[1], i32x4_dot_i16x8(pairs[1], pair))]
    }

    #[inline(always)]
    fn to_floats(self, sums: [v128; 2]) -> [v128; 2] {
        [f32x4_convert_i32x4(sums[0]), f32x4_convert_i32x4(sums[1])]
    }
}
