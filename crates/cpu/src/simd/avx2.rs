//! Vectors on x86-64 with AVX2 and F16C.
//!
//! Values move in and out through `bytemuck`, so no pointer is involved. The intrinsics are unsafe
//! only because they need the instruction set, and an `Avx2` exists only once that is detected.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{Kernel, SIMD_WIDTH, Vectors};

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")).then_some(Self(()))
    }

    pub fn launch(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx2,f16c")]
        fn with_features(vectors: Avx2, kernel: impl Kernel) {
            kernel.run(vectors);
        }
        // SAFETY: `self` proves that the features were detected.
        unsafe { with_features(self, kernel) }
    }
}

impl Vectors for Avx2 {
    type Floats = __m256;
    type Sums = __m256i;
    type Pairs = __m256i;

    const WIDE: bool = true;

    #[inline(always)]
    fn splat(self, value: f32) -> __m256 {
        cast([value; SIMD_WIDTH])
    }

    #[inline(always)]
    fn load(self, values: &[f32; SIMD_WIDTH]) -> __m256 {
        cast(*values)
    }

    #[inline(always)]
    fn load_halves(self, values: &[f16; SIMD_WIDTH]) -> __m256 {
        // SAFETY: `self` proves F16C.
        unsafe { _mm256_cvtph_ps(cast(*values)) }
    }

    #[inline(always)]
    fn load_bfloats(self, values: &[bf16; SIMD_WIDTH]) -> __m256 {
        // SAFETY: `self` proves AVX2.
        cast(unsafe { _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(cast(*values))) })
    }

    #[inline(always)]
    fn store(self, floats: __m256) -> [f32; SIMD_WIDTH] {
        cast(floats)
    }

    #[inline(always)]
    fn mul(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_mul_ps(a, b) }
    }

    #[inline(always)]
    fn mul_add(self, a: __m256, b: __m256, sum: __m256) -> __m256 {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_add_ps(_mm256_mul_ps(a, b), sum) }
    }

    #[inline(always)]
    fn splat_sums(self, value: i32) -> __m256i {
        cast([value; SIMD_WIDTH])
    }

    #[inline(always)]
    fn widen(self, pairs: &[[i8; 2]; SIMD_WIDTH]) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_cvtepi8_epi16(cast(*pairs)) }
    }

    #[inline(always)]
    fn load_pairs(self, pairs: &[[i16; 2]; SIMD_WIDTH]) -> __m256i {
        cast(*pairs)
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self, pairs: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_srai_epi16::<BITS>(pairs) }
    }

    #[inline(always)]
    fn low_bytes_up(self, pairs: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_slli_epi16::<8>(pairs) }
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], pairs: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_shuffle_epi8(cast([*table; 2]), _mm256_and_si256(pairs, _mm256_set1_epi8(15))) }
    }

    #[inline(always)]
    fn dot_add(self, pairs: __m256i, pair: &[i16; 2], sums: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi32(cast(*pair)))) }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m256i) -> __m256 {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_cvtepi32_ps(sums) }
    }
}
