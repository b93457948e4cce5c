//! What a task model answers: a label, JSON whose fields are labels or parts of the message, or a
//! text that it was taught to write.

mod asking;
mod heads;
mod options;

pub use asking::{Written, message_of};
pub use heads::{Field, FieldKind, Heads, Pooling};
pub use options::{Candidate, Pick, softmax};
use photofinish_protocol::TaskOutline;
use serde::{Deserialize, Serialize};

use crate::HeadSpec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// An encoder picks the answer.
    Heads(Heads),
    /// A decoder writes it.
    Written(Written),
}

impl Task {
    pub const MAX_LABELS: usize = 1000;
    pub const MAX_FIELDS: usize = 64;

    /// `None` where the model keeps its own.
    pub(crate) fn head(&self) -> Option<HeadSpec> {
        let Self::Heads(heads) = self else {
            return None;
        };
        Some(HeadSpec::Fields {
            rows: heads.label_rows() + heads.span_rows(),
            has_pooler: heads.pooling != Pooling::Mean,
        })
    }

    pub fn outline(&self) -> TaskOutline {
        match self {
            Self::Heads(heads) => TaskOutline {
                is_json: heads.is_json(),
                max_tokens: None,
            },
            Self::Written(written) => TaskOutline {
                is_json: written.is_json,
                max_tokens: Some(written.max_tokens),
            },
        }
    }

    /// What logits are divided by, so that probabilities match how often they are right.
    pub fn temperature_mut(&mut self) -> &mut f32 {
        match self {
            Self::Heads(heads) => &mut heads.temperature,
            Self::Written(written) => &mut written.temperature,
        }
    }

    /// What no task of a sound file has.
    pub(crate) fn fault(&self, is_encoder: bool) -> Option<&'static str> {
        let (temperature, fits) = match self {
            Self::Heads(heads) => (heads.temperature, is_encoder && heads.are_sound()),
            Self::Written(written) => (written.temperature, !is_encoder && written.max_tokens > 0),
        };
        (!fits || !(1e-3..1e3).contains(&temperature)).then_some("its task does not fit its model")
    }
}
