//! Vectors on WebAssembly: two 128-bit halves.
//!
//! Relaxed SIMD's dot products are exact for codes under 128, and its swizzle for nibbles. An
//! engine without them would refuse the whole module, so `www/worker/relaxed-simd.js` takes them
//! out for it.
#![allow(unsafe_code)]

use std::arch::wasm32::*;

use bytemuck::cast;
use half::{bf16, f16};
use wasm_bindgen::prelude::*;

use super::{Bytes, HALF_BITS, HALF_EXPONENT_GAP, Kernel, SIMD_WIDTH, Vectors};

pub const PLAIN: u8 = 0;
/// Relaxed SIMD's products of two bytes, which are one instruction on x86.
pub const PAIRED: u8 = 1;
/// Its products of four, which are one on Arm and with VNNI.
pub const SUMMED: u8 = 2;

/// `DOT` is how it multiplies bytes.
#[derive(Clone, Copy)]
pub struct Simd128<const DOT: u8> {
    /// V8 builds a constant anew in each turn of a loop, in three instructions. It cannot tell
    /// that this is one.
    nibble_mask: v128,
    five_bit_mask: v128,
}

#[wasm_bindgen(raw_module = "./worker/relaxed-simd.js")]
extern "C" {
    #[wasm_bindgen(js_name = hasRelaxedSimd)]
    fn has_relaxed_simd() -> bool;
}

impl Simd128<PLAIN> {
    #[inline(always)]
    pub fn base() -> Self {
        Self::new()
    }
}

impl<const DOT: u8> Simd128<DOT> {
    #[inline(always)]
    fn new() -> Self {
        Self {
            nibble_mask: std::hint::black_box(u8x16_splat(15)),
            five_bit_mask: std::hint::black_box(u8x16_splat(31)),
        }
    }

    #[inline(always)]
    fn low_nibbles(self, bytes: [v128; 2]) -> [v128; 2] {
        [
            v128_and(bytes[0], self.nibble_mask),
            v128_and(bytes[1], self.nibble_mask),
        ]
    }

    pub fn detect() -> Option<Self> {
        has_relaxed_simd().then(Self::new)
    }

    #[inline(never)]
    #[target_feature(enable = "relaxed-simd")]
    pub fn launch(self, kernel: impl Kernel) {
        kernel.run(self);
    }
}

/// Eight words from their low and their high halves.
#[inline(always)]
fn interleave(low: v128, high: v128) -> [v128; 2] {
    [
        u16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(low, high),
        u16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(low, high),
    ]
}

impl<const DOT: u8> Vectors for Simd128<DOT> {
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
        let low = u16x8_shl(bits, 13);
        let high = v128_and(i16x8_shr(bits, 3), u16x8_splat((HALF_BITS >> 16) as u16));
        self.mul(interleave(low, high), self.splat(HALF_EXPONENT_GAP))
    }

    #[inline(always)]
    fn load_bfloats(self, values: &[bf16; SIMD_WIDTH]) -> [v128; 2] {
        // SAFETY: `values` is 16 bytes, and `v128_load` needs no alignment.
        interleave(u16x8_splat(0), unsafe { v128_load(values.as_ptr().cast()) })
    }

    #[inline(always)]
    fn load_exponents(self, exponents: &[u8; SIMD_WIDTH]) -> [v128; 2] {
        // SAFETY: `exponents` is the 8 bytes that are read, with no need of alignment.
        interleave(
            u16x8_splat(0),
            u16x8_shl(unsafe { u16x8_load_extend_u8x8(exponents.as_ptr()) }, 7),
        )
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
        unsafe {
            [
                i16x8_load_extend_i8x8(bytes),
                i16x8_load_extend_i8x8(bytes.add(8)),
            ]
        }
    }

    #[inline(always)]
    fn load_pairs(self, pairs: &[[i16; 2]; SIMD_WIDTH]) -> [v128; 2] {
        let halves = pairs.as_ptr().cast::<v128>();
        // SAFETY: `pairs` is 32 bytes, and `v128_load` needs no alignment.
        unsafe { [v128_load(halves), v128_load(halves.add(1))] }
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self, pairs: [v128; 2]) -> [v128; 2] {
        [
            i16x8_shr(pairs[0], BITS as u32),
            i16x8_shr(pairs[1], BITS as u32),
        ]
    }

    #[inline(always)]
    fn low_bytes_up(self, pairs: [v128; 2]) -> [v128; 2] {
        [i16x8_shl(pairs[0], 8), i16x8_shl(pairs[1], 8)]
    }

    #[inline(always)]
    fn high_bytes(self, pairs: [v128; 2]) -> [v128; 2] {
        [u16x8_shr(pairs[0], 8), u16x8_shr(pairs[1], 8)]
    }

    #[inline(always)]
    fn add_words(self, a: [v128; 2], b: [v128; 2]) -> [v128; 2] {
        [i16x8_add(a[0], b[0]), i16x8_add(a[1], b[1])]
    }

    #[inline(always)]
    fn subtract_words(self, a: [v128; 2], b: [v128; 2]) -> [v128; 2] {
        [i16x8_sub(a[0], b[0]), i16x8_sub(a[1], b[1])]
    }

    #[inline(always)]
    fn xor(self, a: [v128; 2], b: [v128; 2]) -> [v128; 2] {
        [v128_xor(a[0], b[0]), v128_xor(a[1], b[1])]
    }

    #[inline(always)]
    fn mask(self, pairs: [v128; 2], bits: i16) -> [v128; 2] {
        let mask = i16x8_splat(bits);
        [v128_and(pairs[0], mask), v128_and(pairs[1], mask)]
    }

    #[inline(always)]
    fn five_bits(self, pairs: [v128; 2]) -> [v128; 2] {
        [
            v128_and(pairs[0], self.five_bit_mask),
            v128_and(pairs[1], self.five_bit_mask),
        ]
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], pairs: [v128; 2]) -> [v128; 2] {
        // SAFETY: `table` is 16 bytes, and `v128_load` needs no alignment.
        let table = unsafe { v128_load(table.as_ptr().cast()) };
        let [first, second] = self.low_nibbles(pairs);
        if DOT == PLAIN {
            [u8x16_swizzle(table, first), u8x16_swizzle(table, second)]
        } else {
            [
                u8x16_relaxed_swizzle(table, first),
                u8x16_relaxed_swizzle(table, second),
            ]
        }
    }

    #[inline(always)]
    fn dot_add(self, pairs: [v128; 2], pair: &[i16; 2], sums: [v128; 2]) -> [v128; 2] {
        let pair = i32x4_splat(cast(*pair));
        [
            i32x4_add(sums[0], i32x4_dot_i16x8(pairs[0], pair)),
            i32x4_add(sums[1], i32x4_dot_i16x8(pairs[1], pair)),
        ]
    }

    #[inline(always)]
    fn to_floats(self, sums: [v128; 2]) -> [v128; 2] {
        [f32x4_convert_i32x4(sums[0]), f32x4_convert_i32x4(sums[1])]
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[[u8; 4]; SIMD_WIDTH]) -> [v128; 2] {
        let halves = bytes.as_ptr().cast::<v128>();
        // SAFETY: `bytes` is 32 bytes, and `v128_load` needs no alignment.
        unsafe { [v128_load(halves), v128_load(halves.add(1))] }
    }

    #[inline(always)]
    fn nibbles(self, bytes: [v128; 2]) -> [[v128; 2]; 2] {
        let high = [u16x8_shr(bytes[0], 4), u16x8_shr(bytes[1], 4)];
        if DOT == PLAIN {
            [bytes, high]
        } else {
            [self.low_nibbles(bytes), self.low_nibbles(high)]
        }
    }

    #[inline(always)]
    fn splat_halves(self, halves: &[i16; 2]) -> [v128; 2] {
        let halves = i32x4_splat(cast(*halves));
        [if DOT == SUMMED {
            i32x4_extadd_pairwise_i16x8(halves)
        } else {
            halves
        }; 2]
    }

    #[inline(always)]
    fn dot_add_bytes(self, codes: [v128; 2], bytes: &Bytes, mut sums: [v128; 2]) -> [v128; 2] {
        let packed = i32x4_splat(cast(bytes.packed));
        let even = i32x4_splat(cast(bytes.factors[0]));
        let odd = i32x4_splat(cast(bytes.factors[1]));
        for (sum, codes) in sums.iter_mut().zip(codes) {
            *sum = match DOT {
                PAIRED => i16x8_add(*sum, i16x8_relaxed_dot_i8x16_i7x16(packed, codes)),
                SUMMED => i32x4_relaxed_dot_i8x16_i7x16_add(packed, codes, *sum),
                _ => i16x8_add(
                    i16x8_add(*sum, i16x8_mul(codes, even)),
                    i16x8_mul(u16x8_shr(codes, 8), odd),
                ),
            };
        }
        sums
    }

    #[inline(always)]
    fn join_halves(self, sums: [v128; 2]) -> [v128; 2] {
        if DOT == SUMMED {
            sums
        } else {
            [
                i32x4_extadd_pairwise_i16x8(sums[0]),
                i32x4_extadd_pairwise_i16x8(sums[1]),
            ]
        }
    }
}
