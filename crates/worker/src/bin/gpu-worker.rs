//! The worker of all that runs on the GPU. Only this one has burn.

fn main() {
    photofinish_gpu_worker::serve();
}
