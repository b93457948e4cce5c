//! Makes the GPU worker's static constructors run once.
//!
//! burn's compiler registers itself in hundreds of them. Unless the module exports the function that
//! runs them, the linker calls it on every entry from JavaScript, which makes decoding many times slower.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture == "wasm32") {
        println!("cargo::rustc-link-arg-bin=gpu-worker=--export=__wasm_call_ctors");
    }
}
