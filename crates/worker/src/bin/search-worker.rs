//! The worker that makes the best file for a size, and the start of a student. It has no burn in
//! it.

fn main() {
    photofinish_worker::serve_search();
}
