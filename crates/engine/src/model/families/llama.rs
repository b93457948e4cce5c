//! Llama: rotary positions, RMSNorm, a SiLU gate, and no biases. Later families start from its config and its names.

use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::model::config::{self, Config, EndTokens, Sizes, refuse};
use crate::model::family::Family;
use crate::model::layout::{Names, Presence, Qkv};
use crate::model::spec::{Activation, LayerSpec, NormKind, NormSpec, Positions};

pub const FAMILY: Family = Family {
    title: "Llama",
    model_type: "llama",
    read_config,
    positions: Positions::Rotary,
    final_norm: NormKind::Rms,
    layer,
    checkpoint_names: Names {
        table: "embed_tokens",
        positions: "",
        final_norm: "norm",
        head: "lm_head",
        layer: "layers",
        attention_norm: "input_layernorm",
        qkv: Qkv::Apart(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
        attention_out: "self_attn.o_proj",
        feed_norm: "post_attention_layernorm",
        gate: "mlp.gate_proj",
        up: "mlp.up_proj",
        down: "mlp.down_proj",
        qkv_bias: None,
        other_biases: None,
        is_transposed: false,
        is_paired: false,
    },
    gguf_architecture: "llama",
    gguf_names: Names {
        qkv_bias: Some(Presence::Optional),
        other_biases: Some(Presence::Optional),
        is_paired: true,
        ..Names::GGUF
    },
};

fn layer(config: &Config, _: usize) -> LayerSpec {
    let norm = NormSpec { kind: NormKind::Rms, epsilon: config.norm_epsilon };
    LayerSpec {
        attention_norm: norm,
        score_divisor: (config.sizes.head_width as f32).sqrt(),
        rotary_base: config.rotary_base,
        feed_norm: norm,
        activation: Activation::Silu,
        is_gated: true,
    }
}

fn read_config(json: Value) -> Result<Config, Error> {
    // Those of `LlamaConfig` in transformers.
    let defaults = r#"{
        "vocab_size": 32000, "max_position_embeddings": 2048, "hidden_size": 4096, "intermediate_size": 11008,
        "num_hidden_layers": 32, "num_attention_heads": 32, "rms_norm_eps": 1e-6, "hidden_act": "silu",
        "tie_word_embeddings": false, "eos_token_id": 2
    }"#;
    read_keys(json, defaults)
}

#[derive(Deserialize)]
struct Keys {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    hidden_act: String,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    tie_word_embeddings: bool,
    eos_token_id: EndTokens,
    #[serde(default)]
    rope_interleaved: bool,
    /// transformers 5 has the rotary settings here. Version 4 has them at the top and in `rope_scaling`.
    rope_parameters: Option<Rope>,
    rope_scaling: Option<Rope>,
    rope_theta: Option<f32>,
    partial_rotary_factor: Option<f32>,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
    rope_type: Option<String>,
    r#type: Option<String>,
    partial_rotary_factor: Option<f32>,
}

/// Reads a config that has Llama's keys, with a family's own defaults.
pub fn read_keys(json: Value, defaults: &str) -> Result<Config, Error> {
    let keys: Keys = config::parse(json, defaults)?;
    if !matches!(keys.hidden_act.as_str(), "silu" | "swish") {
        return Err(Error::Unsupported(format!("the “{}” activation", keys.hidden_act)));
    }
    let ropes = || keys.rope_parameters.iter().chain(&keys.rope_scaling);
    if let Some(kind) =
        ropes().flat_map(|rope| rope.rope_type.iter().chain(&rope.r#type)).find(|kind| *kind != "default")
    {
        return Err(Error::Unsupported(format!("“{kind}” RoPE scaling")));
    }
    let mut factors = ropes().filter_map(|rope| rope.partial_rotary_factor).chain(keys.partial_rotary_factor);
    refuse(&[
        ("attention_bias", keys.attention_bias),
        ("mlp_bias", keys.mlp_bias),
        ("rope_interleaved", keys.rope_interleaved),
        ("partial_rotary_factor", factors.any(|factor| factor != 1.0)),
    ])?;
    let base = ropes().find_map(|rope| rope.rope_theta).or(keys.rope_theta).unwrap_or(10_000.0);
    Ok(Config {
        sizes: Sizes {
            vocabulary: keys.vocab_size,
            context: keys.max_position_embeddings,
            width: keys.hidden_size,
            hidden: keys.intermediate_size,
            layers: keys.num_hidden_layers,
            heads: keys.num_attention_heads,
            kv_heads: keys.num_key_value_heads.unwrap_or(keys.num_attention_heads),
            head_width: keys.head_dim.unwrap_or(keys.hidden_size / keys.num_attention_heads.max(1)),
        },
        norm_epsilon: keys.rms_norm_eps,
        rotary_base: Some(base),
        tied: keys.tie_word_embeddings,
        end_tokens: keys.eos_token_id.into_vec(),
    })
}
