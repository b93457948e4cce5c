//! Vectors on x86-64 with AVX2 and F16C, and with VNNI's dot products where the processor has them.
//!
//! Values move in and out through `bytemuck`, so no pointer is involved. The intrinsics are unsafe
//! only because they need the instruction set, and an `Avx2` exists only once that is detected.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{Bytes, Kernel, SIMD_WIDTH, Vectors};

pub const PLAIN: u8 = 0;
pub const AVX_VNNI: u8 = 1;
/// On vectors of eight values, like the others. It also gives a kernel 32 registers.
pub const AVX_512: u8 = 2;

/// `DOT` is where its dot products come from.
#[derive(Clone, Copy)]
pub struct Avx2<const DOT: u8>(());

macro_rules! sets {
    ($($dot:ident: $($feature:tt),*;)*) => {$(
        impl Avx2<$dot> {
            pub fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&*).then_some(Self(()))
            }

            pub fn launch(self, kernel: impl Kernel) {
                $(#[target_feature(enable = $feature)])*
                fn with_features(vectors: Avx2<$dot>, kernel: impl Kernel) {
                    kernel.run(vectors);
                }
                // SAFETY: `self` proves that the features were detected.
                unsafe { with_features(self, kernel) }
            }
        }
    )*};
}

sets! {
    PLAIN: "avx2", "f16c";
    AVX_VNNI: "avx2", "f16c", "avxvnni";
    AVX_512: "avx2", "f16c", "avx512vnni", "avx512vl";
}

impl<const DOT: u8> Vectors for Avx2<DOT> {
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
    fn load_exponents(self, exponents: &[u8; SIMD_WIDTH]) -> __m256 {
        // SAFETY: `self` proves AVX2.
        cast(unsafe {
            _mm256_slli_epi32::<23>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(*exponents))))
        })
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
    fn high_bytes(self, pairs: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_srli_epi16::<8>(pairs) }
    }

    #[inline(always)]
    fn add_words(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_add_epi16(a, b) }
    }

    #[inline(always)]
    fn subtract_words(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_sub_epi16(a, b) }
    }

    #[inline(always)]
    fn xor(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_xor_si256(a, b) }
    }

    #[inline(always)]
    fn mask(self, pairs: __m256i, bits: i16) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_and_si256(pairs, _mm256_set1_epi16(bits)) }
    }

    #[inline(always)]
    fn five_bits(self, pairs: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_and_si256(pairs, _mm256_set1_epi8(31)) }
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], pairs: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_shuffle_epi8(cast([*table; 2]), self.nibbles(pairs)[0]) }
    }

    #[inline(always)]
    fn dot_add(self, pairs: __m256i, pair: &[i16; 2], sums: __m256i) -> __m256i {
        let pair = self.splat_sums(cast(*pair));
        // SAFETY: `self` proves AVX2, and the features of `DOT`.
        unsafe {
            match DOT {
                AVX_VNNI => _mm256_dpwssd_avx_epi32(sums, pairs, pair),
                AVX_512 => _mm256_dpwssd_epi32(sums, pairs, pair),
                _ => _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, pair)),
            }
        }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m256i) -> __m256 {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_cvtepi32_ps(sums) }
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[[u8; 4]; SIMD_WIDTH]) -> __m256i {
        cast(*bytes)
    }

    #[inline(always)]
    fn nibbles(self, bytes: __m256i) -> [__m256i; 2] {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let mask = _mm256_set1_epi8(15);
            [
                _mm256_and_si256(bytes, mask),
                _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), mask),
            ]
        }
    }

    #[inline(always)]
    fn splat_halves(self, halves: &[i16; 2]) -> __m256i {
        if DOT == PLAIN {
            self.splat_sums(cast(*halves))
        } else {
            self.dot_add(cast([1i16; 16]), halves, self.splat_sums(0))
        }
    }

    #[inline(always)]
    fn dot_add_bytes(self, codes: __m256i, bytes: &Bytes, sums: __m256i) -> __m256i {
        let bytes = self.splat_sums(cast(bytes.packed));
        // SAFETY: `self` proves AVX2, and the features of `DOT`.
        unsafe {
            match DOT {
                AVX_VNNI => _mm256_dpbusd_avx_epi32(sums, codes, bytes),
                AVX_512 => _mm256_dpbusd_epi32(sums, codes, bytes),
                _ => _mm256_add_epi16(sums, _mm256_maddubs_epi16(codes, bytes)),
            }
        }
    }

    #[inline(always)]
    fn join_halves(self, sums: __m256i) -> __m256i {
        if DOT == PLAIN {
            self.dot_add(sums, &[1, 1], self.splat_sums(0))
        } else {
            sums
        }
    }
}
