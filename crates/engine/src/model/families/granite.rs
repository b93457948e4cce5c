//! Granite: Llama with multipliers on the embeddings, the attention scores, each block's result and
//! the logits.

use serde::Deserialize;
use serde_json::Value;

use super::llama;
use crate::Error;
use crate::model::config::{self, Config, Multipliers};
use crate::model::family::{Family, Options};

pub const FAMILY: Family = Family {
    title: "Granite",
    model_type: "granite",
    read_config,
    options: &[Options::Multipliers],
    gguf_architecture: "granite",
    ..llama::FAMILY
};

#[derive(Deserialize)]
struct Keys {
    embedding_multiplier: f32,
    attention_multiplier: f32,
    residual_multiplier: f32,
    logits_scaling: f32,
}

/// The other Granites have these keys too.
pub fn read_config(json: Value) -> Result<Config, Error> {
    // Those of `GraniteConfig` in transformers, which otherwise has Llama's.
    let defaults = r#"{"embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1}"#;
    let keys: Keys = config::parse(json.clone(), defaults)?;
    let multipliers = Multipliers {
        embedding: keys.embedding_multiplier,
        residual: keys.residual_multiplier,
        logit_divisor: keys.logits_scaling,
    };
    Ok(Config {
        multipliers,
        score_divisor: Some(keys.attention_multiplier.recip()),
        ..(llama::FAMILY.read_config)(json)?
    })
}
