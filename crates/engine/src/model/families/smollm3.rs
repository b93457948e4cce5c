//! SmolLM3: Llama, without rotation in every fourth layer.

use serde::Deserialize;
use serde_json::Value;

use super::{llama, qwen2};
use crate::Error;
use crate::model::config::{self, Config, LayerKind};
use crate::model::family::{Family, Options};
use crate::model::names::Names;
use crate::model::spec::{LayerSpec, MixerSpec};

/// A GGUF file has no key for it.
pub const USUAL_PERIOD: usize = 4;

/// Those of `SmolLM3Config` in transformers.
const DEFAULTS: &str = r#"{
    "vocab_size": 128256, "max_position_embeddings": 32768, "hidden_size": 2048,
    "intermediate_size": 11008, "num_hidden_layers": 36, "num_attention_heads": 16,
    "num_key_value_heads": 4, "rms_norm_eps": 1e-6, "hidden_act": "silu",
    "tie_word_embeddings": true, "eos_token_id": 128001, "rope_theta": 2000000
}"#;

pub const FAMILY: Family = Family {
    title: "SmolLM3",
    model_type: "smollm3",
    read_config,
    options: &[Options::Unrotated],
    layer,
    gguf_architecture: "smollm3",
    gguf_names: Names {
        is_paired: true,
        ..Names::GGUF
    },
    ..llama::FAMILY
};

pub fn kinds(period: usize, layers: usize) -> Vec<LayerKind> {
    LayerKind::Unrotated.every(period, LayerKind::Attention, layers)
}

fn layer(config: &Config, index: usize) -> LayerSpec {
    let mut attention = llama::attention(config);
    if config.kind(index) == LayerKind::Unrotated {
        attention.rotary_base = None;
    }
    LayerSpec {
        mixer: MixerSpec::Attention(attention),
        ..llama::layer(config, index)
    }
}

#[derive(Deserialize)]
struct Keys {
    /// In spite of its name, it has 1 for a layer that rotates.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,
}

fn read_config(json: Value) -> Result<Config, Error> {
    qwen2::refuse_windows(&json)?;
    let keys: Keys = config::parse(json.clone(), DEFAULTS)?;
    let config = llama::read_keys(json, DEFAULTS)?;
    let layers = config.sizes.layers;
    let kind = |&rotates: &u8| match rotates {
        0 => LayerKind::Unrotated,
        _ => LayerKind::Attention,
    };
    let kinds = match keys.no_rope_layers {
        Some(listed) => listed.iter().take(layers).map(kind).collect(),
        None => kinds(keys.no_rope_layer_interval.unwrap_or(USUAL_PERIOD), layers),
    };
    Ok(Config {
        kinds: Some(kinds),
        ..config
    })
}
