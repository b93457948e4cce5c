//! What the user should know, though the work goes on.

use std::sync::{Mutex, PoisonError};

use crate::terminal;

/// Each notice is said once, although a run can check many prompts.
pub fn tell(notice: String) {
    if is_new(&notice) {
        say!("note: {}", terminal::escaped(&notice));
    }
}

/// Whether this run has not asked about the subject before.
pub fn is_new(subject: &str) -> bool {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let is_new = seen.iter().all(|known| known != subject);
    if is_new {
        seen.push(subject.to_owned());
    }
    is_new
}
