//! Vectors on 64-bit Arm: two 128-bit halves.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{Bytes, HALF_BITS, HALF_EXPONENT_GAP, Kernel, SIMD_WIDTH, Vectors};

#[derive(Clone, Copy)]
pub struct Neon<const HAS_DOT: bool>(());

impl Neon<false> {
    pub const BASE: Self = Self(());
}

impl Neon<true> {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    pub fn launch(self, kernel: impl Kernel) {
        #[target_feature(enable = "dotprod")]
        fn with_features(vectors: Neon<true>, kernel: impl Kernel) {
            kernel.run(vectors);
        }
        // SAFETY: `self` proves that the feature was detected.
        unsafe { with_features(self, kernel) }
    }
}

/// Stable Rust has no intrinsic for it.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: it has the feature, and touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl<const HAS_DOT: bool> Vectors for Neon<HAS_DOT> {
    type Floats = [float32x4_t; 2];
    type Sums = [int32x4_t; 2];
    /// The first of each pair, then the second. Bytes stay in their order.
    type Pairs = [int16x8_t; 2];

    const WIDE: bool = false;

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        cast([value; SIMD_WIDTH])
    }

    #[inline(always)]
    fn load(self, values: &[f32; SIMD_WIDTH]) -> Self::Floats {
        cast(*values)
    }

    #[inline(always)]
    fn load_halves(self, values: &[f16; SIMD_WIDTH]) -> Self::Floats {
        let bits = cast(*values);
        // SAFETY: every 64-bit Arm processor has NEON.
        let shifted = unsafe {
            [
                vshll_n_s16::<13>(vget_low_s16(bits)),
                vshll_high_n_s16::<13>(bits),
            ]
            .map(|wide| vandq_s32(wide, cast([HALF_BITS; 4])))
        };
        self.mul(cast(shifted), self.splat(HALF_EXPONENT_GAP))
    }

    #[inline(always)]
    fn load_bfloats(self, values: &[bf16; SIMD_WIDTH]) -> Self::Floats {
        let bits = cast(*values);
        // SAFETY: every 64-bit Arm processor has NEON.
        cast(unsafe {
            [
                vshll_n_u16::<16>(vget_low_u16(bits)),
                vshll_high_n_u16::<16>(bits),
            ]
        })
    }

    #[inline(always)]
    fn load_exponents(self, exponents: &[u8; SIMD_WIDTH]) -> Self::Floats {
        // SAFETY: every 64-bit Arm processor has NEON.
        self.load_bfloats(&cast(unsafe { vshll_n_u8::<7>(cast(*exponents)) }))
    }

    #[inline(always)]
    fn store(self, floats: Self::Floats) -> [f32; SIMD_WIDTH] {
        cast(floats)
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { [vmulq_f32(a[0], b[0]), vmulq_f32(a[1], b[1])] }
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe {
            [
                vaddq_f32(vmulq_f32(a[0], b[0]), sum[0]),
                vaddq_f32(vmulq_f32(a[1], b[1]), sum[1]),
            ]
        }
    }

    #[inline(always)]
    fn splat_sums(self, value: i32) -> Self::Sums {
        cast([value; SIMD_WIDTH])
    }

    #[inline(always)]
    fn widen(self, pairs: &[[i8; 2]; SIMD_WIDTH]) -> Self::Pairs {
        let pairs = cast(*pairs);
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe {
            [
                vshrq_n_s16::<8>(vshlq_n_s16::<8>(pairs)),
                vshrq_n_s16::<8>(pairs),
            ]
        }
    }

    #[inline(always)]
    fn load_pairs(self, pairs: &[[i16; 2]; SIMD_WIDTH]) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON, and `pairs` is the 16 values that are read.
        let both = unsafe { vld2q_s16(pairs.as_flattened().as_ptr()) };
        [both.0, both.1]
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self, pairs: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { [vshrq_n_s16::<BITS>(pairs[0]), vshrq_n_s16::<BITS>(pairs[1])] }
    }

    #[inline(always)]
    fn low_bytes_up(self, pairs: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { [vshlq_n_s16::<8>(pairs[0]), vshlq_n_s16::<8>(pairs[1])] }
    }

    #[inline(always)]
    fn high_bytes(self, pairs: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe {
            cast([
                vshrq_n_u16::<8>(cast(pairs[0])),
                vshrq_n_u16::<8>(cast(pairs[1])),
            ])
        }
    }

    #[inline(always)]
    fn add_words(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { [vaddq_s16(a[0], b[0]), vaddq_s16(a[1], b[1])] }
    }

    #[inline(always)]
    fn subtract_words(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { [vsubq_s16(a[0], b[0]), vsubq_s16(a[1], b[1])] }
    }

    #[inline(always)]
    fn xor(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { [veorq_s16(a[0], b[0]), veorq_s16(a[1], b[1])] }
    }

    #[inline(always)]
    fn mask(self, pairs: Self::Pairs, bits: i16) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { pairs.map(|half| vandq_s16(half, vdupq_n_s16(bits))) }
    }

    #[inline(always)]
    fn five_bits(self, pairs: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { pairs.map(|half| vandq_s16(half, vdupq_n_s16(0x1f1f))) }
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], pairs: Self::Pairs) -> Self::Pairs {
        // SAFETY: every 64-bit Arm processor has NEON.
        cast(unsafe {
            pairs.map(|half| vqtbl1q_u8(cast(*table), vandq_u8(cast(half), vdupq_n_u8(15))))
        })
    }

    #[inline(always)]
    fn dot_add(
        self,
        [first, second]: Self::Pairs,
        pair: &[i16; 2],
        sums: Self::Sums,
    ) -> Self::Sums {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe {
            let low = vmlal_n_s16(
                vmlal_n_s16(sums[0], vget_low_s16(first), pair[0]),
                vget_low_s16(second),
                pair[1],
            );
            [
                low,
                vmlal_high_n_s16(vmlal_high_n_s16(sums[1], first, pair[0]), second, pair[1]),
            ]
        }
    }

    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> Self::Floats {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe { [vcvtq_f32_s32(sums[0]), vcvtq_f32_s32(sums[1])] }
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[[u8; 4]; SIMD_WIDTH]) -> Self::Pairs {
        cast(*bytes)
    }

    #[inline(always)]
    fn nibbles(self, bytes: Self::Pairs) -> [Self::Pairs; 2] {
        // SAFETY: every 64-bit Arm processor has NEON.
        unsafe {
            if HAS_DOT {
                let low = bytes.map(|half| vandq_s16(half, vdupq_n_s16(0x0f0f)));
                [low, bytes.map(|half| cast(vshrq_n_u8::<4>(cast(half))))]
            } else {
                [bytes, bytes.map(|half| cast(vshrq_n_u16::<4>(cast(half))))]
            }
        }
    }

    #[inline(always)]
    fn splat_halves(self, halves: &[i16; 2]) -> Self::Sums {
        self.splat_sums(if HAS_DOT {
            i32::from(halves[0]) + i32::from(halves[1])
        } else {
            cast(*halves)
        })
    }

    #[inline(always)]
    fn dot_add_bytes(self, codes: Self::Pairs, bytes: &Bytes, mut sums: Self::Sums) -> Self::Sums {
        for (sum, codes) in sums.iter_mut().zip(codes) {
            // SAFETY: every 64-bit Arm processor has NEON, and with `HAS_DOT`, `self` proves the
            // dot product.
            *sum = unsafe {
                if HAS_DOT {
                    sdot(*sum, cast(codes), cast([bytes.packed; 4]))
                } else {
                    let evens = vmlaq_s16(cast(*sum), codes, cast([bytes.factors[0]; 4]));
                    cast(vmlaq_s16(
                        evens,
                        cast(vshrq_n_u16::<8>(cast(codes))),
                        cast([bytes.factors[1]; 4]),
                    ))
                }
            };
        }
        sums
    }

    #[inline(always)]
    fn join_halves(self, sums: Self::Sums) -> Self::Sums {
        if HAS_DOT {
            sums
        } else {
            // SAFETY: every 64-bit Arm processor has NEON.
            unsafe { [vpaddlq_s16(cast(sums[0])), vpaddlq_s16(cast(sums[1]))] }
        }
    }
}
