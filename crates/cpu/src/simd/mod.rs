//! The thin layer that kernels are written over: vectors of eight values, on each instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(any(test, not(any(target_arch = "aarch64", target_feature = "simd128"))))]
pub mod portable;
#[cfg(target_feature = "simd128")]
mod simd128;

use half::{bf16, f16};

pub const SIMD_WIDTH: usize = 8;

/// A value of this type proves that the processor has the instruction set.
pub trait Vectors: Copy {
    /// 8 × f32
    type Floats: Copy;
    /// 8 × i32
    type Sums: Copy;
    /// 8 × 2 × i16
    type Pairs: Copy;

    /// Whether eight values fit in one register, which leaves room for a larger tile.
    const WIDE: bool;

    fn splat(self, value: f32) -> Self::Floats;
    fn load(self, values: &[f32; SIMD_WIDTH]) -> Self::Floats;
    /// The values are finite.
    fn load_halves(self, values: &[f16; SIMD_WIDTH]) -> Self::Floats;
    fn load_bfloats(self, values: &[bf16; SIMD_WIDTH]) -> Self::Floats;
    fn store(self, floats: Self::Floats) -> [f32; SIMD_WIDTH];
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a × b + sum`, rounded twice. WebAssembly has no fused form, and with one the command would give other tokens than an app.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats;

    fn splat_sums(self, value: i32) -> Self::Sums;
    fn widen(self, pairs: &[[i8; 2]; SIMD_WIDTH]) -> Self::Pairs;
    fn load_pairs(self, pairs: &[[i16; 2]; SIMD_WIDTH]) -> Self::Pairs;
    /// Keeps the sign.
    fn shift_right<const BITS: i32>(self, pairs: Self::Pairs) -> Self::Pairs;
    /// Shifts left by 8 bits.
    fn low_bytes_up(self, pairs: Self::Pairs) -> Self::Pairs;
    /// Replaces each byte with the table's entry for its low nibble.
    fn look_up(self, table: &[u8; 16], pairs: Self::Pairs) -> Self::Pairs;
    /// Adds, with wrapping, to each sum the dot product of its pair with `pair`.
    fn dot_add(self, pairs: Self::Pairs, pair: &[i16; 2], sums: Self::Sums) -> Self::Sums;
    fn to_floats(self, sums: Self::Sums) -> Self::Floats;
}

/// Work that is compiled once per instruction set. `run`, and all that it calls, must be
/// `#[inline(always)]`: only inlined code takes on the instruction set of its caller.
pub trait Kernel {
    fn run<V: Vectors>(self, vectors: V);
}

/// Runs the kernel on the best instruction set of this processor.
// Browsers optimize a hot function for its next call, so each kernel must be a function of its own.
#[inline(never)]
pub fn launch(kernel: impl Kernel) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = avx2::Avx2::detect() {
        return avx2.launch(kernel);
    }
    #[cfg(target_arch = "aarch64")]
    kernel.run(neon::Neon);
    #[cfg(target_feature = "simd128")]
    kernel.run(simd128::Simd128);
    #[cfg(not(any(target_arch = "aarch64", target_feature = "simd128")))]
    kernel.run(portable::Portable);
}

/// The name of the instruction set that kernels run on.
pub fn instruction_set() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if avx2::Avx2::detect().is_some() {
        return "AVX2";
    }
    if cfg!(target_arch = "aarch64") {
        "NEON"
    } else if cfg!(target_feature = "simd128") {
        "WebAssembly SIMD"
    } else {
        "portable code"
    }
}

/// The sign and the other fifteen bits of an f16, once it is sign-extended and shifted left by 13.
#[cfg(any(target_arch = "aarch64", target_feature = "simd128"))]
const HALF_BITS: u32 = 0x8fff_e000;

/// 2¹¹²: those bits, read as an f32, are its value divided by this.
#[cfg(any(target_arch = "aarch64", target_feature = "simd128"))]
const HALF_EXPONENT_GAP: f32 = f32::from_bits((127 + 112) << 23);
