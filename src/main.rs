//! The Photofinish page and widget. They draw the race and talk to the workers, which do all the inference.

mod api;
mod backend_trial;
mod device_files;
mod figures;
mod form;
mod grading;
mod hosted;
mod inventory;
mod lane;
mod lane_worker;
mod lens;
mod lineup;
mod link;
mod mount;
mod offer;
mod processor;
mod race;
mod record;
mod runner;
mod start;
mod verdict;
mod views;

/// The scripts in `www/` decide what is mounted, and where.
fn main() {}
