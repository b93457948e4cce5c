//! A Web Worker that runs one lane: it downloads and caches the model, then serves a client's
//! requests. The workers that make a file or a student open their model in the same way.

mod disk;
mod download;
mod lock;
pub mod making;
mod network;
mod port;
mod prefixes;
mod prepared;
mod prepared_on_disk;
mod relay;
mod remote;
mod removal;
mod schemas;
mod server;
mod source;
mod store;
mod templates;
mod threads;
mod tunings;
mod update;
mod writer;
mod yielding;

pub use making::serve_search;
pub use remote::serve_remote;
pub use server::{serve, serve_on_cpu};
