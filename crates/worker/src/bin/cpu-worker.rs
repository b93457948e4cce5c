//! The worker of a CPU lane. It has no burn in it.

fn main() {
    photofinish_worker::serve_on_cpu();
}
