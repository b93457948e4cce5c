//! Why a request has failed.

use serde::{Deserialize, Serialize};

/// What is at fault, which says what a client can do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureCode {
    /// The prompt or a setting. The lane is still good.
    Input,
    /// The GPU. The CPU can take over.
    Gpu,
    /// The browser let a memory that threads share grow no further. A lane on one thread can take
    /// over.
    SharedMemory,
    /// The model's files, the network or the storage. The lane is lost.
    Lane,
    /// The worker itself. The lane is lost, and loading it again may be all that it takes.
    Crash,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub code: FailureCode,
    /// In whole sentences.
    pub message: String,
}

impl Failure {
    pub fn new(code: FailureCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    /// For a request that a worker cannot take in its state, or a reply to another request.
    pub fn out_of_order() -> Self {
        Self::new(FailureCode::Crash, "A lane's worker got out of step.")
    }

    /// The message for a user. `reload` is how they load a lane again, such as "Press Race".
    pub fn explain(&self, reload: &str) -> String {
        let Self { code, message } = self;
        match code {
            FailureCode::Crash => format!("{message} {reload} to load it again."),
            FailureCode::SharedMemory => {
                format!("{message} {reload} to load the lane again on one thread.")
            }
            FailureCode::Input | FailureCode::Gpu | FailureCode::Lane => message.clone(),
        }
    }
}
