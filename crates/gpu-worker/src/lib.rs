//! The worker of a GPU lane.
//!
//! It has a crate of its own, so that it is compiled for size, unlike `crates/modules`, and no CPU lane links burn.

use js_sys::Reflect;
use photofinish_gpu::GpuDevice;
use photofinish_protocol::BackendKind;

/// Answers requests until the page ends the worker.
pub fn serve() {
    photofinish_worker::serve(BackendKind::Gpu, async || {
        let device = GpuDevice::open_for_wgsl().await?;
        // `www/worker.js` sets them when the device is requested.
        let [has_subgroups, identity] = ["hasSubgroups", "adapterIdentity"]
            .map(|name| Reflect::get(&js_sys::global(), &name.into()).unwrap_or_default());
        Ok(device.with_subgroups(has_subgroups.is_truthy()).with_identity(identity.as_string().unwrap_or_default()))
    });
}
