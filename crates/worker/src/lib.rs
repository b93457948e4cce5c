//! A Web Worker that runs one lane: it downloads and caches the model, then serves the page's requests.

mod download;
mod lock;
mod port;
mod session;
mod store;

pub use session::serve;
