//! The arithmetic of the steps, each written once over `Vectors`.

pub mod attention;
pub mod cached;
pub mod limits;
pub mod pointwise;
pub mod product;
pub mod quads;
pub mod recurrence;
pub mod sketch;
