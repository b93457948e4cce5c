//! How GPT-2 checkpoints spell their config and their tensors.

use photofinish_protocol::{ModelFile, TokenId};
use serde::Deserialize;

use super::{EndTokens, Family, HEAD, refuse};
use crate::layout::{Layout, Needed, Order, Vector};
use crate::{Decoder, Error, Layer, Linear, Norm};

/// The defaults are those of `GPT2Config` in transformers, which old checkpoints rely on.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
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

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_inner: None,
            n_layer: 12,
            n_head: 12,
            layer_norm_epsilon: 1e-5,
            activation_function: "gelu_new".into(),
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            add_cross_attention: false,
            tie_word_embeddings: true,
            eos_token_id: EndTokens::One(TokenId(50256)),
        }
    }
}

pub fn read_config(json: serde_json::Value) -> Result<Decoder, Error> {
    let config = Config::deserialize(json).map_err(|cause| Error::bad_file(ModelFile::Config, cause))?;
    let activation = config.activation_function.as_str();
    if !matches!(activation, "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast") {
        return Err(Error::Unsupported(format!("the “{activation}” activation")));
    }
    refuse(&[
        ("scale_attn_weights = false", !config.scale_attn_weights),
        ("scale_attn_by_inverse_layer_idx", config.scale_attn_by_inverse_layer_idx),
        ("add_cross_attention", config.add_cross_attention),
    ])?;
    if !config.n_embd.is_multiple_of(config.n_head.max(1)) {
        return Err(Error::bad_file(ModelFile::Config, "its n_embd is no whole number of head widths"));
    }
    Ok(Decoder {
        family: Family::Gpt2,
        vocabulary: config.vocab_size,
        context: config.n_positions,
        width: config.n_embd,
        hidden: config.n_inner.unwrap_or(config.n_embd.saturating_mul(4)),
        layers: config.n_layer,
        heads: config.n_head,
        kv_heads: config.n_head,
        head_width: config.n_embd / config.n_head.max(1),
        centred: true,
        norm_epsilon: config.layer_norm_epsilon,
        rotary_base: None,
        tied: config.tie_word_embeddings,
        end_tokens: config.eos_token_id.into_vec(),
    })
}

pub fn layout(decoder: &Decoder) -> Layout {
    let Decoder { width, hidden, .. } = *decoder;
    let vector = |name: String, len| Vector::from(Needed::new(name, &[len]));
    let norm = |name: String| Norm {
        gain: vector(format!("{name}.weight"), width),
        bias: vector(format!("{name}.bias"), width),
    };
    let linear = |name: String, rows, columns| Linear {
        matrix: Needed { order: Order::Transposed, ..Needed::new(format!("{name}.weight"), &[columns, rows]) }.into(),
        bias: vector(format!("{name}.bias"), rows),
    };
    let layer = |index| Layer {
        attention_norm: norm(format!("h.{index}.ln_1")),
        qkv: linear(format!("h.{index}.attn.c_attn"), 3 * width, width),
        attention_out: linear(format!("h.{index}.attn.c_proj"), width, width),
        feed_norm: norm(format!("h.{index}.ln_2")),
        gate: None,
        up: linear(format!("h.{index}.mlp.c_fc"), hidden, width),
        down: linear(format!("h.{index}.mlp.c_proj"), width, hidden),
    };
    let table = |name| Needed::new(name, &[decoder.vocabulary, width]).into();
    Layout {
        table: table("wte.weight"),
        positions: Needed::new("wpe.weight", &[decoder.context, width]).into(),
        layers: (0..decoder.layers).map(layer).collect(),
        final_norm: norm("ln_f".into()),
        untied_head: (!decoder.tied).then(|| table(HEAD)),
    }
}
