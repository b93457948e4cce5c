//! LFM2: gated short convolutions in place of most attention, and an RMSNorm on each head's query
//! and key in the rest.

use serde::Deserialize;
use serde_json::Value;

use super::llama;
use crate::Error;
use crate::model::config::{self, Config, LayerKind, refuse};
use crate::model::family::{Family, Options};
use crate::model::names::Names;
use crate::model::spec::{LayerSpec, MixerSpec};

const KINDS: [(&str, LayerKind); 2] = [
    ("conv", LayerKind::Convolution),
    ("full_attention", LayerKind::Attention),
];

pub const FAMILY: Family = Family {
    title: "LFM2",
    model_type: "lfm2",
    read_config,
    options: &[Options::Convolutions],
    layer,
    checkpoint_names: Names {
        final_norm: "embedding_norm",
        mixer_norm: "operator_norm",
        head_norms: ["self_attn.q_layernorm", "self_attn.k_layernorm"],
        attention_out: "self_attn.out_proj",
        convolution: ["conv.in_proj", "conv.conv", "conv.out_proj"],
        has_deep_taps: true,
        feed_norm: "ffn_norm",
        gate: "feed_forward.w1",
        up: "feed_forward.w3",
        down: "feed_forward.w2",
        ..llama::FAMILY.checkpoint_names
    },
    gguf_architecture: "lfm2",
    gguf_names: Names {
        final_norm: "token_embd_norm",
        ..Names::GGUF
    },
    ..llama::FAMILY
};

pub fn layer(config: &Config, index: usize) -> LayerSpec {
    let mixer = match (config.kind(index), config.taps) {
        (LayerKind::Convolution, Some(taps)) => MixerSpec::Convolution { taps },
        _ => MixerSpec::Attention(llama::normed_attention(config)),
    };
    LayerSpec {
        mixer,
        ..llama::layer(config, index)
    }
}

#[derive(Deserialize)]
struct Keys {
    norm_eps: f32,
    conv_bias: bool,
    #[serde(rename = "conv_L_cache")]
    taps: usize,
    layer_types: Option<Vec<String>>,
    full_attn_idxs: Option<Vec<usize>>,
    /// These two win over the keys that other families have.
    block_ff_dim: Option<usize>,
    tie_embedding: Option<bool>,
    block_auto_adjust_ff_dim: bool,
    block_ffn_dim_multiplier: Option<f64>,
    block_multiple_of: usize,
}

fn read_config(json: Value) -> Result<Config, Error> {
    // Those of `Lfm2Config` in transformers. It has no keys for the last two.
    let defaults = r#"{
        "vocab_size": 65536, "max_position_embeddings": 128000, "hidden_size": 2560, "intermediate_size": 12288,
        "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "norm_eps": 1e-5,
        "tie_word_embeddings": true, "eos_token_id": 2, "rope_theta": 1000000, "conv_bias": false, "conv_L_cache": 3,
        "block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1, "block_multiple_of": 256,
        "rms_norm_eps": 0, "hidden_act": "silu"
    }"#;
    let keys: Keys = config::parse(json.clone(), defaults)?;
    refuse(&[("conv_bias", keys.conv_bias)])?;
    let mut config = llama::read_keys(json, defaults)?;
    let hidden = keys.block_ff_dim.unwrap_or(config.sizes.hidden);
    config.sizes.hidden = match (keys.block_auto_adjust_ff_dim, keys.block_ffn_dim_multiplier) {
        (false, _) => hidden,
        (true, None) => hidden.saturating_mul(2) / 3,
        (true, Some(multiplier)) => {
            let scaled = (multiplier * (hidden.saturating_mul(2) / 3) as f64) as usize;
            scaled
                .checked_next_multiple_of(keys.block_multiple_of)
                .unwrap_or(0)
        }
    };
    let by_index = |index| match &keys.full_attn_idxs {
        Some(listed) if !listed.contains(&index) => LayerKind::Convolution,
        _ => LayerKind::Attention,
    };
    let kinds = match &keys.layer_types {
        Some(names) => LayerKind::read(names, &KINDS)?,
        None => LayerKind::each(config.sizes.layers, by_index),
    };
    Ok(Config {
        norm_epsilon: keys.norm_eps,
        tied: keys.tie_embedding.unwrap_or(config.tied),
        kinds: Some(kinds),
        taps: Some(keys.taps),
        ..config
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_keys_of_the_first_published_configs_are_read() {
        let json = json!({"block_ff_dim": 6656, "num_hidden_layers": 3, "full_attn_idxs": [1], "tie_embedding": false});
        let spec = FAMILY
            .spec(read_config(json).unwrap(), "config.json")
            .unwrap();
        assert_eq!(
            (spec.sizes.hidden, spec.is_tied(), spec.rotaries()[0].0),
            (4608, false, 1e6)
        );
        let convolves = |layer: &LayerSpec| layer.mixer == MixerSpec::Convolution { taps: 3 };
        assert!(spec.layers.iter().map(convolves).eq([true, false, true]));
    }
}
