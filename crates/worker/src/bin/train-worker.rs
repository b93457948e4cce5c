//! The worker that trains a student on the GPU. Only this one has burn's tensor operations.

fn main() {
    photofinish_worker::making::serve_training();
}
