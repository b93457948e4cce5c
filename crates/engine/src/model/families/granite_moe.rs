//! Granite MoE: Granite with experts in each feed-forward block.

use serde::Deserialize;
use serde_json::Value;

use super::granite;
use crate::Error;
use crate::model::config::{self, Config};
use crate::model::family::{Family, Options};
use crate::model::names::Names;

pub const FAMILY: Family = Family {
    title: "Granite MoE",
    model_type: "granitemoe",
    read_config,
    options: &[Options::Multipliers, Options::Experts],
    checkpoint_names: Names {
        router: "block_sparse_moe.router.layer",
        gate: "block_sparse_moe.input_linear",
        up: "block_sparse_moe.input_linear",
        down: "block_sparse_moe.output_linear",
        is_gate_fused: true,
        ..granite::FAMILY.checkpoint_names
    },
    gguf_architecture: "granitemoe",
    gguf_names: Names {
        gate: "ffn_gate_exps",
        up: "ffn_up_exps",
        down: "ffn_down_exps",
        ..granite::FAMILY.gguf_names
    },
    ..granite::FAMILY
};

#[derive(Deserialize)]
struct Keys {
    num_local_experts: usize,
    num_experts_per_tok: usize,
}

fn read_config(json: Value) -> Result<Config, Error> {
    // Those of `GraniteMoeConfig` in transformers.
    let keys: Keys = config::parse(
        json.clone(),
        r#"{"num_local_experts": 8, "num_experts_per_tok": 2}"#,
    )?;
    let mut config = granite::read_config(json)?;
    config.sizes.experts = keys.num_local_experts;
    config.sizes.active_experts = keys.num_experts_per_tok;
    Ok(config)
}
