//! The worker of a GPU lane.

fn main() {
    photofinish_worker::serve(async |precision| photofinish_gpu::GpuDevice::open(&[precision]).await);
}
