//! Makes a small task model from examples.
//!
//! `Finding` works out the task from the answers. A `Job` cuts a model down for it, fits heads to
//! the frozen encoder, tests on held-out rows, and writes the file. `photofinish-train` runs the
//! training of the layers, on an `EncoderLearner` or through burn.

pub mod adam;
mod backprop;
mod batches;
mod example;
mod finding;
mod grading;
mod head;
mod job;
mod packing;
mod recipe;
mod rows;
mod start;

pub use adam::Parameter;
pub use backprop::{EncoderLearner, Tape};
pub use batches::Batches;
pub use example::Example;
pub use finding::Finding;
pub use head::HeadLearner;
pub use job::{Job, OnProgress, Settings, work};
pub use packing::{Formats, TaskFile};
pub use recipe::Recipe;
pub use rows::{Row, Rows};
