//! What a family of models is: a reader of its config, a spec for its layers, and the names of its
//! tensors.
//!
//! Each file in `families/` has one, as `FAMILY`.

use serde_json::Value;

use super::config::{Config, Windows};
use super::names::Names;
use super::sizes::Sizes;
use super::spec::{LayerSpec, NormKind, NormSpec, Positions, Spec};
use crate::Error;

pub struct Family {
    /// As a message names it.
    pub title: &'static str,
    /// The `model_type` of its `config.json`.
    pub model_type: &'static str,
    /// It refuses each option that would change the answers and is not implemented.
    pub read_config: fn(Value) -> Result<Config, Error>,
    pub embedding_scale: fn(&Config) -> f32,
    pub positions: Positions,
    /// If its layers can have windows: what a GGUF file means where it does not say.
    pub usual_windows: Option<Windows>,
    /// Which of a config's options its layers go by. A GGUF file of another family must not have
    /// them.
    pub options: &'static [Options],
    /// The kind of norm before the vocabulary projection. GGUF's key for the epsilon goes by it.
    pub final_norm: NormKind,
    /// What the layer with this index computes.
    pub layer: fn(&Config, usize) -> LayerSpec,
    /// In safetensors files, after any `model.` or `transformer.`.
    pub checkpoint_names: Names,
    /// The `general.architecture` of its GGUF files. It is empty if it has none.
    pub gguf_architecture: &'static str,
    pub gguf_names: Names,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Options {
    /// With the attention scale.
    Multipliers,
    Experts,
    Convolutions,
    /// With gated attention that rotates in part.
    Recurrence,
    /// Layers that do not rotate.
    Unrotated,
    /// Attention in both directions, and a task's heads.
    Encoder,
}

impl Family {
    /// `file` is where the config came from.
    pub fn spec(&self, mut config: Config, file: &str) -> Result<Spec, Error> {
        if self.positions == Positions::Rotary {
            config.sizes.context = config.sizes.context.min(Sizes::MAX_CONTEXT);
        }
        let config = &config;
        config.check(file)?;
        Ok(Spec {
            sizes: config.sizes,
            embedding_scale: (self.embedding_scale)(config),
            positions: self.positions,
            rotary_scaling: config.rotary_scaling,
            layers: (0..config.sizes.layers)
                .map(|index| (self.layer)(config, index))
                .collect(),
            final_norm: NormSpec {
                kind: self.final_norm,
                epsilon: config.norm_epsilon,
            },
            logit_divisor: config.multipliers.logit_divisor,
            head: config.head(),
            end_tokens: config.end_tokens.clone(),
            encoder: config.encoder,
            task: config.task.clone().map(Into::into),
        })
    }
}
