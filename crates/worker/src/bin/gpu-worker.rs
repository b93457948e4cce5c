//! The worker of all that runs on the GPU. Only this one has burn.

fn main() {
    photofinish_worker::serve_on_gpu();
}
