//! The GPU backend against PyTorch's answers and the plain decoder. A software adapter will do.

use std::sync::{Mutex, OnceLock};

use photofinish_engine::conformance;
use photofinish_gpu::GpuDevice;

/// A process opens its device once, and the tests take turns on it.
fn with_device(test: impl FnOnce(GpuDevice)) {
    static DEVICE: OnceLock<Mutex<GpuDevice>> = OnceLock::new();
    let open = || pollster::block_on(GpuDevice::open()).expect("these tests need a GPU or Mesa's lavapipe");
    let device = DEVICE.get_or_init(|| Mutex::new(open())).lock().unwrap_or_else(|poison| poison.into_inner());
    test(device.clone());
}

#[test]
fn tiny_gpt2_matches_pytorch() {
    let folder = conformance::fixtures().join("tiny-gpt2");
    with_device(|device| conformance::matches_pytorch(|| device.clone(), &folder, "tiny-gpt2.json", 0.0012));
}

#[test]
fn tiny_llama_matches_pytorch() {
    let folder = conformance::fixtures().join("tiny-llama");
    with_device(|device| conformance::matches_pytorch(|| device.clone(), &folder, "tiny-llama.json", 0.0025));
}

#[test]
fn odd_shapes_match_the_plain_decoder() {
    with_device(|device| conformance::matches_plain(|| device.clone()));
}

#[test]
fn matrices_in_several_parts_match_the_plain_decoder() {
    with_device(|device| conformance::matches_plain(|| device.clone().with_part_bytes(1)));
}

#[test]
fn sequences_stay_apart() {
    with_device(conformance::keeps_sequences_apart);
}

#[test]
fn the_gpu_samples_what_the_host_would() {
    with_device(conformance::samples_like_the_host);
}

#[test]
fn parts_can_be_traded() {
    with_device(|device| conformance::trades_parts(|| device.clone()));
}
