//! Progress bars. They draw on stderr, and only when that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

fn bar(message: String, total: Option<u64>, figures: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {figures}"));
    total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(message)
        .with_finish(ProgressFinish::AndClear)
}

pub fn bytes(message: String, total: Option<u64>) -> ProgressBar {
    bar(
        message,
        total,
        "{decimal_bytes}/{decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left",
    )
}

pub fn count(message: &str, total: usize, things: &str) -> ProgressBar {
    bar(
        message.to_owned(),
        Some(total as u64),
        &format!("{{human_pos}}/{{human_len}} {things}, {{eta}} left"),
    )
}

/// For work whose end is not known.
pub fn tally(message: &str, things: &str) -> ProgressBar {
    bar(message.to_owned(), None, &format!("{{human_pos}} {things}"))
}
