//! The worker of a remote lane. It has no engine in it.

fn main() {
    photofinish_worker::serve_remote();
}
