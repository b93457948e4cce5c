//! GPT-2: learned positions, LayerNorm, GELU, and a bias everywhere.

use photofinish_protocol::ModelFile;
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::model::config::{self, Config, EndTokens, refuse};
use crate::model::family::Family;
use crate::model::names::{Names, Qkv};
use crate::model::sizes::Sizes;
use crate::model::spec::{
    Activation, AttentionSpec, FeedForwardSpec, LayerSpec, MixerSpec, MlpSpec, NormKind, NormSpec,
    Positions,
};
use crate::model::tensor::Presence;

pub const FAMILY: Family = Family {
    title: "GPT-2",
    model_type: "gpt2",
    read_config,
    embedding_scale: |_| 1.0,
    positions: Positions::Learned,
    usual_windows: None,
    options: &[],
    final_norm: NormKind::Layer,
    layer,
    checkpoint_names: Names {
        prefix: "transformer.",
        layer_count: "n_layer",
        table: "wte",
        positions: "wpe",
        final_norm: "ln_f",
        head: "lm_head",
        layer: "h",
        mixer_norm: "ln_1",
        qkv: Qkv::Fused("attn.c_attn"),
        attention_out: "attn.c_proj",
        feed_norm: "ln_2",
        up: "mlp.c_fc",
        down: "mlp.c_proj",
        qkv_bias: Some(Presence::Required),
        other_biases: Some(Presence::Required),
        is_transposed: true,
        ..Names::NONE
    },
    gguf_architecture: "gpt2",
    gguf_names: Names {
        qkv: Qkv::Fused("attn_qkv"),
        qkv_bias: Some(Presence::Required),
        other_biases: Some(Presence::Required),
        ..Names::GGUF
    },
};

fn layer(config: &Config, _: usize) -> LayerSpec {
    let norm = NormSpec {
        kind: NormKind::Layer,
        epsilon: config.norm_epsilon,
    };
    let attention = AttentionSpec {
        turning: config.turning,
        is_gated: false,
        head_norm_epsilon: None,
        window: None,
        score_divisor: (config.sizes.head_width as f32).sqrt(),
        rotary_base: None,
    };
    LayerSpec {
        mixer_norm: norm,
        mixer: MixerSpec::Attention(attention),
        feed_norm: norm,
        feed_forward: FeedForwardSpec::Dense(MlpSpec {
            activation: Activation::Gelu,
            is_gated: false,
        }),
        result_scale: 1.0,
        output_norm: None,
    }
}

#[derive(Deserialize)]
struct Keys {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_inner: Option<usize>,
    n_layer: usize,
    n_head: usize,
    layer_norm_epsilon: f32,
    activation_function: String,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    add_cross_attention: bool,
    tie_word_embeddings: bool,
    eos_token_id: EndTokens,
}

fn read_config(json: Value) -> Result<Config, Error> {
    // Those of `GPT2Config` in transformers, which old checkpoints rely on.
    let defaults = r#"{
        "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
        "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new", "scale_attn_weights": true,
        "scale_attn_by_inverse_layer_idx": false, "add_cross_attention": false, "tie_word_embeddings": true,
        "eos_token_id": 50256
    }"#;
    let keys: Keys = config::parse(json, defaults)?;
    let activation = keys.activation_function.as_str();
    if !matches!(activation, "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast") {
        return Err(Error::Unsupported(format!("the “{activation}” activation")));
    }
    refuse(&[
        ("scale_attn_weights = false", !keys.scale_attn_weights),
        (
            "scale_attn_by_inverse_layer_idx",
            keys.scale_attn_by_inverse_layer_idx,
        ),
        ("add_cross_attention", keys.add_cross_attention),
    ])?;
    if !keys.n_embd.is_multiple_of(keys.n_head.max(1)) {
        return Err(Error::bad_file(
            ModelFile::Config,
            "its n_embd is no whole number of head widths",
        ));
    }
    Ok(Config {
        sizes: Sizes {
            vocabulary: keys.vocab_size,
            context: keys.n_positions,
            width: keys.n_embd,
            hidden: keys.n_inner.unwrap_or(keys.n_embd.saturating_mul(4)),
            layers: keys.n_layer,
            heads: keys.n_head,
            kv_heads: keys.n_head,
            head_width: keys.n_embd / keys.n_head.max(1),
            ..Sizes::default()
        },
        norm_epsilon: keys.layer_norm_epsilon,
        tied: keys.tie_word_embeddings,
        end_tokens: keys.eos_token_id.into_vec(),
        ..Config::default()
    })
}
