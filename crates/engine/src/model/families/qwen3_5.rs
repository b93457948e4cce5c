//! Qwen3.5: a recurrence in three of four layers, and gated attention that rotates a part of each
//! head in the rest.
//!
//! It is published with an image encoder and a layer that drafts. No tensor of those is read. For
//! text, its three axes of rotation all have the token's position, so they are one.

use serde::Deserialize;
use serde_json::Value;

use super::llama;
use crate::Error;
use crate::model::config::{self, Config, LayerKind, refuse};
use crate::model::family::{Family, Options};
use crate::model::names::{Names, RecurrentNames};
use crate::model::rotary::Turning;
use crate::model::sizes::RecurrentSizes;
use crate::model::spec::{LayerSpec, MixerSpec};

/// Of its attention among the layers.
pub const USUAL_PERIOD: usize = 4;

const KINDS: [(&str, LayerKind); 2] = [
    ("linear_attention", LayerKind::Recurrence),
    ("full_attention", LayerKind::Attention),
];

/// Those of `Qwen3_5TextConfig` in transformers.
const DEFAULTS: &str = r#"{
    "vocab_size": 248320, "max_position_embeddings": 32768, "hidden_size": 4096,
    "intermediate_size": 12288, "num_hidden_layers": 32, "num_attention_heads": 16,
    "num_key_value_heads": 4, "head_dim": 256, "rms_norm_eps": 1e-6, "hidden_act": "silu",
    "tie_word_embeddings": false, "eos_token_id": null, "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
    "linear_num_value_heads": 32, "partial_rotary_factor": 0.25, "attn_output_gate": true
}"#;

pub const FAMILY: Family = Family {
    title: "Qwen3.5",
    model_type: "qwen3_5",
    read_config,
    options: &[Options::Recurrence],
    layer,
    checkpoint_names: Names {
        recurrence: RecurrentNames {
            inputs: [
                "linear_attn.in_proj_qkv",
                "linear_attn.in_proj_z",
                "linear_attn.in_proj_b",
                "linear_attn.in_proj_a",
            ],
            taps: "linear_attn.conv1d",
            rates: "linear_attn.A_log",
            step_bias: "linear_attn.dt_bias",
            norm: "linear_attn.norm",
            out: "linear_attn.out_proj",
            is_as_trained: true,
        },
        has_deep_taps: true,
        gain_offset: 1.0,
        ..llama::FAMILY.checkpoint_names
    },
    gguf_architecture: "qwen35",
    gguf_names: Names {
        feed_norm: "post_attention_norm",
        attention_gate: "",
        ..Names::GGUF
    },
    ..llama::FAMILY
};

pub fn kinds(period: usize, layers: usize) -> Vec<LayerKind> {
    LayerKind::Attention.every(period, LayerKind::Recurrence, layers)
}

fn layer(config: &Config, index: usize) -> LayerSpec {
    let epsilon = config.norm_epsilon;
    let mixer = match config.kind(index) {
        LayerKind::Recurrence => MixerSpec::Recurrence { epsilon },
        _ => MixerSpec::Attention(llama::normed_attention(config)),
    };
    LayerSpec {
        mixer,
        ..llama::layer(config, index)
    }
}

#[derive(Deserialize)]
struct Keys {
    head_dim: usize,
    partial_rotary_factor: f64,
    attn_output_gate: bool,
    layer_types: Option<Vec<String>>,
    full_attention_interval: Option<usize>,
    linear_conv_kernel_dim: usize,
    linear_key_head_dim: usize,
    linear_value_head_dim: usize,
    linear_num_key_heads: usize,
    linear_num_value_heads: usize,
}

/// The language model's part of a config.
fn text_config(mut json: Value) -> Value {
    const TIED: &str = "tie_word_embeddings";
    if !json["text_config"].is_object() {
        return json;
    }
    let mut text = json["text_config"].take();
    if json[TIED].is_boolean() {
        text[TIED] = json[TIED].take();
    }
    text
}

fn read_config(json: Value) -> Result<Config, Error> {
    let mut json = text_config(json);
    let keys: Keys = config::parse(json.clone(), DEFAULTS)?;
    let are_alike = keys.linear_key_head_dim == keys.linear_value_head_dim;
    refuse(&[
        ("attn_output_gate", !keys.attn_output_gate),
        ("linear_value_head_dim", !are_alike),
    ])?;
    let rope = &mut json["rope_parameters"];
    let pairs = llama::take_turning_pairs(rope, keys.partial_rotary_factor, keys.head_dim);
    json["partial_rotary_factor"] = Value::Null;
    let mut config = llama::read_keys(json, DEFAULTS)?;
    config.sizes.attention_gates = config.sizes.heads.saturating_mul(keys.head_dim);
    config.sizes.recurrent = RecurrentSizes {
        heads: keys.linear_num_value_heads,
        key_heads: keys.linear_num_key_heads,
        head_width: keys.linear_key_head_dim,
        taps: keys.linear_conv_kernel_dim,
    };
    let period = keys.full_attention_interval.unwrap_or(USUAL_PERIOD);
    let kinds = match &keys.layer_types {
        Some(names) => LayerKind::read(names, &KINDS)?,
        None => kinds(period, config.sizes.layers),
    };
    Ok(Config {
        kinds: Some(kinds),
        turning: Turning::Narrow(pairs),
        ..config
    })
}
