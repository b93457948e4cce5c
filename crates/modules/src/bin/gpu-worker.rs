//! The worker of a GPU lane. It has burn's runtime.

fn main() {
    inventory::leave_empty();
    photofinish_gpu_worker::serve();
}
