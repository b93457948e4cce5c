//! Test sets, for the page and the command alike: reading them, grading answers, and exporting results.

mod grade;
mod results;
mod set;
mod table;
pub mod text;
mod words;

pub use grade::is_right;
pub use results::{LaneAnswers, Results, Tally};
pub use set::{BUILT_IN, SetError, Task, parse};
pub use words::words;

/// The length of an answer, unless another is asked for. A chat model needs a sentence to get to the point.
pub fn default_max_tokens(is_chat: bool) -> usize {
    if is_chat { 32 } else { 8 }
}
