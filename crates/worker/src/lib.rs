//! A Web Worker that runs one lane: it downloads and caches the model, then serves the page's requests.
//! The workers that make a file or a student open their model in the same way.

mod download;
mod lock;
pub mod making;
mod model;
mod network;
mod partner;
mod port;
mod prepared;
mod relay;
mod remote;
mod removal;
mod schemas;
mod session;
mod store;
mod templates;
mod threads;
mod tunings;
mod update;
mod writer;
mod yielding;

pub use remote::serve_remote;
pub use session::{serve, serve_on_cpu};
