//! What a worker tells while it works on a request.

use serde::{Deserialize, Serialize};

use crate::lens::Blame;
use crate::{Note, TokenId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum News {
    Progress(Progress),
    /// Something that the user should know, though the work goes on.
    Notice(String),
    /// A download could not be stored, for this reason.
    NotStored(String),
    Tokens(Vec<StreamedToken>),
    Noted(Note),
    Blamed(Blame),
}

/// Where a file's bytes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Network,
    Cache,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    Reading {
        file: String,
        origin: Origin,
        bytes: u64,
        total: Option<u64>,
    },
    /// The hub has failed, and is asked again after this long.
    Retrying { seconds: u32 },
    /// The weights are in. The lane calibrates and warms up.
    Preparing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamedToken {
    pub id: TokenId,
    /// The whole characters that this token completes, which can be none.
    pub text: String,
    /// What it adds to the answer and to the reasoning, where that is not just its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spoken: Option<Spoken>,
    /// Since the request began.
    pub at_ms: f64,
}

/// A part of what a chat model writes, without its calls and the marks around them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spoken {
    pub text: String,
    pub reasoning: String,
}
