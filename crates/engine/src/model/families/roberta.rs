//! RoBERTa: BERT as a masked language model, whose positions start after the padding token's.

use serde::Deserialize;
use serde_json::Value;

use super::bert;
use crate::Error;
use crate::model::config::{self, Config, refuse};
use crate::model::family::Family;
use crate::model::names::{EncoderNames, Names};

pub const FAMILY: Family = Family {
    title: "RoBERTa",
    model_type: "roberta",
    read_config,
    checkpoint_names: Names {
        prefix: "roberta.",
        final_norm: "lm_head.layer_norm",
        head: "lm_head.decoder",
        encoder: EncoderNames {
            transform: "lm_head.dense",
            logit_bias: "lm_head.bias",
            ..bert::CHECKPOINT_NAMES.encoder
        },
        ..bert::CHECKPOINT_NAMES
    },
    // llama.cpp runs no masked head.
    gguf_architecture: "",
    ..bert::FAMILY
};

#[derive(Deserialize)]
struct Keys {
    vocab_size: usize,
    type_vocab_size: usize,
    pad_token_id: usize,
    tie_word_embeddings: bool,
}

fn read_config(mut json: Value) -> Result<Config, Error> {
    // Those of `RobertaConfig` in transformers.
    let defaults = r#"{"vocab_size": 50265, "type_vocab_size": 2, "pad_token_id": 1,
        "tie_word_embeddings": true}"#;
    let keys: Keys = config::parse(json.clone(), defaults)?;
    refuse(&[
        ("tie_word_embeddings = false", !keys.tie_word_embeddings),
        ("type_vocab_size = 0", keys.type_vocab_size == 0),
    ])?;
    json["vocab_size"] = keys.vocab_size.into();
    Ok(Config {
        fills_masks: true,
        ..bert::encoder(json, keys.pad_token_id.saturating_add(1))?
    })
}
