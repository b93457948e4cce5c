//! The worker that has burn. It runs a lane on our kernels, runs one in plain burn operations, or
//! trains a student.
//!
//! A module that so much as names burn gets all its constructors, so the crate's library does not.

mod training;

use js_sys::Reflect;
use photofinish_engine::Error;
use photofinish_gpu::GpuDevice;
use photofinish_protocol::BackendKind;
use photofinish_train::BurnDevice;
use photofinish_worker::serve;

/// Answers requests until the page ends the worker, whose name says what it is for.
fn main() {
    match &global_text("name")[..] {
        "train" => training::serve(open_device),
        "burn" => serve(BackendKind::Burn, async || {
            Ok(BurnDevice::from(&open_device().await?))
        }),
        _ => serve(BackendKind::Gpu, open_device),
    }
}

fn global_text(name: &str) -> String {
    Reflect::get(&js_sys::global(), &name.into())
        .ok()
        .and_then(|value| value.as_string())
        .unwrap_or_default()
}

async fn open_device() -> Result<GpuDevice, Error> {
    let device = GpuDevice::open().await?;
    // `www/worker/gpu.js` sets both when the device is requested.
    let has_subgroups = global_text("deviceFeatures")
        .split(' ')
        .any(|feature| feature == "subgroups");
    Ok(device
        .with_subgroups(has_subgroups)
        .with_identity(global_text("adapterIdentity")))
}
