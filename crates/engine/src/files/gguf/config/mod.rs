//! A model's config as GGUF metadata: the keys that reading and writing share.

mod reader;
mod writer;

pub use reader::{is_drafting, read};
pub use writer::write;

use crate::NormKind;
use crate::model::family::Family;

/// GGUF itself has room for only one end token of each kind.
const END_TOKENS: &str = "photofinish.end_tokens";
const ARCHITECTURE: &str = "general.architecture";
// These follow the architecture's name and a dot.
const CONTEXT: &str = "context_length";
const WIDTH: &str = "embedding_length";
const HIDDEN: &str = "feed_forward_length";
const LAYERS: &str = "block_count";
const HEADS: &str = "attention.head_count";
const KV_HEADS: &str = "attention.head_count_kv";
const HEAD_WIDTH: &str = "attention.key_length";
const ROTARY_BASE: &str = "rope.freq_base";
const SCALING: &str = "rope.scaling.type";
const SCALING_FACTOR: &str = "rope.scaling.factor";
const TRAINED_CONTEXT: &str = "rope.scaling.original_context_length";
const WINDOW: &str = "attention.sliding_window";
const WINDOW_PERIOD: &str = "attention.sliding_window_pattern";
const WINDOW_BASE: &str = "rope.freq_base_swa";
const SCORE_SCALE: &str = "attention.scale";
/// In the order of `Multipliers`.
const MULTIPLIERS: [&str; 3] = ["embedding_scale", "residual_scale", "logit_scale"];
const EXPERTS: &str = "expert_count";
const ACTIVE_EXPERTS: &str = "expert_used_count";
const IS_CAUSAL: &str = "attention.causal";
const POOLING: &str = "pooling_type";
const LABELS: &str = "classifier.output_labels";
const TAPS: &str = "shortconv.l_cache";
/// It must equal the head width.
const VALUE_WIDTH: &str = "attention.value_length";
/// The values of a head that turn.
const ROTARY_WIDTH: &str = "rope.dimension_count";
/// The pairs that turn with each axis of an image. For text it makes no difference.
const ROTARY_SECTIONS: &str = "rope.dimension_sections";
/// A recurrence's heads, key heads, head width and taps.
const RECURRENT_SIZES: [&str; 4] = [
    "ssm.time_step_rank",
    "ssm.group_count",
    "ssm.state_size",
    "ssm.conv_kernel",
];
const RECURRENT_WIDTH: &str = "ssm.inner_size";
const RECURRENT_LAYERS: &str = "attention.recurrent_layers";
const ATTENTION_PERIOD: &str = "full_attention_interval";
/// How many of the last layers only draft.
const DRAFTING_LAYERS: &str = "nextn_predict_layers";

fn epsilon_key(family: &Family) -> &'static str {
    match family.final_norm {
        NormKind::Layer => "attention.layer_norm_epsilon",
        NormKind::Rms => "attention.layer_norm_rms_epsilon",
    }
}

/// Of one of the architecture's own options.
fn full_key(family: &Family, key: &str) -> String {
    format!("{}.{key}", family.gguf_architecture)
}
