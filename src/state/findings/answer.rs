//! An answer as a lab keeps it.

use photofinish_protocol::{Served, Work};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LabAnswer {
    pub served: Served,
    pub text: String,
    /// Plain decoding has only its own tokens here.
    pub work: Work,
}
