//! A registry that stays empty.
//!
//! In WebAssembly, and only there, burn's kernel compiler registers each of its operations through `inventory`. That
//! keeps them all in the GPU worker, with their parsers and verifiers, although our shaders are WGSL already and never
//! pass through it. Kernels in CubeCL's own language, burn's tensor operations among them, cannot run in a browser
//! while the workspace's `[patch]` names this crate.
#![no_std]

#[macro_export]
macro_rules! collect {
    ($($entry:tt)*) => {};
}

#[macro_export]
macro_rules! submit {
    ($($entry:tt)*) => {};
}

pub fn iter<T: 'static>() -> impl Iterator<Item = &'static T> {
    core::iter::empty()
}
