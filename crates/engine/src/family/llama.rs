//! How Llama checkpoints spell their config and their tensors.

use photofinish_protocol::{ModelFile, TokenId};
use serde::Deserialize;

use super::{EndTokens, Family, HEAD, refuse};
use crate::layout::{Layout, Needed, Stack, Vector};
use crate::{Decoder, Error, Layer, Linear, Norm};

/// The defaults are those of `LlamaConfig` in transformers.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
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
    attention_bias: bool,
    mlp_bias: bool,
    tie_word_embeddings: bool,
    eos_token_id: EndTokens,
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

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 32000,
            max_position_embeddings: 2048,
            hidden_size: 4096,
            intermediate_size: 11008,
            num_hidden_layers: 32,
            num_attention_heads: 32,
            num_key_value_heads: None,
            head_dim: None,
            rms_norm_eps: 1e-6,
            hidden_act: "silu".into(),
            attention_bias: false,
            mlp_bias: false,
            tie_word_embeddings: false,
            eos_token_id: EndTokens::One(TokenId(2)),
            rope_interleaved: false,
            rope_parameters: None,
            rope_scaling: None,
            rope_theta: None,
            partial_rotary_factor: None,
        }
    }
}

pub fn read_config(json: serde_json::Value) -> Result<Decoder, Error> {
    let config = Config::deserialize(json).map_err(|cause| Error::bad_file(ModelFile::Config, cause))?;
    if !matches!(config.hidden_act.as_str(), "silu" | "swish") {
        return Err(Error::Unsupported(format!("the “{}” activation", config.hidden_act)));
    }
    let ropes = || config.rope_parameters.iter().chain(&config.rope_scaling);
    if let Some(kind) =
        ropes().flat_map(|rope| rope.rope_type.iter().chain(&rope.r#type)).find(|kind| *kind != "default")
    {
        return Err(Error::Unsupported(format!("“{kind}” RoPE scaling")));
    }
    let mut factors = ropes().filter_map(|rope| rope.partial_rotary_factor).chain(config.partial_rotary_factor);
    refuse(&[
        ("attention_bias", config.attention_bias),
        ("mlp_bias", config.mlp_bias),
        ("rope_interleaved", config.rope_interleaved),
        ("partial_rotary_factor", factors.any(|factor| factor != 1.0)),
    ])?;
    let base = ropes().find_map(|rope| rope.rope_theta).or(config.rope_theta).unwrap_or(10_000.0);
    Ok(Decoder {
        family: Family::Llama,
        vocabulary: config.vocab_size,
        context: config.max_position_embeddings,
        width: config.hidden_size,
        hidden: config.intermediate_size,
        layers: config.num_hidden_layers,
        heads: config.num_attention_heads,
        kv_heads: config.num_key_value_heads.unwrap_or(config.num_attention_heads),
        head_width: config.head_dim.unwrap_or(config.hidden_size / config.num_attention_heads.max(1)),
        centred: false,
        norm_epsilon: config.rms_norm_eps,
        rotary_base: Some(base),
        tied: config.tie_word_embeddings,
        end_tokens: config.eos_token_id.into_vec(),
    })
}

pub fn layout(decoder: &Decoder) -> Layout {
    let Decoder { width, hidden, .. } = *decoder;
    let (queries, keys) = (decoder.query_width(), decoder.kv_width());
    let norm =
        |name: &str| Norm { gain: Needed::new(format!("{name}.weight"), &[width]).into(), bias: Vector::Zeros(width) };
    let layer = |index: usize| {
        let linear = |tensors: &[(&str, usize)], columns: usize| {
            let needed = |&(name, rows)| Needed::new(format!("layers.{index}.{name}_proj.weight"), &[rows, columns]);
            let matrix = Stack(tensors.iter().map(needed).collect());
            Linear { bias: Vector::Zeros(matrix.shape().rows), matrix }
        };
        Layer {
            attention_norm: norm(&format!("layers.{index}.input_layernorm")),
            qkv: linear(&[("self_attn.q", queries), ("self_attn.k", keys), ("self_attn.v", keys)], width),
            attention_out: linear(&[("self_attn.o", width)], queries),
            feed_norm: norm(&format!("layers.{index}.post_attention_layernorm")),
            gate: Some(linear(&[("mlp.gate", hidden)], width)),
            up: linear(&[("mlp.up", hidden)], width),
            down: linear(&[("mlp.down", width)], hidden),
        }
    };
    let table = |name| Needed::new(name, &[decoder.vocabulary, width]).into();
    Layout {
        table: table("embed_tokens.weight"),
        positions: Vector::Rotations,
        layers: (0..decoder.layers).map(layer).collect(),
        final_norm: norm("norm"),
        untied_head: (!decoder.tied).then(|| table(HEAD)),
    }
}
