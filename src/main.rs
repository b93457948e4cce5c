//! The Photofinish page and widget. They draw the race and talk to the workers, which do all the
//! inference.

mod browser;
mod labs;
mod mount;
mod runner;
mod state;
mod views;

use photofinish_page::form;
use photofinish_protocol::figures;

/// The scripts in `www/` decide what is mounted, and where.
fn main() {}
