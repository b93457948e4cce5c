//! The worker of a GPU lane.

use js_sys::Reflect;

fn main() {
    inventory::leave_empty();
    photofinish_worker::serve(photofinish_protocol::BackendKind::Gpu, async || {
        let device = photofinish_gpu::GpuDevice::open().await?;
        // `www/worker.js` sets them when the device is requested.
        let [has_subgroups, identity] = ["hasSubgroups", "adapterIdentity"]
            .map(|name| Reflect::get(&js_sys::global(), &name.into()).unwrap_or_default());
        Ok(device.with_subgroups(has_subgroups.is_truthy()).with_identity(identity.as_string().unwrap_or_default()))
    });
}
