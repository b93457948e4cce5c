//! What the GPU found when it timed its kernels' variants.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tuned {
    pub times: Vec<VariantTime>,
    /// That the timing took, without compiling.
    pub seconds: f64,
    /// False if the fastest variants failed the self-check, and the lane kept those that it had.
    pub is_adopted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VariantTime {
    pub task: String,
    pub variant: String,
    /// For one layer.
    pub microseconds: f64,
    pub is_chosen: bool,
}
