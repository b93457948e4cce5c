//! The plain backend, and the checks that hold the real ones against it.

#[cfg(feature = "conformance")]
pub mod conformance;
pub mod plain;
mod recurrence;
pub mod self_check;
