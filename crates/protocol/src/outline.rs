//! What is known of a lane's weights, and whether two lanes have the same.

use serde::{Deserialize, Serialize};

use crate::{BackendKind, Precision, Quantized};

/// What is known of a lane before its weights are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    /// A file that is already quantized may not run in the precision that was asked for.
    pub precision: Precision,
    /// An estimate of the most memory that loading takes.
    pub peak_bytes: u64,
    /// Equal for models whose token ids mean the same.
    pub vocabulary: String,
    pub context: usize,
    /// Of a file whose weights are already rounded. Its f32 lane only widens them.
    pub quantized: Option<Quantized>,
    /// Whether the lane's weights are the file's own values.
    #[serde(default)]
    pub keeps_weights: bool,
    /// The file's own mix of formats, such as `Q4_K_M`, if the lane runs that and no precision is
    /// named after it.
    #[serde(default)]
    pub stored_mix: Option<String>,
    /// The 16-bit precision that the model's weights are published in, if any.
    #[serde(default)]
    pub published_half: Option<Precision>,
    #[serde(default)]
    pub task: Option<TaskOutline>,
}

/// What a task model answers with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskOutline {
    pub is_json: bool,
    /// Enough for an answer that a decoder writes. An encoder picks its answer whole, and has none.
    pub max_tokens: Option<usize>,
}

impl Outline {
    /// That of a lane with no weights on this device.
    pub fn empty(precision: Precision) -> Self {
        Self {
            precision,
            peak_bytes: 0,
            vocabulary: String::new(),
            context: 0,
            quantized: None,
            keeps_weights: false,
            stored_mix: None,
            published_half: None,
            task: None,
        }
    }

    /// Whether it is an encoder with a task, whose speed is in messages and not in tokens.
    pub fn picks_answers(&self) -> bool {
        self.task.is_some_and(|task| task.max_tokens.is_none())
    }

    /// How its weights are rounded, by its file or by its own precision.
    pub fn as_reference(&self) -> Option<Quantized> {
        let own = (self.precision.is_quantized()
            || self.precision != Precision::F32 && !self.keeps_weights)
            .then(|| Quantized {
                format: self.precision.name().into(),
                source_model: None,
            });
        self.quantized.clone().or(own)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loaded {
    /// The bytes that the backend allocated for the weights.
    pub weight_bytes: u64,
    /// Of a mixture of experts, those that a token reads as it was trained.
    pub active_bytes: Option<u64>,
    /// What its screen takes beside the weights, if it has one.
    pub screen_bytes: Option<u64>,
}

/// One of two lanes that are held against each other.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub outline: &'a Outline,
    pub backend: BackendKind,
    /// Those of a token, if it has been given fewer than it was trained with.
    pub experts: Option<usize>,
    /// The precision of its keys and values, if it has been given one.
    pub kv: Option<crate::KvPrecision>,
}

/// Whether a lane computes with the very values that its reference does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sameness {
    Different,
    /// Both have a model's published weights, so they cannot differ.
    SameOriginal,
    /// Both have one quantized file's values. A quality figure would pass for the cost of
    /// quantizing, and be next to nothing.
    SameQuantized,
}

impl Sameness {
    /// For two lanes that were opened from one model's files, or from copies of them.
    pub fn within_one_model(lane: Side, reference: Side) -> Self {
        let keep_weights = lane.outline.keeps_weights && reference.outline.keeps_weights;
        let run_alike = lane.backend == reference.backend
            && lane.experts == reference.experts
            && lane.kv == reference.kv;
        match (&lane.outline.quantized, &reference.outline.quantized) {
            _ if !keep_weights || !run_alike => Self::Different,
            (None, None) => Self::SameOriginal,
            (Some(ours), Some(theirs)) if ours.format == theirs.format => Self::SameQuantized,
            _ => Self::Different,
        }
    }
}
