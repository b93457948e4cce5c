//! The processors and the memory of this device.

pub mod backend_trial;
pub mod memory;
pub mod processor;
