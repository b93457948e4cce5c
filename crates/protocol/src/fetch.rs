//! How a fetch can fail, and when it is tried again.

use crate::RemoteFile;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    #[error("Could not reach {url} ({cause}). Check the connection and the hub's address, then try again.")]
    Unreachable { url: String, cause: String },
    #[error("The download of {file} failed: {} ({url})", explain(*status))]
    Status { file: String, url: String, status: u16 },
    #[error("The download of {file} broke off after {received} bytes ({cause}). Check the connection, then try again.")]
    Interrupted { file: String, received: u64, cause: String },
    #[error("The download of {file} is damaged: {cause}. It was not kept. Try again, or use another hub.")]
    Damaged { file: String, cause: String },
    #[error("{file} has been moved or changed since it was chosen. Choose it again.")]
    Gone { file: String },
}

fn explain(status: u16) -> String {
    let (cause, way_out) = match status {
        404 => ("the file is missing from the hub", "Check the model's name and the hub's address."),
        401 | 403 => (
            "the hub refused it",
            "The repository is private, gated or does not exist. Choose a public model, or download its files yourself and open those.",
        ),
        429 => ("the hub is limiting requests", "Wait a few minutes, then try again."),
        _ => ("the hub answered with an error", "Try again later, or use another hub."),
    };
    format!("{cause}, HTTP {status}. {way_out}")
}

/// Seconds to wait before asking again, after `attempt` earlier retries. A page cannot read the hub's
/// rate-limit headers, so the wait does not depend on them.
pub fn retry_wait(status: u16, attempt: u32) -> Option<u32> {
    (matches!(status, 429 | 503) && attempt < 3).then(|| 1 << attempt)
}

impl RemoteFile {
    /// A failed fetch whose reply had this HTTP status.
    pub fn refused(&self, status: u16) -> FetchError {
        FetchError::Status { file: self.name.clone(), url: self.url.clone(), status }
    }
}
