//! The families of models, each in a file of its own.

pub mod gemma3;
pub mod gpt2;
pub mod granite;
pub mod granite_4;
pub mod granite_moe;
pub mod lfm2;
pub mod llama;
pub mod qwen2;
pub mod qwen3;
pub mod roberta;

use super::family::Family;

pub const ALL: &[&Family] = &[
    &gemma3::FAMILY,
    &gpt2::FAMILY,
    &granite::FAMILY,
    &granite_4::FAMILY,
    &granite_moe::FAMILY,
    &lfm2::FAMILY,
    &llama::FAMILY,
    &qwen2::FAMILY,
    &qwen3::FAMILY,
    &roberta::FAMILY,
];

/// For a message.
pub fn titles() -> String {
    let titles: Vec<_> = ALL.iter().map(|family| family.title).collect();
    titles.join(", ")
}
