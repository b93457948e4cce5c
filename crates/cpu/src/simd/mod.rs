//! The thin layer that kernels are written over: vectors of eight values, on each instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(any(test, not(any(target_arch = "aarch64", target_feature = "simd128"))))]
pub mod portable;
mod sets;
#[cfg(target_feature = "simd128")]
mod simd128;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
pub use sets::{InstructionSet, instruction_set, launch};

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
    /// 2 to the power of each, less 127. That of 0 is zero.
    fn load_exponents(self, exponents: &[u8; SIMD_WIDTH]) -> Self::Floats;
    fn store(self, floats: Self::Floats) -> [f32; SIMD_WIDTH];
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a × b + sum`, rounded twice. WebAssembly has no fused form, and with one the command would
    /// give other tokens than an app.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats;

    fn splat_sums(self, value: i32) -> Self::Sums;
    fn widen(self, pairs: &[[i8; 2]; SIMD_WIDTH]) -> Self::Pairs;
    fn load_pairs(self, pairs: &[[i16; 2]; SIMD_WIDTH]) -> Self::Pairs;
    /// Keeps the sign.
    fn shift_right<const BITS: i32>(self, pairs: Self::Pairs) -> Self::Pairs;
    /// Shifts left by 8 bits.
    fn low_bytes_up(self, pairs: Self::Pairs) -> Self::Pairs;
    /// Shifts right by 8 bits, without the sign.
    fn high_bytes(self, pairs: Self::Pairs) -> Self::Pairs;
    /// Both wrap.
    fn add_words(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs;
    fn subtract_words(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs;
    fn xor(self, a: Self::Pairs, b: Self::Pairs) -> Self::Pairs;
    /// Keeps these bits of each word.
    fn mask(self, pairs: Self::Pairs, bits: i16) -> Self::Pairs;
    /// The low five of each byte.
    fn five_bits(self, pairs: Self::Pairs) -> Self::Pairs;
    /// Replaces each byte with the table's entry for its low nibble.
    fn look_up(self, table: &[u8; 16], pairs: Self::Pairs) -> Self::Pairs;
    /// Adds, with wrapping, to each sum the dot product of its pair with `pair`.
    fn dot_add(self, pairs: Self::Pairs, pair: &[i16; 2], sums: Self::Sums) -> Self::Sums;
    fn to_floats(self, sums: Self::Sums) -> Self::Floats;

    fn load_bytes(self, bytes: &[[u8; 4]; SIMD_WIDTH]) -> Self::Pairs;
    /// Their low nibbles and their high ones, to be multiplied with `Bytes::for_nibbles`.
    fn nibbles(self, bytes: Self::Pairs) -> [Self::Pairs; 2];
    /// Sums for `dot_add_bytes`. A set may keep each as these two halves, one for the first two
    /// bytes and one for the last two.
    fn splat_halves(self, halves: &[i16; 2]) -> Self::Sums;
    /// Adds to each sum the dot product of its four bytes, which are under 128, with `bytes`. Each
    /// half must end within an i16.
    fn dot_add_bytes(self, codes: Self::Pairs, bytes: &Bytes, sums: Self::Sums) -> Self::Sums;
    fn join_halves(self, sums: Self::Sums) -> Self::Sums;
}

/// Four activations of 8 bits, in both forms that instruction sets take them in.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Bytes {
    packed: [i8; 4],
    /// A set without products of bytes multiplies whole words with the first pair, and their high
    /// bytes with the second. It masks nothing: a word counts its higher fields too, and their
    /// own factors give that back, modulo 2¹⁶.
    factors: [[i16; 2]; 2],
}

impl Bytes {
    /// `surplus` is what the lower fields have already counted of each code.
    #[inline(always)]
    fn less(quad: [i16; 4], surplus: [i16; 4]) -> Self {
        let factor = |at: usize| quad[at].wrapping_sub(surplus[at]);
        Self {
            packed: quad.map(|value| value as i8),
            factors: [[factor(0), factor(2)], [factor(1), factor(3)]],
        }
    }

    #[inline(always)]
    pub fn new(quad: [i16; 4]) -> Self {
        Self::less(quad, [0, 256 * quad[0], 0, 256 * quad[2]])
    }

    #[inline(always)]
    pub fn for_nibbles(low: [i16; 4], high: [i16; 4]) -> [Self; 2] {
        [
            Self::less(low, [0, 16 * high[0], 0, 16 * high[2]]),
            Self::less(high, low.map(|value| 16 * value)),
        ]
    }
}

/// Work that is compiled once per instruction set. `run`, and all that it calls, must be
/// `#[inline(always)]`: only inlined code takes on the instruction set of its caller.
pub trait Kernel {
    /// Some sets differ in nothing else, so other kernels are not compiled for them.
    const MULTIPLIES_BYTES: bool = false;

    fn run<V: Vectors>(self, vectors: V);
}

/// The sign and the other fifteen bits of an f16, once it is sign-extended and shifted left by 13.
#[cfg(any(target_arch = "aarch64", target_feature = "simd128"))]
const HALF_BITS: u32 = 0x8fff_e000;

/// 2¹¹²: those bits, read as an f32, are its value divided by this.
#[cfg(any(target_arch = "aarch64", target_feature = "simd128"))]
const HALF_EXPONENT_GAP: f32 = f32::from_bits((127 + 112) << 23);
