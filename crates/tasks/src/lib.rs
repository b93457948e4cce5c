//! Test sets, for the page and the command alike: reading them, grading answers, and exporting
//! results.

mod calls;
mod columns;
mod contains;
mod export;
mod fields;
mod grade;
mod report;
mod results;
mod row;
mod set;
mod setup;
mod table;
mod task;
pub mod text;
mod warnings;
mod words;

pub use columns::{Columns, Naming};
pub use contains::is_right;
pub use grade::{Grade, Grader};
pub use results::{
    Confusion, GradedAnswer, LaneAnswers, Price, Results, Routed, Tally, batches, labels,
};
pub use set::{BUILT_IN, SetError, TestSet, parse};
pub use setup::{Setup, default_max_tokens};
pub use task::{Task, copies};
pub use words::words;
