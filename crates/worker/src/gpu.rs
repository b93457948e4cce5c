//! The worker that has burn. It runs a lane on our kernels, runs one in plain burn operations, or trains a student.
//!
//! It has a crate of its own, so that it is compiled for size, unlike `crates/modules`, and no CPU lane links burn.

mod training;

use js_sys::Reflect;
use photofinish_engine::Error;
use photofinish_gpu::GpuDevice;
use photofinish_protocol::BackendKind;
use photofinish_train::BurnDevice;

/// Answers requests until the page ends the worker, whose name says what it is for.
pub fn serve() {
    match &global_text("name")[..] {
        "train" => training::serve(),
        "burn" => photofinish_worker::serve(BackendKind::Burn, async || Ok(BurnDevice::from(&open_device().await?))),
        _ => photofinish_worker::serve(BackendKind::Gpu, open_device),
    }
}

fn global_text(name: &str) -> String {
    Reflect::get(&js_sys::global(), &name.into()).ok().and_then(|value| value.as_string()).unwrap_or_default()
}

async fn open_device() -> Result<GpuDevice, Error> {
    let device = GpuDevice::open().await?;
    // `www/worker/gpu.js` sets both when the device is requested.
    let has_subgroups = global_text("deviceFeatures").split(' ').any(|feature| feature == "subgroups");
    Ok(device.with_subgroups(has_subgroups).with_identity(global_text("adapterIdentity")))
}
