//! The limits that turn a measurement into a check for CI.

use std::{fmt, io};

/// A sentence for each limit that was missed. As an error, it exits with 3.
#[derive(Debug, Default)]
pub struct Limits(Vec<String>);

impl Limits {
    pub fn at_most(&mut self, what: &str, value: f64, flag: &str, limit: Option<f64>) {
        let missed = limit.filter(|&limit| value > limit);
        self.0
            .extend(missed.map(|limit| format!("{what} is {value}, above {flag} {limit}.")));
    }

    pub fn at_least(&mut self, what: &str, value: f64, flag: &str, limit: Option<f64>) {
        let missed = limit.filter(|&limit| value < limit);
        self.0
            .extend(missed.map(|limit| format!("{what} is {value}, below {flag} {limit}.")));
    }

    /// A missed limit counts also when nobody read the report.
    pub fn conclude(self, reported: io::Result<()>) -> anyhow::Result<()> {
        if self.0.is_empty() {
            Ok(reported?)
        } else {
            Err(self.into())
        }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for Limits {}
