//! Why a request, or a whole piece of work, has no result.

use photofinish_protocol::{Failure, FailureCode};

use crate::device::memory::Shortage;

#[derive(Clone, Debug, PartialEq)]
pub enum Interruption {
    Stopped,
    Failed(Failure),
    /// The user can agree to try all the same.
    Short(Shortage),
}

impl Interruption {
    pub fn failure(code: FailureCode, message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(code, message))
    }
}

impl From<Failure> for Interruption {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
