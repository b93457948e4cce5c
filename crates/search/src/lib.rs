//! What is best to leave out of a model, found by measuring the KL that it adds.
//!
//! A `Search` rounds every matrix in every format, measures the cost, and then spends a budget of
//! bytes where they lower the KL most. `choose_layers` finds the layers that a student starts from.

mod budget;
mod feedback;
mod layers;
mod probes;
mod rounding;
mod search;
mod survey;
mod texts;
mod writing;

pub use feedback::{view, view_mut};
pub use layers::choose_layers;
pub use search::Search;
pub use texts::{Texts, Window};
pub use writing::{Writer, own_writing, short_writing};
