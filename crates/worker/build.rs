//! Gives the threads worker and the GPU worker their linker flags.

use std::process::Command;

/// A shared memory, though the standard library was built for one thread: `pool/web.rs` in the CPU
/// crate says why that is sound. A helper sets its own stack pointer, and wasm-bindgen asks for the
/// other exports.
const THREADS: &str = "--shared-memory --import-memory --max-memory=4294967296 \
                       --no-check-features --export=__stack_pointer --export=__wasm_init_tls \
                       --export=__tls_size --export=__tls_align --export=__tls_base";

/// An object file with one byte of thread-local data. With none, the linker gives that data an
/// alignment of zero, and wasm-bindgen's start-up code fails to allocate it.
const THREAD_LOCAL_OBJECT: [&[u8]; 4] = [
    b"\0asm\x01\0\0\0",
    // Imports: the memory.
    b"\x02\x18\x01\x03env\x0f__linear_memory\x02\0\x01",
    // Data: one byte at offset 0.
    b"\x0b\x07\x01\0\x41\0\x0b\x01\0",
    // Linking, version 2: that segment's name, its alignment of 2⁰, and the flags "thread-local"
    // and "retain".
    b"\0\x15\x07linking\x02\x05\x0a\x01\x06.tdata\0\x06",
];

/// The releases of LLVM whose linker is known to take these flags and that object. The browser's
/// tests of threads show it.
const KNOWN_LLVM: [&str; 1] = ["22"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ARCH")? == "wasm32" {
        let version = String::from_utf8(
            Command::new(std::env::var("RUSTC")?)
                .arg("-vV")
                .output()?
                .stdout,
        )?;
        if !KNOWN_LLVM
            .iter()
            .any(|known| version.contains(&format!("LLVM version: {known}.")))
        {
            println!(
                "cargo::warning=Threads are untested with this toolchain's LLVM. If \
                 tests/browser/threads.test.js passes, add its version to KNOWN_LLVM."
            );
        }
        let object = format!("{}/thread_local.o", std::env::var("OUT_DIR")?);
        std::fs::write(&object, THREAD_LOCAL_OBJECT.concat())?;
        for argument in THREADS.split_whitespace().chain([&object[..]]) {
            println!("cargo::rustc-link-arg-bin=threads-worker={argument}");
        }
        // burn's kernel compiler registers its operations in constructors. Unless they are
        // exported, for `www/worker/gpu.js` to run once, the linker has every call into the
        // module run them all.
        println!("cargo::rustc-link-arg-bin=gpu-worker=--export=__wasm_call_ctors");
    }
    Ok(())
}
