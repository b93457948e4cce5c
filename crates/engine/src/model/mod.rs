//! A model as data: a family reads its config into a spec, which is lowered into the steps that a backend runs.

pub mod config;
pub mod family;
pub mod layout;
pub mod rotary;
pub mod routes;
pub mod spec;
pub mod steps;
pub mod weights;

/// A module for each file in `families/`, with `ALL` and `TITLES`, which list them. `build.rs` writes it.
pub mod families {
    include!(concat!(env!("OUT_DIR"), "/families.rs"));
}
