//! DistilBERT: BERT under other names, without token types. Its GGUF files are BERT's.

use serde_json::Value;

use super::bert;
use crate::Error;
use crate::model::config::Config;
use crate::model::family::Family;
use crate::model::names::{EncoderNames, Names, Qkv};
use crate::task::Pooling;

pub const FAMILY: Family = Family {
    title: "DistilBERT",
    model_type: "distilbert",
    read_config,
    checkpoint_names: Names {
        prefix: "distilbert.",
        encoder: EncoderNames {
            pooler: "pre_classifier",
            ..bert::CHECKPOINT_NAMES.encoder
        },
        layer: "layer",
        qkv: Qkv::Apart(["attention.q_lin", "attention.k_lin", "attention.v_lin"]),
        attention_out: "attention.out_lin",
        mixer_norm: "sa_layer_norm",
        up: "ffn.lin1",
        down: "ffn.lin2",
        feed_norm: "output_layer_norm",
        ..bert::CHECKPOINT_NAMES
    },
    gguf_architecture: "",
    ..bert::FAMILY
};

/// Its own keys, and BERT's for the same.
const KEYS: [(&str, &str); 5] = [
    ("dim", "hidden_size"),
    ("hidden_dim", "intermediate_size"),
    ("n_layers", "num_hidden_layers"),
    ("n_heads", "num_attention_heads"),
    ("activation", "hidden_act"),
];

fn read_config(mut json: Value) -> Result<Config, Error> {
    json["num_hidden_layers"] = 6.into();
    json["type_vocab_size"] = 0.into();
    for (own, berts) in KEYS {
        if let Some(value) = json.get(own).cloned() {
            json[berts] = value;
        }
    }
    Ok(Config {
        task: bert::classifier(&json, Pooling::FirstWithRelu)?,
        ..bert::encoder(json, 0)?
    })
}
