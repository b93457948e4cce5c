//! How GPT-2 checkpoints spell their config and their tensors.

use photofinish_protocol::{ModelFile, TokenId};
use serde::Deserialize;

use crate::weights::{Layer, Linear, Norm, Weights};
use crate::{Decoder, Error, Shape};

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
    eos_token_id: Option<EndTokens>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum EndTokens {
    One(TokenId),
    Several(Vec<TokenId>),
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
            eos_token_id: Some(EndTokens::One(TokenId(50256))),
        }
    }
}

pub fn read_config(json: serde_json::Value) -> Result<Decoder, Error> {
    let config = Config::deserialize(json).map_err(|cause| Error::bad_file(ModelFile::Config, cause))?;
    let activation = config.activation_function.as_str();
    if !matches!(activation, "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast") {
        return Err(Error::Unsupported(format!("the “{activation}” activation")));
    }
    for (option, is_set) in [
        ("scale_attn_weights = false", !config.scale_attn_weights),
        ("scale_attn_by_inverse_layer_idx", config.scale_attn_by_inverse_layer_idx),
        ("add_cross_attention", config.add_cross_attention),
    ] {
        if is_set {
            return Err(Error::Unsupported(format!("the option {option}")));
        }
    }
    Ok(Decoder {
        vocabulary: config.vocab_size,
        context: config.n_positions,
        width: config.n_embd,
        hidden: config.n_inner.unwrap_or(config.n_embd.saturating_mul(4)),
        layers: config.n_layer,
        heads: config.n_head,
        norm_epsilon: config.layer_norm_epsilon,
        tied: config.tie_word_embeddings,
        end_tokens: match config.eos_token_id {
            None => Vec::new(),
            Some(EndTokens::One(id)) => vec![id],
            Some(EndTokens::Several(ids)) => ids,
        },
    })
}

/// A tensor that the decoder needs from the file.
#[derive(Clone, Debug)]
pub struct Needed {
    pub name: String,
    /// As stored in the file.
    pub dimensions: Vec<usize>,
    /// Stored as `[columns, rows]`, which is how GPT-2's Conv1D layers keep their weights.
    pub transposed: bool,
}

/// Checkpoints differ in whether their names have this prefix.
pub fn canonical_name(name: &str) -> &str {
    name.strip_prefix("transformer.").unwrap_or(name)
}

pub fn tensors(decoder: &Decoder) -> Weights<Needed, Needed> {
    let Decoder { width, hidden, .. } = *decoder;
    let plain =
        |name: String, dimensions: &[usize]| Needed { name, dimensions: dimensions.to_vec(), transposed: false };
    let norm = |name: String| Norm {
        gain: plain(format!("{name}.weight"), &[width]),
        bias: plain(format!("{name}.bias"), &[width]),
    };
    let linear = |name: String, Shape { rows, columns }| Linear {
        matrix: Needed { transposed: true, ..plain(format!("{name}.weight"), &[columns, rows]) },
        bias: plain(format!("{name}.bias"), &[rows]),
    };
    let layer = |index| Layer {
        attention_norm: norm(format!("h.{index}.ln_1")),
        qkv: linear(format!("h.{index}.attn.c_attn"), Shape { rows: 3 * width, columns: width }),
        attention_out: linear(format!("h.{index}.attn.c_proj"), Shape { rows: width, columns: width }),
        feed_norm: norm(format!("h.{index}.ln_2")),
        up: linear(format!("h.{index}.mlp.c_fc"), Shape { rows: hidden, columns: width }),
        down: linear(format!("h.{index}.mlp.c_proj"), Shape { rows: width, columns: hidden }),
    };
    let table = |name: &str| plain(name.into(), &[decoder.vocabulary, width]);
    Weights {
        table: table("wte.weight"),
        positions: plain("wpe.weight".into(), &[decoder.context, width]),
        layers: (0..decoder.layers).map(layer).collect(),
        final_norm: norm("ln_f".into()),
        untied_head: (!decoder.tied).then(|| table("lm_head.weight")),
    }
}
