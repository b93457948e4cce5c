//! Gemma 3's text models: norms after each block too and on each head, a GELU gate, scaled
//! embeddings, and sliding windows.

use serde::Deserialize;
use serde_json::Value;

use super::llama;
use crate::Error;
use crate::model::config::{self, Config, Windows, refuse};
use crate::model::family::Family;
use crate::model::names::Names;
use crate::model::spec::{
    Activation, AttentionSpec, FeedForwardSpec, LayerSpec, MixerSpec, MlpSpec,
};

const WINDOWS: Windows = Windows {
    tokens: 4096,
    period: 6,
    rotary_base: 10_000.0,
};

const SLIDING: &str = "sliding_attention";
const FULL: &str = "full_attention";

/// Those of `Gemma3TextConfig` in transformers.
const DEFAULTS: &str = r#"{
    "vocab_size": 262208, "max_position_embeddings": 131072, "hidden_size": 2304,
    "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
    "num_key_value_heads": 4, "head_dim": 256, "rms_norm_eps": 1e-6, "tie_word_embeddings": true,
    "eos_token_id": 1, "rope_theta": 1000000, "hidden_activation": "gelu_pytorch_tanh",
    "query_pre_attn_scalar": 256, "sliding_window": 4096
}"#;

pub const FAMILY: Family = Family {
    title: "Gemma 3",
    model_type: "gemma3_text",
    read_config,
    embedding_scale: |config| (config.sizes.width as f32).sqrt(),
    usual_windows: Some(WINDOWS),
    layer,
    checkpoint_names: Names {
        feed_norm: "pre_feedforward_layernorm",
        output_norms: ["post_attention_layernorm", "post_feedforward_layernorm"],
        gain_offset: 1.0,
        ..llama::FAMILY.checkpoint_names
    },
    gguf_architecture: "gemma3",
    gguf_names: Names::GGUF,
    ..llama::FAMILY
};

fn layer(config: &Config, index: usize) -> LayerSpec {
    let usual = llama::layer(config, index);
    let windows = config.windows.filter(|windows| windows.covers(index));
    let attention = AttentionSpec {
        window: windows.map(|windows| windows.tokens),
        rotary_base: windows
            .map(|windows| windows.rotary_base)
            .or(config.rotary_base),
        ..llama::normed_attention(config)
    };
    LayerSpec {
        mixer: MixerSpec::Attention(attention),
        feed_forward: FeedForwardSpec::Dense(MlpSpec {
            activation: Activation::Gelu,
            is_gated: true,
        }),
        output_norm: Some(usual.feed_norm),
        ..usual
    }
}

#[derive(Deserialize)]
struct Keys {
    hidden_activation: String,
    query_pre_attn_scalar: f32,
    sliding_window: Option<usize>,
    sliding_window_pattern: Option<usize>,
    layer_types: Option<Vec<String>>,
    rope_local_base_freq: Option<f32>,
}

impl Keys {
    /// `rotary` has the settings of the layers with a window.
    fn windows(&self, rotary: &Value) -> Windows {
        let listed_period = self.layer_types.as_ref().map(|kinds| {
            let sliding = kinds.iter().take_while(|&kind| kind != FULL);
            sliding.count() + 1
        });
        let period = listed_period.or(self.sliding_window_pattern);
        let base = rotary["rope_theta"].as_f64().map(|base| base as f32);
        let base = base.or(self.rope_local_base_freq);
        Windows {
            tokens: self.sliding_window.unwrap_or(usize::MAX),
            period: period.unwrap_or(WINDOWS.period),
            rotary_base: base.unwrap_or(WINDOWS.rotary_base),
        }
    }

    fn lists_another_pattern(&self, windows: Windows) -> bool {
        let expected = |layer| if windows.covers(layer) { SLIDING } else { FULL };
        let mut kinds = self.layer_types.iter().flatten().enumerate();
        kinds.any(|(layer, kind)| kind != expected(layer))
    }
}

fn read_config(mut json: Value) -> Result<Config, Error> {
    let keys: Keys = config::parse(json.clone(), DEFAULTS)?;
    let activation = &keys.hidden_activation;
    if activation != "gelu_pytorch_tanh" {
        return Err(Error::Unsupported(format!("the “{activation}” activation")));
    }
    // transformers 5 has rotary settings for each kind of layer.
    let local = &json["rope_parameters"][SLIDING];
    let mut windows = keys.windows(local);
    let is_scaled = local["rope_type"]
        .as_str()
        .is_some_and(|kind| kind != "default");
    let set = |key| (key, !json[key].is_null());
    let on = |key| (key, json[key] == true);
    refuse(&[
        ("layer_types", keys.lists_another_pattern(windows)),
        ("rope_parameters.sliding_attention", is_scaled),
        set("attn_logit_softcapping"),
        set("final_logit_softcapping"),
        on("use_bidirectional_attention"),
    ])?;
    // The rest reads as Llama's does. Gemma does not go by `hidden_act`.
    json["rope_parameters"] = json["rope_parameters"][FULL].clone();
    json["hidden_act"] = "silu".into();
    let config = llama::read_keys(json, DEFAULTS)?;
    windows.tokens = windows.tokens.min(config.sizes.context);
    Ok(Config {
        score_divisor: Some(keys.query_pre_attn_scalar.sqrt()),
        windows: Some(windows),
        ..config
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_layouts_of_a_config_read_alike() {
        let old = json!({"sliding_window_pattern": 2, "rope_theta": 900, "rope_local_base_freq": 80, "query_pre_attn_scalar": 49});
        let ropes = json!({"sliding_attention": {"rope_theta": 80}, "full_attention": {"rope_type": "default", "rope_theta": 900}});
        let new = json!({"layer_types": ["sliding_attention", "full_attention"], "rope_parameters": ropes, "query_pre_attn_scalar": 49});
        let config = read_config(old).unwrap();
        assert_eq!(read_config(new).unwrap(), config);
        let layers = [0, 1]
            .map(|index| layer(&config, index).attention().unwrap())
            .map(|layer| (layer.window, layer.rotary_base, layer.score_divisor));
        assert_eq!(
            layers,
            [(Some(4096), Some(80.0), 7.0), (None, Some(900.0), 7.0)]
        );
    }

    #[test]
    fn what_is_not_implemented_is_refused_by_name() {
        for (option, value, cause) in [
            (
                "layer_types",
                json!(["full_attention", "sliding_attention"]),
                "layer_types",
            ),
            (
                "final_logit_softcapping",
                json!(30),
                "final_logit_softcapping",
            ),
            (
                "rope_scaling",
                json!({"rope_type": "linear", "factor": 8}),
                "RoPE scaling",
            ),
            ("sliding_window_pattern", json!(0), "is 0"),
        ] {
            let spec = read_config(json!({option: value}))
                .and_then(|config| FAMILY.spec(config, "config.json"));
            assert!(spec.unwrap_err().to_string().contains(cause), "{option}");
        }
    }
}
