//! How matrices are stored: the table of formats, the plan that gives each matrix one, and
//! calibration.

pub mod blocks;
pub mod calibration;
pub mod format;
pub mod matrix;
pub mod plan;
