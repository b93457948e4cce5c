//! How GGUF names a decoder's tensors.

use crate::family::Family;
use crate::layout::{Layout, Needed, Order, Stack, Vector};
use crate::{Decoder, Layer, Linear, Norm};

pub const TABLE: &str = "token_embd.weight";
pub const HEAD: &str = "output.weight";

pub fn layout(decoder: &Decoder) -> Layout {
    let Decoder { width, hidden, .. } = *decoder;
    let is_llama = decoder.family == Family::Llama;
    let norm = |name: &str| {
        let vector = |part| Vector::from(Needed::new(format!("{name}.{part}"), &[width]));
        Norm { gain: vector("weight"), bias: if is_llama { Vector::Zeros(width) } else { vector("bias") } }
    };
    let layer = |index: usize| {
        let stacked = |tensors: &[(&str, usize, Order)], columns: usize| {
            let needed = |name, part, dimensions: &[usize], order| Needed {
                order,
                is_optional: is_llama && part == "bias",
                ..Needed::new(format!("blk.{index}.{name}.{part}"), dimensions)
            };
            let matrices = tensors.iter().map(|&(name, rows, order)| needed(name, "weight", &[rows, columns], order));
            let biases = tensors.iter().map(|&(name, rows, order)| needed(name, "bias", &[rows], order));
            Linear { matrix: Stack(matrices.collect()), bias: Vector::Stored(Stack(biases.collect())) }
        };
        let linear = |name, rows, columns| stacked(&[(name, rows, Order::Same)], columns);
        let (queries, keys, paired) = (decoder.query_width(), decoder.kv_width(), Order::Paired(decoder.head_width));
        Layer {
            attention_norm: norm(&format!("blk.{index}.attn_norm")),
            qkv: if is_llama {
                stacked(&[("attn_q", queries, paired), ("attn_k", keys, paired), ("attn_v", keys, Order::Same)], width)
            } else {
                linear("attn_qkv", decoder.qkv_width(), width)
            },
            attention_out: linear("attn_output", width, queries),
            feed_norm: norm(&format!("blk.{index}.ffn_norm")),
            gate: is_llama.then(|| linear("ffn_gate", hidden, width)),
            up: linear("ffn_up", hidden, width),
            down: linear("ffn_down", width, hidden),
        }
    };
    let table = |name| Needed::new(name, &[decoder.vocabulary, width]).into();
    let learned = || Needed::new("position_embd.weight", &[decoder.context, width]).into();
    Layout {
        table: table(TABLE),
        positions: if is_llama { Vector::Rotations } else { learned() },
        layers: (0..decoder.layers).map(layer).collect(),
        final_norm: norm("output_norm"),
        untied_head: (!decoder.tied).then(|| table(HEAD)),
    }
}
