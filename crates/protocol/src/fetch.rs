//! How a fetch can fail, and when it is tried again.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    #[error(
        "Could not reach {url} ({cause}). Check the connection and the hub's address, then try \
         again."
    )]
    Unreachable { url: String, cause: String },
    #[error("The download of {file} failed: {} ({url})", explain(*status))]
    Status {
        file: String,
        url: String,
        status: u16,
        retry_after: Option<u32>,
    },
    #[error(
        "The download of {file} broke off after {received} bytes ({cause}). Check the connection, \
         then try again to go on from there."
    )]
    Interrupted {
        file: String,
        received: u64,
        cause: String,
    },
    #[error(
        "The download of {file} is damaged: {cause}. It was not kept. Try again, or use another \
         hub."
    )]
    Damaged { file: String, cause: String },
    #[error("{file} changed on the hub while it downloaded. None of it was kept. Try again.")]
    Changed { file: String },
    #[error("{file} has been moved or changed since it was chosen. Choose it again.")]
    Gone { file: String },
}

fn explain(status: u16) -> String {
    let (cause, way_out) = match status {
        404 => (
            "the file is missing from the hub",
            "Check the model's name and the hub's address.",
        ),
        401 | 403 => (
            "the hub refused it",
            "The repository is private, gated or does not exist. If you have access to it, give \
             your token: in the page under Settings, and to the command as HF_TOKEN.",
        ),
        429 => (
            "the hub is limiting requests",
            "Wait a few minutes, then try again.",
        ),
        _ => (
            "the hub answered with an error",
            "Try again later, or use another hub.",
        ),
    };
    format!("{cause}, HTTP {status}. {way_out}")
}

/// The seconds that a reply's `Retry-After` and `RateLimit` headers ask for. The second reads like
/// `"api";r=0;t=55`, with the requests that remain and the seconds until that count starts again.
pub fn asked_wait(retry_after: Option<&str>, rate_limit: Option<&str>) -> Option<u32> {
    let seconds = |text: &str| {
        text.trim()
            .parse::<u64>()
            .ok()
            .map(|seconds| seconds.try_into().unwrap_or(u32::MAX))
    };
    let reset = |policy: &str| {
        let field = |name| {
            policy
                .split(';')
                .find_map(|field| seconds(field.trim().strip_prefix(name)?))
        };
        field("t=")
            .filter(|_| field("r=").is_none_or(|left| left == 0))
            .map(|reset| reset.saturating_add(1))
    };
    rate_limit
        .into_iter()
        .flat_map(|all| all.split(','))
        .filter_map(reset)
        .chain(retry_after.and_then(seconds))
        .max()
}

impl FetchError {
    /// Seconds to wait before asking again, after `attempt` retries without progress. These are the
    /// statuses and the waits of the hub's own client.
    pub fn retry_wait(&self, attempt: u32, has_begun: bool) -> Option<u32> {
        const RETRIES: u32 = 5;
        /// The hub counts requests in windows of five minutes.
        const LONGEST: u32 = 301;
        let (retries, asked) = match self {
            Self::Status {
                status: 408 | 429 | 500 | 502..=504,
                retry_after,
                ..
            } => (RETRIES, *retry_after),
            // A wrong address, or a missing CORS header, looks the same, and should be told soon.
            Self::Unreachable { .. } if !has_begun => (1, None),
            Self::Unreachable { .. } | Self::Interrupted { .. } => (RETRIES, None),
            _ => (0, None),
        };
        Some(asked.unwrap_or(0).max(1 << attempt.min(3)))
            .filter(|&seconds| attempt < retries && seconds <= LONGEST)
    }

    /// For a fault that is tried again.
    pub fn briefly(&self) -> String {
        match self {
            Self::Status { status, .. } => format!("the hub answered with HTTP {status}"),
            Self::Unreachable { cause, .. } | Self::Interrupted { cause, .. } => {
                format!("the connection failed ({cause})")
            }
            other => other.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_rate_limit_is_waited_out() {
        assert_eq!(
            asked_wait(
                Some("7"),
                Some(r#""api";r=3;t=200, "resolvers"; r=0; t=55"#)
            ),
            Some(56)
        );
        assert_eq!(
            [
                asked_wait(Some(" 7"), None),
                asked_wait(Some("Monday"), Some("t=soon"))
            ],
            [Some(7), None]
        );
        let retry_after = asked_wait(None, Some(r#""api";r=0;t=300"#));
        assert_eq!(
            FetchError::Status {
                file: String::new(),
                url: String::new(),
                status: 429,
                retry_after
            }
            .retry_wait(0, false),
            Some(301)
        );
    }
}
