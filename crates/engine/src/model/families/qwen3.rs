//! Qwen3: Llama with an RMSNorm on each head's query and key.

use serde_json::Value;

use super::{llama, qwen2};
use crate::Error;
use crate::model::config::Config;
use crate::model::family::Family;
use crate::model::names::Names;
use crate::model::spec::{LayerSpec, MixerSpec};

pub const FAMILY: Family = Family {
    title: "Qwen3",
    model_type: "qwen3",
    read_config,
    layer: |config, index| LayerSpec {
        mixer: MixerSpec::Attention(llama::normed_attention(config)),
        ..llama::layer(config, index)
    },
    gguf_architecture: "qwen3",
    gguf_names: Names::GGUF,
    ..llama::FAMILY
};

fn read_config(json: Value) -> Result<Config, Error> {
    qwen2::refuse_windows(&json)?;
    // Those of `Qwen3Config` in transformers.
    let defaults = r#"{
        "vocab_size": 151936, "max_position_embeddings": 32768, "hidden_size": 4096, "intermediate_size": 22016,
        "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128,
        "rms_norm_eps": 1e-6, "hidden_act": "silu", "tie_word_embeddings": false, "eos_token_id": null
    }"#;
    llama::read_keys(json, defaults)
}
