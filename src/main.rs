//! The Photofinish page and widget. They draw the race and talk to the workers, which do all the inference.

mod labs;
mod mount;
mod runner;
mod views;

use photofinish_page::{browser, figures, state};

/// The scripts in `www/` decide what is mounted, and where.
fn main() {}
