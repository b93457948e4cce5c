//! LFM3: LFM2 with sliding windows, a gate for each head, partial rotation in the full layers, and
//! norms after each block.

use serde::Deserialize;
use serde_json::Value;

use super::{lfm2, llama};
use crate::Error;
use crate::model::config::{self, Config, LayerKind, Windows, refuse};
use crate::model::family::Family;
use crate::model::names::Names;
use crate::model::rotary::Turning;
use crate::model::spec::{LayerSpec, MixerSpec};

const SLIDING: &str = "sliding_attention";
const FULL: &str = "full_attention";

const KINDS: [(&str, LayerKind); 3] = [
    ("conv", LayerKind::Convolution),
    (FULL, LayerKind::Attention),
    (SLIDING, LayerKind::Sliding),
];

/// Those of `Lfm3Config` in transformers. It has no keys for the last two.
const DEFAULTS: &str = r#"{
    "vocab_size": 128000, "max_position_embeddings": 128000, "hidden_size": 2048,
    "intermediate_size": 7680, "num_hidden_layers": 24, "num_attention_heads": 16,
    "num_key_value_heads": 4, "head_dim": 128, "norm_eps": 1e-5, "tie_word_embeddings": true,
    "eos_token_id": 124900, "conv_bias": false, "conv_L_cache": 7, "sliding_window": 256,
    "use_sandwich_norm": true, "use_attention_gate": true,
    "rope_parameters": {
        "sliding_attention": {"rope_theta": 10000},
        "full_attention": {"rope_type": "proportional", "rope_theta": 1000000, "partial_rotary_factor": 0.5}
    },
    "rms_norm_eps": 0, "hidden_act": "silu"
}"#;

pub const FAMILY: Family = Family {
    title: "LFM3",
    model_type: "lfm3",
    read_config,
    layer,
    checkpoint_names: Names {
        head_norms: ["self_attn.q_norm", "self_attn.k_norm"],
        attention_gate: "self_attn.gate_proj",
        attention_out: "self_attn.o_proj",
        output_norms: ["post_operator_norm", "post_ffn_norm"],
        ..lfm2::FAMILY.checkpoint_names
    },
    gguf_architecture: "",
    ..lfm2::FAMILY
};

fn layer(config: &Config, index: usize) -> LayerSpec {
    let mut layer = lfm2::layer(config, index);
    layer.output_norm = config.has_output_norms.then_some(layer.feed_norm);
    if let (LayerKind::Sliding, MixerSpec::Attention(attention), Some(windows)) =
        (config.kind(index), &mut layer.mixer, config.windows)
    {
        attention.window = Some(windows.tokens);
        attention.rotary_base = Some(windows.rotary_base);
        attention.turning = Turning::All;
    }
    layer
}

#[derive(Deserialize)]
struct Keys {
    norm_eps: f32,
    head_dim: usize,
    conv_bias: bool,
    #[serde(rename = "conv_L_cache")]
    taps: usize,
    layer_types: Option<Vec<String>>,
    sliding_window: Option<usize>,
    use_sandwich_norm: bool,
    use_attention_gate: bool,
    rope_parameters: Ropes,
}

#[derive(Deserialize)]
struct Ropes {
    sliding_attention: SlidingRope,
    full_attention: serde_json::Map<String, Value>,
}

#[derive(Deserialize)]
struct SlidingRope {
    rope_theta: f32,
    rope_type: Option<String>,
    partial_rotary_factor: Option<f32>,
}

impl SlidingRope {
    fn is_plain(&self) -> bool {
        self.rope_type.as_ref().is_none_or(|kind| kind == "default")
            && self.partial_rotary_factor.is_none_or(|share| share == 1.0)
    }
}

fn usual_kind(index: usize) -> LayerKind {
    match index % 4 {
        2 => LayerKind::Attention,
        0 if index > 0 => LayerKind::Sliding,
        _ => LayerKind::Convolution,
    }
}

fn read_config(mut json: Value) -> Result<Config, Error> {
    let keys: Keys = config::parse(json.clone(), DEFAULTS)?;
    let sliding = keys.rope_parameters.sliding_attention;
    let mut full = Value::Object(keys.rope_parameters.full_attention);
    let mut turning = Turning::All;
    if full["rope_type"] == "proportional" && full["factor"].as_f64().is_none_or(|by| by == 1.0) {
        turning = Turning::Fastest(llama::take_turning_pairs(&mut full, 1.0, keys.head_dim));
        full["rope_type"] = "default".into();
    }
    refuse(&[
        ("conv_bias", keys.conv_bias),
        ("rope_parameters.sliding_attention", !sliding.is_plain()),
    ])?;
    json["rope_parameters"] = full;
    let mut config = llama::read_keys(json, DEFAULTS)?;
    if keys.use_attention_gate {
        config.sizes.attention_gates = config.sizes.heads;
    }
    let kinds = match &keys.layer_types {
        Some(names) => LayerKind::read(names, &KINDS)?,
        None => LayerKind::each(config.sizes.layers, usual_kind),
    };
    let context = config.sizes.context;
    Ok(Config {
        norm_epsilon: keys.norm_eps,
        kinds: Some(kinds),
        taps: Some(keys.taps),
        turning,
        has_output_norms: keys.use_sandwich_norm,
        windows: Some(Windows {
            tokens: keys.sliding_window.unwrap_or(context).min(context),
            period: 1,
            rotary_base: sliding.rope_theta,
        }),
        ..config
    })
}
