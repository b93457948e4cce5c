//! The best file for a size: what each matrix costs in each format, and where the bytes lower the KL most.
//!
//! `survey` rounds every matrix in every format, and measures the cost. `choose` then spends a budget.

mod budget;
mod feedback;
mod rounding;
mod survey;
mod texts;

pub use budget::{Offer, choose};
pub use survey::{Survey, Tensor};
pub use texts::{Texts, own_writing};
