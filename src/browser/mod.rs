//! What the app asks of the browser: its address, its storage, its files and its processors.

pub mod address;
pub mod backend_trial;
mod caches;
pub mod device_files;
pub mod hosted;
pub mod hub;
pub mod inventory;
pub mod made;
pub mod processor;
pub mod scope;
pub mod stored;
