//! Opens lanes from a source of files, and runs a request, a comparison or a test set on them.
//!
//! The command and the browser's workers each bring a [`Source`]. All else that they do with a
//! model is here, so that a check which one of them needs is made for both.

// A lane is driven from one thread, so its futures need no `Send` bound.
#![allow(async_fn_in_trait)]

mod comparison;
mod lane;
mod model;
mod pairing;
mod session;
mod shortcuts;
mod source;
mod test_set;

pub use comparison::PlannedComparison;
pub use lane::{tune, warm_up, weight_bytes};
pub use model::Model;
pub use pairing::Pairing;
pub use session::Session;
pub use source::Source;
pub use test_set::answer_rows;
