//! What this device has stored, and what it would have to download.

pub mod caches;
mod hub;
pub mod inventory;
pub mod stored;
