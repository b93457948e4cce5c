//! BERT: an encoder with learned positions, LayerNorm, exact GELU, and a bias everywhere.
//!
//! A sequence classifier keeps its head. Any other head is left out, and the model then only serves
//! as the start of a task model.

use std::collections::BTreeMap;

use photofinish_protocol::ModelFile;
use serde::Deserialize;
use serde_json::Value;

use super::gpt2;
use crate::Error;
use crate::model::config::{self, Config, refuse};
use crate::model::family::{Family, Options};
use crate::model::names::{EncoderNames, Names, Qkv};
use crate::model::sizes::Sizes;
use crate::model::spec::{Activation, Encoder, FeedForwardSpec, LayerSpec, MlpSpec};
use crate::model::tensor::Presence;
use crate::task::{Heads, Pooling, Task};

pub const FAMILY: Family = Family {
    title: "BERT",
    model_type: "bert",
    read_config,
    layer,
    options: &[Options::Encoder],
    checkpoint_names: CHECKPOINT_NAMES,
    gguf_architecture: "bert",
    gguf_names: Names {
        encoder: EncoderNames {
            token_types: "token_types",
            embedding_norm: "token_embd_norm",
            pooler: "cls",
            classifier: "cls.output",
            task_head: Presence::InMetadata,
            ..Names::NONE.encoder
        },
        mixer_norm: "attn_output_norm",
        feed_norm: "layer_output_norm",
        qkv_bias: Some(Presence::Required),
        other_biases: Some(Presence::Required),
        ..Names::GGUF
    },
    ..gpt2::FAMILY
};

pub(super) const CHECKPOINT_NAMES: Names = Names {
    prefix: "bert.",
    table: "embeddings.word_embeddings",
    positions: "embeddings.position_embeddings",
    encoder: EncoderNames {
        token_types: "embeddings.token_type_embeddings",
        embedding_norm: "embeddings.LayerNorm",
        pooler: "pooler.dense",
        classifier: "classifier",
        ..Names::NONE.encoder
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

/// Those of `BertConfig` in transformers.
pub(super) const DEFAULTS: &str = r#"{
    "vocab_size": 30522, "max_position_embeddings": 512, "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12, "num_attention_heads": 12,
    "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    "hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": false
}"#;

#[derive(Deserialize)]
struct Keys {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    position_embedding_type: String,
    is_decoder: bool,
}

fn read_config(json: Value) -> Result<Config, Error> {
    Ok(Config {
        task: classifier(&json, Pooling::FirstWithTanh)?,
        ..encoder(json, 0)?
    })
}

/// A text starts at the row `first_position`.
pub(super) fn encoder(json: Value, first_position: usize) -> Result<Config, Error> {
    let keys: Keys = config::parse(json, DEFAULTS)?;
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
    ])?;
    let heads = keys.num_attention_heads;
    if !keys.hidden_size.is_multiple_of(heads.max(1)) {
        let cause = "its hidden_size is no whole number of head widths";
        return Err(Error::bad_file(ModelFile::Config, cause));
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

#[derive(Deserialize)]
struct ClassifierKeys {
    architectures: Option<Vec<String>>,
    id2label: BTreeMap<usize, String>,
    problem_type: Option<String>,
}

/// The task of a sequence classifier.
pub(super) fn classifier(json: &Value, pooling: Pooling) -> Result<Option<Task>, Error> {
    let defaults = r#"{"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}"#;
    let keys: ClassifierKeys = config::parse(json.clone(), defaults)?;
    let mut architectures = keys.architectures.iter().flatten();
    if !architectures.any(|name| name.ends_with("ForSequenceClassification")) {
        return Ok(None);
    }
    if let Some(kind) = keys
        .problem_type
        .filter(|kind| kind != "single_label_classification")
    {
        return Err(Error::Unsupported(format!("a head for {kind}")));
    }
    if keys.id2label.len() < 2 {
        return Err(Error::Unsupported(
            "a head that gives one score, and no labels".into(),
        ));
    }
    let labels = keys.id2label.into_values().collect();
    Ok(Some(Task::Heads(Heads::classifier(pooling, labels))))
}
