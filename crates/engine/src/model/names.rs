//! How a kind of file names and arranges a family's tensors.

use super::tensor::Presence;

/// How one kind of file names a family's tensors, without `.weight` and `.bias`.
pub struct Names {
    /// What transformers puts before every name but the head's. A file need not have it.
    pub prefix: &'static str,
    /// The key of `config.json` that counts the layers.
    pub layer_count: &'static str,
    pub table: &'static str,
    /// Empty unless they are learned.
    pub positions: &'static str,
    /// Empty where the config describes any scaling of the rotation.
    pub rotary_divisors: &'static str,
    pub final_norm: &'static str,
    /// An untied vocabulary projection.
    pub head: &'static str,
    pub encoder: EncoderNames,
    /// The names below follow this, a dot, the layer's index and another dot.
    pub layer: &'static str,
    pub mixer_norm: &'static str,
    pub qkv: Qkv,
    /// Of the queries and the keys, in a layer that has them.
    pub head_norms: [&'static str; 2],
    /// Empty where any gates are in the queries' tensor.
    pub attention_gate: &'static str,
    pub attention_out: &'static str,
    pub feed_norm: &'static str,
    /// Empty unless a layer has one.
    pub gate: &'static str,
    pub up: &'static str,
    pub down: &'static str,
    /// In a sparse layer, whose `gate`, `up` and `down` have a dimension of experts.
    pub router: &'static str,
    /// In a layer that has one: the gates' matrix, the taps, and the result's matrix.
    pub convolution: [&'static str; 3],
    pub recurrence: RecurrentNames,
    /// Whether the taps have a dimension of 1 in the middle, as PyTorch's have.
    pub has_deep_taps: bool,
    /// Whether `gate` and `up` are one tensor, which has the gate's rows first.
    pub is_gate_fused: bool,
    /// After the mixer and after the feed-forward block, in a layer that has them.
    pub output_norms: [&'static str; 2],
    /// What a norm's gain is above its stored values.
    pub gain_offset: f32,
    /// `None` where the file has no place for them.
    pub qkv_bias: Option<Presence>,
    /// Those of a layer's other matrices.
    pub other_biases: Option<Presence>,
    /// Whether a layer's matrices are in `RowOrder::Transposed`.
    pub is_transposed: bool,
    /// Whether the queries and keys are in `RowOrder::Paired`.
    pub is_paired: bool,
}

/// What only an encoder has.
pub struct EncoderNames {
    pub token_types: &'static str,
    pub embedding_norm: &'static str,
    /// Of a masked model's head. The bias's name is in full.
    pub transform: &'static str,
    pub logit_bias: &'static str,
    /// Of a task's head.
    pub pooler: &'static str,
    pub classifier: &'static str,
    pub task_head: Presence,
}

/// What only a recurrent layer has.
pub struct RecurrentNames {
    /// The pieces of its first product, in order.
    pub inputs: [&'static str; 4],
    pub taps: &'static str,
    /// These two are in full.
    pub rates: &'static str,
    pub step_bias: &'static str,
    pub norm: &'static str,
    pub out: &'static str,
    /// Whether the rates are stored as logarithms, and the heads in `RowOrder::Grouped`.
    pub is_as_trained: bool,
}

pub enum Qkv {
    Fused(&'static str),
    Apart([&'static str; 3]),
}

impl Names {
    /// What a family's names start from.
    pub const NONE: Self = Self {
        prefix: "model.",
        layer_count: "num_hidden_layers",
        table: "",
        positions: "",
        rotary_divisors: "",
        final_norm: "",
        head: "",
        encoder: EncoderNames {
            token_types: "",
            embedding_norm: "",
            transform: "",
            logit_bias: "",
            pooler: "",
            classifier: "",
            task_head: Presence::Required,
        },
        layer: "",
        mixer_norm: "",
        qkv: Qkv::Fused(""),
        head_norms: [""; 2],
        attention_gate: "",
        attention_out: "",
        feed_norm: "",
        gate: "",
        up: "",
        down: "",
        router: "",
        convolution: [""; 3],
        recurrence: RecurrentNames {
            inputs: ["attn_qkv", "attn_gate", "ssm_beta", "ssm_alpha"],
            taps: "ssm_conv1d",
            rates: "ssm_a",
            step_bias: "ssm_dt.bias",
            norm: "ssm_norm",
            out: "ssm_out",
            is_as_trained: false,
        },
        has_deep_taps: false,
        is_gate_fused: false,
        output_norms: [""; 2],
        gain_offset: 0.0,
        qkv_bias: None,
        other_biases: None,
        is_transposed: false,
        is_paired: false,
    };

    /// GGUF's standard names, with no bias that other programs would see.
    pub const GGUF: Self = Self {
        table: "token_embd",
        positions: "position_embd",
        rotary_divisors: "rope_freqs",
        final_norm: "output_norm",
        head: "output",
        layer: "blk",
        mixer_norm: "attn_norm",
        qkv: Qkv::Apart(["attn_q", "attn_k", "attn_v"]),
        head_norms: ["attn_q_norm", "attn_k_norm"],
        attention_out: "attn_output",
        feed_norm: "ffn_norm",
        gate: "ffn_gate",
        up: "ffn_up",
        down: "ffn_down",
        router: "ffn_gate_inp",
        convolution: ["shortconv.in_proj", "shortconv.conv", "shortconv.out_proj"],
        attention_gate: "attn_gate",
        output_norms: ["post_attention_norm", "post_ffw_norm"],
        qkv_bias: Some(Presence::InMetadata),
        other_biases: Some(Presence::InMetadata),
        ..Self::NONE
    };

    pub fn in_layer(&self, index: usize, name: &str) -> String {
        format!("{}.{index}.{name}", self.layer)
    }
}
