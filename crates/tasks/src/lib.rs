//! Test sets, for the page and the command alike: reading them, grading answers, and exporting results.

mod contains;
mod export;
mod fields;
mod grade;
mod report;
mod results;
mod set;
mod setup;
mod table;
mod task;
pub mod text;
mod words;

pub use contains::is_right;
pub use grade::{Grade, Grader};
pub use results::{Answer, LaneAnswers, Results, Tally};
pub use set::{BUILT_IN, SetError, parse};
pub use setup::{Setup, default_max_tokens};
pub use task::Task;
pub use words::words;
