//! Llama: rotary positions, RMSNorm, a SiLU gate, and no biases. Later families start from its
//! config and its names.

use photofinish_protocol::ModelFile;
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::model::config::{self, Config, EndTokens, refuse};
use crate::model::family::Family;
use crate::model::names::{Names, Qkv};
use crate::model::rotary::{RotaryScaling, Yarn};
use crate::model::sizes::Sizes;
use crate::model::spec::{
    Activation, AttentionSpec, FeedForwardSpec, LayerSpec, MixerSpec, MlpSpec, NormKind, NormSpec,
    Positions,
};
use crate::model::tensor::Presence;

pub const FAMILY: Family = Family {
    title: "Llama",
    model_type: "llama",
    read_config,
    embedding_scale: |config| config.multipliers.embedding,
    positions: Positions::Rotary,
    usual_windows: None,
    options: &[],
    final_norm: NormKind::Rms,
    layer,
    checkpoint_names: Names {
        table: "embed_tokens",
        head_norms: ["self_attn.q_norm", "self_attn.k_norm"],
        final_norm: "norm",
        head: "lm_head",
        layer: "layers",
        mixer_norm: "input_layernorm",
        qkv: Qkv::Apart(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
        attention_out: "self_attn.o_proj",
        feed_norm: "post_attention_layernorm",
        gate: "mlp.gate_proj",
        up: "mlp.up_proj",
        down: "mlp.down_proj",
        ..Names::NONE
    },
    gguf_architecture: "llama",
    gguf_names: Names {
        qkv_bias: Some(Presence::Optional),
        other_biases: Some(Presence::Optional),
        is_paired: true,
        ..Names::GGUF
    },
};

pub fn attention(config: &Config) -> AttentionSpec {
    AttentionSpec {
        head_norm_epsilon: None,
        window: None,
        score_divisor: config
            .score_divisor
            .unwrap_or((config.sizes.head_width as f32).sqrt()),
        rotary_base: config.rotary_base,
        turning: config.turning,
        is_gated: config.sizes.attention_gates > 0,
    }
}

/// With an RMSNorm on each head's query and key.
pub fn normed_attention(config: &Config) -> AttentionSpec {
    AttentionSpec {
        head_norm_epsilon: Some(config.norm_epsilon),
        ..attention(config)
    }
}

pub fn layer(config: &Config, _: usize) -> LayerSpec {
    let norm = NormSpec {
        kind: NormKind::Rms,
        epsilon: config.norm_epsilon,
    };
    let mlp = MlpSpec {
        activation: Activation::Silu,
        is_gated: true,
    };
    LayerSpec {
        mixer_norm: norm,
        mixer: MixerSpec::Attention(attention(config)),
        feed_norm: norm,
        feed_forward: if config.sizes.experts > 0 {
            FeedForwardSpec::Experts(mlp)
        } else {
            FeedForwardSpec::Dense(mlp)
        },
        result_scale: config.multipliers.residual,
        output_norm: None,
    }
}

fn read_config(json: Value) -> Result<Config, Error> {
    // Those of `LlamaConfig` in transformers.
    let defaults = r#"{
        "vocab_size": 32000, "max_position_embeddings": 2048, "hidden_size": 4096, "intermediate_size": 11008,
        "num_hidden_layers": 32, "num_attention_heads": 32, "rms_norm_eps": 1e-6, "hidden_act": "silu",
        "tie_word_embeddings": false, "eos_token_id": 2
    }"#;
    read_keys(json, defaults)
}

#[derive(Deserialize)]
struct Keys {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    hidden_act: String,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    tie_word_embeddings: bool,
    eos_token_id: EndTokens,
    #[serde(default)]
    rope_interleaved: bool,
    /// transformers 5 has the rotary settings here. Version 4 has them at the top and in
    /// `rope_scaling`.
    rope_parameters: Option<Rope>,
    rope_scaling: Option<Rope>,
    rope_theta: Option<f32>,
    partial_rotary_factor: Option<f32>,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
    rope_type: Option<String>,
    r#type: Option<String>,
    partial_rotary_factor: Option<f32>,
    factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    beta_slow: Option<f32>,
    beta_fast: Option<f32>,
    attention_factor: Option<f32>,
    mscale: Option<f32>,
    mscale_all_dim: Option<f32>,
    truncate: Option<bool>,
}

impl Rope {
    fn scaling(&self, context: f32) -> Result<RotaryScaling, Error> {
        let needed = |value: Option<f32>, name| {
            value.ok_or_else(|| {
                Error::bad_file(ModelFile::Config, format!("its RoPE scaling lacks {name}"))
            })
        };
        let trained_context = self.original_max_position_embeddings.unwrap_or(context);
        Ok(
            match self
                .rope_type
                .as_deref()
                .or(self.r#type.as_deref())
                .unwrap_or("default")
            {
                "default" => RotaryScaling::None,
                "linear" => RotaryScaling::Linear(needed(self.factor, "factor")?),
                "llama3" => RotaryScaling::Llama3 {
                    factor: needed(self.factor, "factor")?,
                    trained_context,
                    low_turns: needed(self.low_freq_factor, "low_freq_factor")?,
                    high_turns: needed(self.high_freq_factor, "high_freq_factor")?,
                },
                "yarn" => {
                    // transformers takes a zero for an absent setting.
                    let given = |value: Option<f32>| value.filter(|&value| value != 0.0);
                    let usual = Yarn::usual(
                        self.factor.unwrap_or(context / trained_context),
                        trained_context,
                    );
                    let weights = given(self.mscale).zip(given(self.mscale_all_dim));
                    let weighted = weights.map(|(own, all)| {
                        Yarn::magnitude(usual.factor, own) / Yarn::magnitude(usual.factor, all)
                    });
                    RotaryScaling::Yarn(Yarn {
                        low_turns: given(self.beta_slow).unwrap_or(usual.low_turns),
                        high_turns: given(self.beta_fast).unwrap_or(usual.high_turns),
                        magnitude: self
                            .attention_factor
                            .or(weighted)
                            .unwrap_or(usual.magnitude),
                        is_truncated: self.truncate.unwrap_or(true),
                        ..usual
                    })
                }
                kind => return Err(Error::Unsupported(format!("“{kind}” RoPE scaling"))),
            },
        )
    }
}

/// Takes the share of a head that rotates out of these settings, and returns its pairs.
pub fn take_turning_pairs(rope: &mut Value, usual: f64, head_width: usize) -> usize {
    let settings = rope.as_object_mut();
    let given = settings.and_then(|settings| settings.remove("partial_rotary_factor"));
    let share = given.and_then(|share| share.as_f64()).unwrap_or(usual);
    (share * head_width as f64) as usize / 2
}

/// Reads a config that has Llama's keys, with a family's own defaults.
pub fn read_keys(json: Value, defaults: &str) -> Result<Config, Error> {
    let keys: Keys = config::parse(json, defaults)?;
    if !matches!(keys.hidden_act.as_str(), "silu" | "swish") {
        return Err(Error::Unsupported(format!(
            "the “{}” activation",
            keys.hidden_act
        )));
    }
    let ropes = || keys.rope_parameters.iter().chain(&keys.rope_scaling);
    // People add `rope_scaling` by hand to a config that has the other, and transformers then goes
    // by that.
    let scaling = ropes()
        .next_back()
        .map(|rope| rope.scaling(keys.max_position_embeddings as f32))
        .transpose()?;
    let mut factors = ropes()
        .filter_map(|rope| rope.partial_rotary_factor)
        .chain(keys.partial_rotary_factor);
    refuse(&[
        ("attention_bias", keys.attention_bias),
        ("mlp_bias", keys.mlp_bias),
        ("rope_interleaved", keys.rope_interleaved),
        ("partial_rotary_factor", factors.any(|factor| factor != 1.0)),
    ])?;
    let base = ropes()
        .find_map(|rope| rope.rope_theta)
        .or(keys.rope_theta)
        .unwrap_or(10_000.0);
    Ok(Config {
        sizes: Sizes {
            vocabulary: keys.vocab_size,
            context: keys.max_position_embeddings,
            width: keys.hidden_size,
            hidden: keys.intermediate_size,
            layers: keys.num_hidden_layers,
            heads: keys.num_attention_heads,
            kv_heads: keys.num_key_value_heads.unwrap_or(keys.num_attention_heads),
            head_width: keys
                .head_dim
                .unwrap_or(keys.hidden_size / keys.num_attention_heads.max(1)),
            ..Sizes::default()
        },
        norm_epsilon: keys.rms_norm_eps,
        rotary_base: Some(base),
        rotary_scaling: scaling.unwrap_or_default(),
        tied: keys.tie_word_embeddings,
        end_tokens: keys.eos_token_id.into_vec(),
        ..Config::default()
    })
}
