//! A model as data: a family reads its config into a spec, which is lowered into the steps that a
//! backend runs.

pub mod config;
pub mod families;
pub mod family;
pub mod layout;
pub mod lowering;
pub mod names;
pub mod order;
pub mod rotary;
pub mod routes;
pub mod sizes;
pub mod spec;
pub mod steps;
pub mod tensor;
pub mod weights;
