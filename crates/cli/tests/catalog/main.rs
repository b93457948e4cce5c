//! The catalog's real models, against PyTorch's answers and against llama.cpp.

mod llama_cpp;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::{Mutex, OnceLock};

use photofinish_cpu::CpuDevice;
use photofinish_engine::{Backend, Precision, conformance, lens};
use photofinish_gpu::GpuDevice;

fn photofinish(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_photofinish")).args(arguments).output().unwrap()
}

fn skip<T>(why: &str) -> Option<T> {
    // The test harness would hide `eprintln!`.
    std::io::stderr().write_all(format!("A test is skipped, as {why}\n").as_bytes()).unwrap();
    None
}

fn pull(model: &str) -> Option<PathBuf> {
    let pull = photofinish(&["pull", model]);
    let said = String::from_utf8(pull.stderr).unwrap();
    if !pull.status.success() && ["Could not reach", "HTTP ", "broke off"].iter().any(|cause| said.contains(cause)) {
        return skip(&format!("the hub cannot be reached: {said}"));
    }
    Some(said.split_once(" is ready in ").expect(&said).1.trim().into())
}

/// Each model, and the most KL that int8 may have on the reference passage.
const MODELS: [(&str, f64); 4] =
    [("distilgpt2", 0.0012), ("smollm2-135m", 0.002), ("gpt2", 0.002), ("smollm2-360m", 0.003)];

#[test]
fn every_model_matches_pytorch_on_the_cpu() {
    for (model, int8_kl) in MODELS {
        let Some(folder) = pull(model) else { continue };
        conformance::matches_pytorch(|| CpuDevice, &folder, &format!("{model}.json"), int8_kl);
    }
}

fn assert_matches_on_the_gpu((model, int8_kl): (&str, f64)) {
    static GPU: OnceLock<Mutex<GpuDevice>> = OnceLock::new();
    let Some(folder) = pull(model) else { return };
    let gpu = GPU.get_or_init(|| Mutex::new(pollster::block_on(GpuDevice::open()).unwrap())).lock().unwrap();
    conformance::matches_pytorch(|| gpu.clone(), &folder, &format!("{model}.json"), int8_kl);
}

#[test]
fn distilgpt2_matches_pytorch_on_the_gpu() {
    assert_matches_on_the_gpu(MODELS[0]);
}

#[test]
#[ignore = "it takes a software adapter a quarter of an hour"]
fn smollm2_matches_pytorch_on_the_gpu() {
    assert_matches_on_the_gpu(MODELS[1]);
}

#[test]
fn four_bits_keep_their_size_and_their_quality() {
    let story = conformance::fixtures().join("story.txt");
    for (model, precision, most_bytes, most_kl) in [
        ("distilgpt2", Precision::Int4, 51_000_000, 0.08),
        ("distilgpt2", Precision::Mxfp4, 68_000_000, 0.12),
        ("smollm2-135m", Precision::Int4, 94_000_000, 0.15),
    ] {
        let Some(folder) = pull(model) else { continue };
        let [mut full, mut fast] = [Precision::F32, precision].map(|one| conformance::load(CpuDevice, &folder, one));
        let ids = full.tokenizer.encode(&std::fs::read_to_string(&story).unwrap()).unwrap();
        let found =
            pollster::block_on(lens::compare(&mut full.backend, &mut fast.backend, &[&ids], 0, |_| ())).unwrap();
        let (bytes, kl) = (fast.backend.weight_bytes(), found.divergence.mean_kl.value);
        assert!(bytes < most_bytes && kl < most_kl, "{model} in {precision}: {bytes} bytes, KL {kl}");
    }
}
