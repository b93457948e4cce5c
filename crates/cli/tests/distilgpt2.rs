//! The real DistilGPT2 against PyTorch's answers, on both backends.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use photofinish_cpu::CpuDevice;
use photofinish_engine::{Precision, conformance};
use photofinish_gpu::GpuDevice;

#[test]
fn distilgpt2_matches_pytorch_on_both_backends() {
    let pull = Command::new(env!("CARGO_BIN_EXE_photofinish")).args(["pull", "distilgpt2"]).output().unwrap();
    let said = String::from_utf8(pull.stderr).unwrap();
    if !pull.status.success() && ["Could not reach", "HTTP ", "broke off"].iter().any(|cause| said.contains(cause)) {
        // The test harness would hide `eprintln!`.
        return writeln!(std::io::stderr(), "DistilGPT2 is skipped, as the hub cannot be reached: {said}").unwrap();
    }
    let folder = Path::new(said.split_once(" is ready in ").expect(&said).1.trim());
    conformance::matches_pytorch(|| CpuDevice, folder, "distilgpt2.json", 0.0012);
    let gpu = pollster::block_on(GpuDevice::open(&Precision::ALL)).unwrap();
    conformance::matches_pytorch(|| gpu.clone(), folder, "distilgpt2.json", 0.0012);
}
