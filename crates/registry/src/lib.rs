//! A registry that a WebAssembly module has only if it asks for it.
//!
//! In WebAssembly, and only there, burn's kernel compiler registers each of its operations through `inventory`, in a
//! constructor. That would keep them all in the GPU worker, with their parsers and verifiers, although our shaders are WGSL
//! already and never pass through it. Here each constructor first looks at a flag. In a module that never sets it, link-time
//! optimization empties them, and drops what they name.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

#[doc(hidden)]
pub static IS_WANTED: AtomicBool = AtomicBool::new(false);

/// For a module that runs kernels in CubeCL's own language, such as burn's tensor operations. It is called once, first of all.
pub fn fill() {
    IS_WANTED.store(true, Ordering::Relaxed);
    leave_empty();
}

/// For any other module that links CubeCL. Unless a module runs its constructors itself, the linker has each export run them.
#[allow(unsafe_code)]
pub fn leave_empty() {
    #[cfg(target_arch = "wasm32")]
    {
        // SAFETY: the linker defines this function. It calls the constructors, and those of `submit!` are safe Rust.
        unsafe extern "C" {
            safe fn __wasm_call_ctors();
        }
        __wasm_call_ctors();
    }
}

pub trait Collect: Sync + Sized + 'static {
    fn entries() -> &'static Mutex<Vec<&'static Self>>;
}

#[doc(hidden)]
pub trait Entry: Sync {
    fn add(&'static self);
}

impl<T: Collect> Entry for T {
    fn add(&'static self) {
        T::entries().lock().unwrap_or_else(PoisonError::into_inner).push(self);
    }
}

pub fn iter<T: Collect>() -> impl Iterator<Item = &'static T> {
    T::entries().lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter()
}

#[doc(hidden)]
pub mod reexported {
    pub use std::sync::Mutex;
    pub use std::vec::Vec;
}

#[macro_export]
macro_rules! collect {
    ($entry:ty) => {
        impl $crate::Collect for $entry {
            fn entries() -> &'static $crate::reexported::Mutex<$crate::reexported::Vec<&'static Self>> {
                use $crate::reexported::{Mutex, Vec};
                static ENTRIES: Mutex<Vec<&'static $entry>> = Mutex::new(Vec::new());
                &ENTRIES
            }
        }
    };
}

#[macro_export]
macro_rules! submit {
    ($($entry:tt)*) => {
        const _: () = {
            extern "C" fn add_if_wanted() {
                static SUBMITTED: &dyn $crate::Entry = &{ $($entry)* };
                if $crate::IS_WANTED.load(::core::sync::atomic::Ordering::Relaxed) {
                    $crate::Entry::add(SUBMITTED);
                }
            }

            // The section holds pointers to functions without arguments, which is what this is.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static CONSTRUCTOR: extern "C" fn() = add_if_wanted;
        };
    };
}
