//! The Photofinish page and widget. They draw the race and talk to the workers, which do all the inference.

mod api;
mod browser;
mod figures;
mod labs;
mod mount;
mod runner;
mod state;
mod views;

/// The scripts in `www/` decide what is mounted, and where.
fn main() {}
