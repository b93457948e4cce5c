//! An answer as a lab keeps it.

use photofinish_protocol::{Served, Work};

#[derive(Clone, Default)]
pub struct LabAnswer {
    pub served: Served,
    pub text: String,
    /// Plain decoding has only its own tokens here.
    pub work: Work,
}
