//! RoBERTa: a masked language model with learned positions, LayerNorm, exact GELU, and a bias
//! everywhere.

use photofinish_protocol::ModelFile;
use serde::Deserialize;
use serde_json::Value;

use super::gpt2;
use crate::Error;
use crate::model::config::{self, Config, refuse};
use crate::model::family::Family;
use crate::model::names::{MaskedNames, Names, Qkv};
use crate::model::sizes::Sizes;
use crate::model::spec::{Activation, Encoder, FeedForwardSpec, LayerSpec, MlpSpec};
use crate::model::tensor::Presence;

/// A pass has all of a text at once, so its memory grows with this.
const MOST_POSITIONS: usize = 4098;

pub const FAMILY: Family = Family {
    title: "RoBERTa",
    model_type: "roberta",
    read_config,
    layer,
    checkpoint_names: Names {
        prefix: "roberta.",
        table: "embeddings.word_embeddings",
        positions: "embeddings.position_embeddings",
        final_norm: "lm_head.layer_norm",
        head: "lm_head.decoder",
        masked: MaskedNames {
            token_types: "embeddings.token_type_embeddings",
            embedding_norm: "embeddings.LayerNorm",
            transform: "lm_head.dense",
            logit_bias: "lm_head.bias",
        },
        layer: "encoder.layer",
        qkv: Qkv::Apart([
            "attention.self.query",
            "attention.self.key",
            "attention.self.value",
        ]),
        attention_out: "attention.output.dense",
        mixer_norm: "attention.output.LayerNorm",
        up: "intermediate.dense",
        down: "output.dense",
        feed_norm: "output.LayerNorm",
        qkv_bias: Some(Presence::Required),
        other_biases: Some(Presence::Required),
        ..Names::NONE
    },
    // llama.cpp runs no masked head.
    gguf_architecture: "",
    ..gpt2::FAMILY
};

fn layer(config: &Config, index: usize) -> LayerSpec {
    let mlp = MlpSpec {
        activation: Activation::ExactGelu,
        is_gated: false,
    };
    LayerSpec {
        feed_forward: FeedForwardSpec::Dense(mlp),
        ..(gpt2::FAMILY.layer)(config, index)
    }
}

#[derive(Deserialize)]
struct Keys {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    type_vocab_size: usize,
    pad_token_id: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    position_embedding_type: String,
    is_decoder: bool,
    tie_word_embeddings: bool,
}

fn read_config(json: Value) -> Result<Config, Error> {
    // Those of `RobertaConfig` in transformers.
    let defaults = r#"{
        "vocab_size": 50265, "max_position_embeddings": 512, "hidden_size": 768, "intermediate_size": 3072,
        "num_hidden_layers": 12, "num_attention_heads": 12, "type_vocab_size": 2, "pad_token_id": 1,
        "layer_norm_eps": 1e-12, "hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": false,
        "tie_word_embeddings": true
    }"#;
    let keys: Keys = config::parse(json, defaults)?;
    if keys.hidden_act != "gelu" {
        return Err(Error::Unsupported(format!(
            "the “{}” activation",
            keys.hidden_act
        )));
    }
    refuse(&[
        (
            "position_embedding_type",
            keys.position_embedding_type != "absolute",
        ),
        ("is_decoder", keys.is_decoder),
        ("tie_word_embeddings = false", !keys.tie_word_embeddings),
        (
            "max_position_embeddings over 4,098",
            keys.max_position_embeddings > MOST_POSITIONS,
        ),
        (
            "type_vocab_size outside 1 to 16",
            !(1..=16).contains(&keys.type_vocab_size),
        ),
    ])?;
    let heads = keys.num_attention_heads;
    let first_position = keys.pad_token_id.saturating_add(1);
    if !keys.hidden_size.is_multiple_of(heads.max(1)) {
        return Err(Error::bad_file(
            ModelFile::Config,
            "its hidden_size is no whole number of head widths",
        ));
    }
    Ok(Config {
        sizes: Sizes {
            vocabulary: keys.vocab_size,
            context: keys.max_position_embeddings.saturating_sub(first_position),
            width: keys.hidden_size,
            hidden: keys.intermediate_size,
            layers: keys.num_hidden_layers,
            heads,
            kv_heads: heads,
            head_width: keys.hidden_size / heads.max(1),
            ..Sizes::default()
        },
        norm_epsilon: keys.layer_norm_eps,
        tied: true,
        encoder: Some(Encoder {
            first_position,
            token_types: keys.type_vocab_size,
        }),
        ..Config::default()
    })
}
