//! Starts workers, loads lanes into them, chooses a backend and falls back, for the page and for
//! the JavaScript API.
//!
//! A [`Client`] runs a piece of [`Work`] on a [`Lineup`]. `client.rs` has that from top to bottom.

// It runs on one thread, so its futures need no `Send` bound.
#![allow(async_fn_in_trait)]

mod client;
mod context;
pub mod device;
mod instance;
mod interruption;
mod lanes;
mod lineup;
mod maker;
mod pool;
pub mod scope;
pub mod storage;
mod worker;

pub use client::Client;
pub use context::{Options, Stage, Status};
pub use instance::Instance;
pub use interruption::Interruption;
pub use lanes::{Lanes, Work};
pub use lineup::{BackendChoice, LaneSpec, Lineup};
pub use pool::Pool;
