//! Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values.

use serde_json::Value;

use super::llama;
use crate::Error;
use crate::model::config::{Config, refuse};
use crate::model::family::Family;
use crate::model::names::Names;
use crate::model::tensor::Presence;

pub const FAMILY: Family = Family {
    title: "Qwen2",
    model_type: "qwen2",
    read_config,
    checkpoint_names: Names {
        qkv_bias: Some(Presence::Required),
        ..llama::FAMILY.checkpoint_names
    },
    gguf_architecture: "qwen2",
    gguf_names: Names {
        qkv_bias: Some(Presence::Required),
        ..Names::GGUF
    },
    ..llama::FAMILY
};

/// Published configs name a `sliding_window`, which counts only with the first of these.
pub fn refuse_windows(json: &Value) -> Result<(), Error> {
    let mut layer_types = json["layer_types"].as_array().into_iter().flatten();
    refuse(&[
        ("use_sliding_window", json["use_sliding_window"] == true),
        (
            "layer_types",
            layer_types.any(|kind| kind != "full_attention"),
        ),
    ])
}

fn read_config(json: Value) -> Result<Config, Error> {
    refuse_windows(&json)?;
    // Those of `Qwen2Config` in transformers.
    let defaults = r#"{
        "vocab_size": 151936, "max_position_embeddings": 32768, "hidden_size": 4096, "intermediate_size": 22016,
        "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32, "rms_norm_eps": 1e-6,
        "hidden_act": "silu", "tie_word_embeddings": false, "eos_token_id": null
    }"#;
    llama::read_keys(json, defaults)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_window_is_refused_only_where_it_is_used() {
        assert!(read_config(json!({"sliding_window": 32768, "use_sliding_window": false})).is_ok());
        for (option, value) in [
            ("use_sliding_window", json!(true)),
            ("layer_types", json!(["sliding_attention"])),
        ] {
            assert!(
                read_config(json!({option: value}))
                    .unwrap_err()
                    .to_string()
                    .contains(option)
            );
        }
    }
}
