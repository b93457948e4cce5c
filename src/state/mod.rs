//! What the app knows, as plain values.

pub mod form;
mod inputs;
mod kept_form;
pub mod lane;
pub mod lens;
pub mod lineup;
pub mod link;
pub mod memory;
pub mod number;
pub mod offer;
pub mod outcomes;
pub mod place;
pub mod race;
pub mod record;
pub mod settings;
pub mod start;
mod texts;
pub mod verdict;
