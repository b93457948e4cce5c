//! Which instruction sets this processor has, and how a kernel comes to run on one. All give the
//! same bits.

use super::Kernel;
#[cfg(target_arch = "x86_64")]
use super::avx2::{AVX_512, AVX_VNNI, Avx2, PLAIN};
#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
#[cfg(target_feature = "simd128")]
use super::simd128::{PAIRED, SUMMED, Simd128};

/// The sets beyond the base differ only in how they multiply integers.
#[derive(Clone, Copy)]
pub enum InstructionSet {
    /// What `launch` runs on.
    Base,
    #[cfg(test)]
    Portable,
    #[cfg(target_arch = "x86_64")]
    AvxVnni(Avx2<AVX_VNNI>),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx2<AVX_512>),
    #[cfg(target_arch = "aarch64")]
    DotProduct(Neon<true>),
    #[cfg(target_feature = "simd128")]
    RelaxedPaired(Simd128<PAIRED>),
    #[cfg(target_feature = "simd128")]
    RelaxedSummed(Simd128<SUMMED>),
}

impl InstructionSet {
    /// Natively, the last is the best.
    pub fn available() -> impl Iterator<Item = Self> {
        let all = [
            Some(Self::Base),
            #[cfg(target_arch = "x86_64")]
            Avx2::<AVX_VNNI>::detect().map(Self::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            Avx2::<AVX_512>::detect().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Self::DotProduct),
            #[cfg(target_feature = "simd128")]
            Simd128::detect().map(Self::RelaxedPaired),
            #[cfg(target_feature = "simd128")]
            Simd128::detect().map(Self::RelaxedSummed),
        ];
        all.into_iter().flatten()
    }

    pub fn launch<K: Kernel>(self, kernel: K) {
        match self {
            #[cfg(test)]
            Self::Portable => kernel.run(super::portable::Portable),
            // Only VNNI has a better product of words too.
            _ if const { !K::MULTIPLIES_BYTES && !cfg!(target_arch = "x86_64") } => launch(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni(set) => set.launch(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(set) => set.launch(kernel),
            #[cfg(target_arch = "aarch64")]
            Self::DotProduct(set) => set.launch(kernel),
            #[cfg(target_feature = "simd128")]
            Self::RelaxedPaired(set) => set.launch(kernel),
            #[cfg(target_feature = "simd128")]
            Self::RelaxedSummed(set) => set.launch(kernel),
            Self::Base => launch(kernel),
        }
    }
}

/// Runs the kernel on the widest vectors that this processor has kernels for.
// Browsers optimize a hot function for its next call, so each kernel must be a function of its own.
#[inline(never)]
pub fn launch(kernel: impl Kernel) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Avx2::<PLAIN>::detect() {
        return avx2.launch(kernel);
    }
    #[cfg(target_arch = "aarch64")]
    kernel.run(Neon::BASE);
    #[cfg(target_feature = "simd128")]
    kernel.run(Simd128::base());
    #[cfg(not(any(target_arch = "aarch64", target_feature = "simd128")))]
    kernel.run(super::portable::Portable);
}

/// The name of the best instruction set that kernels run on.
pub fn instruction_set() -> &'static str {
    match InstructionSet::available().last() {
        #[cfg(target_arch = "x86_64")]
        Some(InstructionSet::Avx512(_)) => "AVX-512 VNNI",
        #[cfg(target_arch = "x86_64")]
        Some(InstructionSet::AvxVnni(_)) => "AVX2 with VNNI",
        #[cfg(target_arch = "x86_64")]
        _ if Avx2::<PLAIN>::detect().is_some() => "AVX2",
        #[cfg(target_arch = "aarch64")]
        Some(InstructionSet::DotProduct(_)) => "NEON with dot products",
        _ if cfg!(target_arch = "aarch64") => "NEON",
        _ if cfg!(target_feature = "simd128") => "WebAssembly SIMD",
        _ => "portable code",
    }
}
