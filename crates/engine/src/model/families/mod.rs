//! The families of models, each in a file of its own.

pub mod bert;
pub mod distilbert;
pub mod gemma3;
pub mod gpt2;
pub mod granite;
pub mod granite_4;
pub mod granite_moe;
pub mod lfm2;
pub mod lfm3;
pub mod llama;
pub mod qwen2;
pub mod qwen3;
pub mod qwen3_5;
pub mod roberta;
pub mod smollm3;

use photofinish_protocol::{ModelFile, Precision};
use serde_json::Value;

use super::family::Family;
use super::spec::Spec;
use crate::Error;

pub const ALL: &[&Family] = &[
    &bert::FAMILY,
    &distilbert::FAMILY,
    &gemma3::FAMILY,
    &gpt2::FAMILY,
    &granite::FAMILY,
    &granite_4::FAMILY,
    &granite_moe::FAMILY,
    &lfm2::FAMILY,
    &lfm3::FAMILY,
    &llama::FAMILY,
    &qwen2::FAMILY,
    &qwen3::FAMILY,
    &qwen3_5::FAMILY,
    &roberta::FAMILY,
    &smollm3::FAMILY,
];

/// For a message.
pub fn titles() -> String {
    let titles: Vec<_> = ALL.iter().map(|family| family.title).collect();
    titles.join(", ")
}

/// The family that a file calls `name`, in the way that `spelling` gives.
pub fn find(name: &str, spelling: fn(&Family) -> &str) -> Result<&'static Family, Error> {
    let found = ALL
        .iter()
        .find(|family| spelling(family) == name && !name.is_empty());
    found
        .copied()
        .ok_or_else(|| Error::Unsupported(format!("the “{name}” architecture")))
}

/// Reads a Hugging Face `config.json`. The precision is the 16-bit one that it says its weights are
/// in.
pub fn read_config(bytes: &[u8]) -> Result<(&'static Family, Spec, Option<Precision>), Error> {
    let json: Value = serde_json::from_slice(bytes)
        .map_err(|cause| Error::unparsed(ModelFile::Config, bytes, cause))?;
    if !json["quantization_config"].is_null() {
        return Err(Error::Unsupported("the option quantization_config".into()));
    }
    let name = json["model_type"]
        .as_str()
        .ok_or_else(|| Error::bad_file(ModelFile::Config, "it has no model_type"))?;
    // Qwen3.5 is also saved without its image encoder.
    let name = if name == "qwen3_5_text" {
        "qwen3_5"
    } else {
        name
    };
    let family = find(name, |family| family.model_type)?;
    let dtypes = [
        &json["dtype"],
        &json["torch_dtype"],
        &json["text_config"]["dtype"],
    ];
    let half = match dtypes.into_iter().find_map(Value::as_str) {
        Some("bfloat16") => Some(Precision::Bf16),
        Some("float16") => Some(Precision::F16),
        _ => None,
    };
    Ok((
        family,
        family.spec((family.read_config)(json)?, ModelFile::Config.name())?,
        half,
    ))
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::TokenId;

    use super::*;

    fn read_config(bytes: &[u8]) -> Result<Spec, Error> {
        super::read_config(bytes).map(|(_, spec, _)| spec)
    }

    fn read(extra: &str) -> Result<Spec, Error> {
        read_config(format!(r#"{{"model_type": "gpt2"{extra}}}"#).as_bytes())
    }

    #[test]
    fn absent_keys_take_the_defaults_of_transformers() {
        let spec = read("").unwrap();
        assert_eq!(
            (spec.sizes.width, spec.sizes.hidden, spec.layers.len()),
            (768, 3072, 12)
        );
        assert_eq!(spec.end_tokens, [TokenId(50256)]);
        assert!(spec.is_tied());
    }

    #[test]
    fn end_tokens_come_in_three_spellings() {
        assert_eq!(
            read(r#", "eos_token_id": 3"#).unwrap().end_tokens,
            [TokenId(3)]
        );
        assert_eq!(
            read(r#", "eos_token_id": [3, 4]"#).unwrap().end_tokens,
            [TokenId(3), TokenId(4)]
        );
        assert_eq!(read(r#", "eos_token_id": null"#).unwrap().end_tokens, []);
    }

    #[test]
    fn what_is_not_implemented_is_refused_by_name() {
        for (extra, name) in [
            (r#", "activation_function": "relu""#, "relu"),
            (
                r#", "scale_attn_by_inverse_layer_idx": true"#,
                "scale_attn_by_inverse_layer_idx",
            ),
            (r#", "scale_attn_weights": false"#, "scale_attn_weights"),
            (r#", "add_cross_attention": true"#, "add_cross_attention"),
            (r#", "n_head": 0"#, "head count of 0"),
            (r#", "n_head": 7"#, "head width"),
            (
                r#", "n_inner": 100"#,
                "feed-forward width that is no multiple of 8",
            ),
            (r#", "n_embd": 4294967292"#, "width of"),
        ] {
            let message = read(extra).unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
        let message = read_config(br#"{"model_type": "t5"}"#)
            .unwrap_err()
            .to_string();
        assert!(message.contains("“t5”"), "{message}");
    }

    fn read_llama(extra: &str) -> Result<Spec, Error> {
        read_config(format!(r#"{{"model_type": "llama", "hidden_size": 512{extra}}}"#).as_bytes())
    }

    #[test]
    fn the_rotary_base_is_read_in_both_layouts() {
        let old = read_llama(r#", "rope_theta": 100000, "rope_scaling": null"#).unwrap();
        let new =
            read_llama(r#", "rope_parameters": {"rope_theta": 100000.0, "rope_type": "default"}"#)
                .unwrap();
        assert_eq!(
            (
                old.rotaries()[0].0,
                old.sizes.kv_heads,
                old.sizes.head_width
            ),
            (100_000.0, 32, 16)
        );
        assert_eq!((old.sizes, old.layers), (new.sizes, new.layers));
    }

    #[test]
    fn a_context_over_the_limit_is_capped() {
        assert_eq!(
            read_llama(r#", "max_position_embeddings": 1048576"#)
                .unwrap()
                .sizes
                .context,
            131_072
        );
    }

    #[test]
    fn llama_options_that_are_not_implemented_are_refused_by_name() {
        for (extra, name) in [
            (
                r#", "rope_scaling": {"type": "dynamic", "factor": 2.0}"#,
                "“dynamic” RoPE scaling",
            ),
            (
                r#", "rope_parameters": {"rope_type": "llama3", "factor": 8}"#,
                "lacks low_freq_factor",
            ),
            (
                r#", "rope_scaling": {"type": "linear", "factor": 0}"#,
                "RoPE scaling is out of range",
            ),
            (
                r#", "rope_parameters": {"partial_rotary_factor": 0.5}"#,
                "partial_rotary_factor",
            ),
            (r#", "rope_interleaved": true"#, "rope_interleaved"),
            (r#", "rope_theta": 0"#, "rope_theta"),
            (r#", "attention_bias": true"#, "attention_bias"),
            (r#", "mlp_bias": true"#, "mlp_bias"),
            (r#", "hidden_act": "gelu""#, "gelu"),
            (
                r#", "quantization_config": {"bits": 4}"#,
                "quantization_config",
            ),
            (r#", "num_key_value_heads": 5"#, "do not divide"),
            (r#", "num_key_value_heads": 0"#, "do not divide"),
            (r#", "head_dim": 12"#, "head width"),
        ] {
            let message = read_llama(extra).unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
    }

    #[test]
    fn impostors_are_named() {
        let message = |bytes| read_config(bytes).unwrap_err().to_string();
        assert!(message(b"\n<!DOCTYPE html>").contains("web page"));
        assert!(message(b"version https://git-lfs.github.com/spec/v1").contains("Git LFS"));
        assert!(message(b"").contains("empty"));
        assert!(message(b"[1]").contains("model_type"));
    }
}
