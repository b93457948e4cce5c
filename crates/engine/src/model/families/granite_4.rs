//! The Granite 4 models that have only attention layers and no experts: Granite, with the gate and
//! up in one tensor.

use serde_json::Value;

use super::granite;
use crate::Error;
use crate::model::config::{Config, refuse};
use crate::model::family::Family;
use crate::model::names::Names;

pub const FAMILY: Family = Family {
    title: "Granite 4",
    model_type: "granitemoehybrid",
    read_config,
    checkpoint_names: Names {
        gate: "shared_mlp.input_linear",
        up: "shared_mlp.input_linear",
        down: "shared_mlp.output_linear",
        is_gate_fused: true,
        ..granite::FAMILY.checkpoint_names
    },
    ..granite::FAMILY
};

/// Unless its config says otherwise, such a model has Mamba layers, experts and no positions.
fn read_config(mut json: Value) -> Result<Config, Error> {
    let kinds = json["layer_types"]
        .as_array()
        .or(json["layers_block_type"].as_array());
    refuse(&[
        (
            "layer_types with Mamba",
            !kinds.is_some_and(|kinds| {
                kinds
                    .iter()
                    .all(|kind| kind == "attention" || kind == "full_attention")
            }),
        ),
        (
            "num_local_experts beside a shared block",
            json["num_local_experts"] != 0,
        ),
        (
            "position_embedding_type other than “rope”",
            json["position_embedding_type"] != "rope",
        ),
    ])?;
    json["intermediate_size"] = json
        .get("shared_intermediate_size")
        .cloned()
        .unwrap_or(1024.into());
    granite::read_config(json)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hybrid_is_refused_by_its_option() {
        let dense = json!({"layer_types": ["attention"], "num_local_experts": 0, "position_embedding_type": "rope"});
        assert_eq!(read_config(dense.clone()).unwrap().sizes.hidden, 1024);
        for (option, value) in [
            ("layer_types", json!(["mamba"])),
            ("num_local_experts", json!(64)),
            ("position_embedding_type", json!("nope")),
        ] {
            let mut json = dense.clone();
            json[option] = value;
            assert!(read_config(json).unwrap_err().to_string().contains(option));
        }
    }
}
