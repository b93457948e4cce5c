//! Reads a model's config from GGUF metadata.

use photofinish_protocol::TokenId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::files::gguf::additions;
use crate::files::gguf::metadata::Metadata;
use crate::files::gguf::vocabulary;
use crate::files::tensors::Tensor;
use crate::model::config::{Config, LayerKind, Multipliers, Windows};
use crate::model::families::{self, qwen3_5, smollm3};
use crate::model::family::Options;
use crate::model::rotary::{RotaryScaling, Turning, Yarn};
use crate::model::sizes::RecurrentSizes;
use crate::model::spec::{Encoder, Positions};
use crate::task::{Heads, Pooling, Task};
use crate::{Error, Sizes, Spec};

pub fn read(metadata: &Metadata, tensors: &[Tensor]) -> Result<(&'static Family, Spec), Error> {
    let family = families::find(metadata.required(ARCHITECTURE)?, |family| {
        family.gguf_architecture
    })?;
    let reader = Reader {
        family,
        metadata,
        tensors,
    };
    let config = reader.config()?;
    reader.refuse_other_options(&config)?;
    Ok((family, family.spec(config, metadata.file)?))
}

/// Whether a tensor is of a layer that only drafts, which is never read.
pub fn is_drafting(metadata: &Metadata, family: &Family, spec: &Spec, tensor: &str) -> bool {
    let layer = tensor
        .split('.')
        .nth(1)
        .and_then(|index| index.parse().ok());
    metadata
        .values
        .contains_key(&full_key(family, DRAFTING_LAYERS))
        && layer >= Some(spec.layers.len())
}

struct Reader<'a> {
    family: &'static Family,
    metadata: &'a Metadata<'a>,
    tensors: &'a [Tensor],
}

impl<'a> Reader<'a> {
    fn optional<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>, Error> {
        self.metadata.optional(&full_key(self.family, key))
    }

    fn required<T: Deserialize<'a>>(&self, key: &str) -> Result<T, Error> {
        self.metadata.required(&full_key(self.family, key))
    }

    fn by_layer(&self, key: &str) -> Result<Option<Vec<usize>>, Error> {
        by_layer(self.metadata, &full_key(self.family, key))
    }

    fn weight(&self, name: &str) -> Option<&Tensor> {
        let full = format!("{name}.weight");
        self.tensors.iter().find(|tensor| tensor.name == full)
    }

    fn has(&self, options: Options) -> bool {
        self.family.options.contains(&options)
    }

    fn config(&self) -> Result<Config, Error> {
        let sizes = self.sizes()?;
        let rotary_base = self.optional(ROTARY_BASE)?.unwrap_or(10_000.0);
        let [embedding, residual, logit_divisor] = MULTIPLIERS.map(|key| self.multiplier(key));
        Ok(Config {
            encoder: self.encoder(),
            fills_masks: false,
            task: self.task()?,
            sizes,
            norm_epsilon: self.required(epsilon_key(self.family))?,
            rotary_base: (self.family.positions == Positions::Rotary).then_some(rotary_base),
            rotary_scaling: self.rotary_scaling(sizes.context)?,
            score_divisor: self.multiplier(SCORE_SCALE)?.map(f32::recip),
            multipliers: Multipliers {
                embedding: embedding?.unwrap_or(1.0),
                residual: residual?.unwrap_or(1.0),
                logit_divisor: logit_divisor?.unwrap_or(1.0),
            },
            kinds: self.kinds(sizes)?,
            taps: self
                .has(Options::Convolutions)
                .then(|| self.required(TAPS))
                .transpose()?,
            turning: self.turning()?,
            has_output_norms: false,
            windows: self.windows()?,
            // GGUF has no key for it.
            tied: self.weight(self.family.gguf_names.head).is_none(),
            end_tokens: end_tokens(self.metadata)?,
        })
    }

    fn encoder(&self) -> Option<Encoder> {
        let types = self.weight(self.family.gguf_names.encoder.token_types);
        let rows = types.and_then(|tensor| tensor.shape.first());
        self.has(Options::Encoder).then(|| Encoder {
            first_position: 0,
            token_types: rows.map_or(0, |&rows| usize::try_from(rows).unwrap_or(usize::MAX)),
        })
    }

    /// Ours, or that of a classifier as llama.cpp runs it.
    fn task(&self) -> Result<Option<Task>, Error> {
        if let Some(task) = additions::read_task(self.metadata)? {
            return Ok(Some(task));
        }
        if self
            .weight(self.family.gguf_names.encoder.classifier)
            .is_none()
        {
            return Ok(None);
        }
        let heads = Heads::classifier(Pooling::FirstWithTanh, self.required(LABELS)?);
        Ok(Some(Task::Heads(heads)))
    }

    fn sizes(&self) -> Result<Sizes, Error> {
        let width: usize = self.required(WIDTH)?;
        let heads: usize = self.required(HEADS)?;
        // A layer with no heads convolves.
        let attends = |&count: &usize| count > 0 || !self.has(Options::Convolutions);
        let kv_heads = self
            .by_layer(KV_HEADS)?
            .into_iter()
            .flatten()
            .filter(attends);
        let head_width = self.optional(HEAD_WIDTH)?.unwrap_or(width / heads.max(1));
        let blocks: usize = self.required(LAYERS)?;
        Ok(Sizes {
            vocabulary: self.vocabulary()?,
            context: self.required(CONTEXT)?,
            width,
            hidden: alike(self.by_layer(HIDDEN)?.unwrap_or_default(), HIDDEN)?.unwrap_or(0),
            layers: blocks.saturating_sub(self.optional(DRAFTING_LAYERS)?.unwrap_or(0)),
            heads,
            kv_heads: alike(kv_heads, KV_HEADS)?.unwrap_or(heads),
            head_width,
            experts: self.optional(EXPERTS)?.unwrap_or(0),
            active_experts: self.optional(ACTIVE_EXPERTS)?.unwrap_or(0),
            attention_gates: match self.has(Options::Recurrence) {
                true => heads.saturating_mul(head_width),
                false => 0,
            },
            recurrent: self.recurrent_sizes()?,
        })
    }

    fn vocabulary(&self) -> Result<usize, Error> {
        let table = self.family.gguf_names.table;
        match self.weight(table).and_then(|table| table.shape.first()) {
            Some(&rows) => Ok(usize::try_from(rows).unwrap_or(usize::MAX)),
            None => Err(Error::bad_file(
                self.metadata.file,
                format!("it has no tensor {table}.weight"),
            )),
        }
    }

    /// A zero stands for an absent one.
    fn multiplier(&self, key: &str) -> Result<Option<f32>, Error> {
        Ok(self.optional(key)?.filter(|&value| value != 0.0))
    }

    fn rotary_scaling(&self, context: usize) -> Result<RotaryScaling, Error> {
        Ok(
            match (self.optional(SCALING)?, self.optional(SCALING_FACTOR)?) {
                (Some("none"), _) | (None | Some("linear" | "yarn"), None | Some(0.0 | 1.0)) => {
                    self.weight(self.family.gguf_names.rotary_divisors)
                        .map_or(RotaryScaling::None, |_| RotaryScaling::Stored)
                }
                (None | Some("linear"), Some(factor)) => RotaryScaling::Linear(factor),
                (Some("yarn"), Some(factor)) => {
                    let trained_context = self.optional(TRAINED_CONTEXT)?.unwrap_or(context);
                    RotaryScaling::Yarn(Yarn::usual(factor, trained_context as f32))
                }
                (Some(kind), _) => {
                    return Err(Error::Unsupported(format!("“{kind}” RoPE scaling")));
                }
            },
        )
    }

    fn windows(&self) -> Result<Option<Windows>, Error> {
        let tokens = self.optional(WINDOW)?.filter(|&tokens| tokens > 0);
        let Some((usual, tokens)) = self.family.usual_windows.zip(tokens) else {
            return Ok(None);
        };
        Ok(Some(Windows {
            tokens,
            period: self.optional(WINDOW_PERIOD)?.unwrap_or(usual.period),
            rotary_base: self.optional(WINDOW_BASE)?.unwrap_or(usual.rotary_base),
        }))
    }

    fn kinds(&self, sizes: Sizes) -> Result<Option<Vec<LayerKind>>, Error> {
        Ok(Some(if self.has(Options::Convolutions) {
            self.convolving_kinds(sizes)?
        } else if self.has(Options::Recurrence) {
            self.recurrent_kinds(sizes.layers)?
        } else if self.has(Options::Unrotated) {
            smollm3::kinds(smollm3::USUAL_PERIOD, sizes.layers)
        } else {
            return Ok(None);
        }))
    }

    fn convolving_kinds(&self, sizes: Sizes) -> Result<Vec<LayerKind>, Error> {
        let kind = |kv_heads| match kv_heads {
            0 => LayerKind::Convolution,
            _ => LayerKind::Attention,
        };
        Ok(match self.by_layer(KV_HEADS)?.as_deref() {
            None => LayerKind::each(sizes.layers, |_| LayerKind::Attention),
            Some(&[all]) => LayerKind::each(sizes.layers, |_| kind(all)),
            Some(each) => each.iter().copied().map(kind).collect(),
        })
    }

    fn recurrent_kinds(&self, layers: usize) -> Result<Vec<LayerKind>, Error> {
        let kind = |is_recurrent| match is_recurrent {
            true => LayerKind::Recurrence,
            false => LayerKind::Attention,
        };
        if let Some(listed) = self.optional::<Vec<bool>>(RECURRENT_LAYERS)? {
            return Ok(listed.into_iter().take(layers).map(kind).collect());
        }
        let period = self.optional(ATTENTION_PERIOD)?;
        Ok(qwen3_5::kinds(
            period.unwrap_or(qwen3_5::USUAL_PERIOD),
            layers,
        ))
    }

    fn recurrent_sizes(&self) -> Result<RecurrentSizes, Error> {
        if !self.has(Options::Recurrence) {
            return Ok(RecurrentSizes::NONE);
        }
        let [heads, key_heads, head_width, taps] = RECURRENT_SIZES.map(|key| self.required(key));
        Ok(RecurrentSizes {
            heads: heads?,
            key_heads: key_heads?,
            head_width: head_width?,
            taps: taps?,
        })
    }

    fn turning(&self) -> Result<Turning, Error> {
        Ok(match self.has(Options::Recurrence) {
            true => Turning::Narrow(self.required::<usize>(ROTARY_WIDTH)? / 2),
            false => Turning::All,
        })
    }

    /// An option that is not known to be harmless would give wrong answers if it were ignored.
    fn refuse_other_options(&self, config: &Config) -> Result<(), Error> {
        let prefix = full_key(self.family, "");
        for (full, value) in &self.metadata.values {
            if full
                .strip_prefix(&prefix)
                .is_some_and(|key| !self.implements(key, value, config))
            {
                return Err(Error::Unsupported(format!("the option {full}")));
            }
        }
        Ok(())
    }

    fn implements(&self, key: &str, value: &Value, config: &Config) -> bool {
        match key {
            CONTEXT | WIDTH | HIDDEN | LAYERS | HEADS | KV_HEADS | HEAD_WIDTH | ROTARY_BASE => true,
            "vocab_size" | "tensor_data_layout" => true,
            EXPERTS | ACTIVE_EXPERTS => self.has(Options::Experts) || *value == json!(0),
            TAPS => self.has(Options::Convolutions),
            _ if key == SCORE_SCALE || MULTIPLIERS.contains(&key) => self.has(Options::Multipliers),
            // Granite's files turn the rotation off with it.
            "rope.scaling.finetuned" => !self.has(Options::Multipliers) || *value == json!(true),
            // Granite 4's files have these also where no tensor goes with them. Such a tensor would
            // be refused.
            _ if key.starts_with("ssm.") || key == "expert_shared_feed_forward_length" => true,
            SCALING | SCALING_FACTOR | TRAINED_CONTEXT => true,
            WINDOW | WINDOW_PERIOD | WINDOW_BASE => self.family.usual_windows.is_some(),
            IS_CAUSAL => *value == json!(config.encoder.is_none()),
            POOLING | LABELS => config.encoder.is_some(),
            ROTARY_WIDTH | ROTARY_SECTIONS | RECURRENT_LAYERS | ATTENTION_PERIOD
            | DRAFTING_LAYERS
                if self.has(Options::Recurrence) =>
            {
                true
            }
            VALUE_WIDTH | ROTARY_WIDTH => *value == json!(config.sizes.head_width),
            _ => key == epsilon_key(self.family),
        }
    }
}

/// A size that a file can give once, or for each layer.
fn by_layer(metadata: &Metadata, key: &str) -> Result<Option<Vec<usize>>, Error> {
    metadata
        .optional(key)
        .map(|one| Option::map(one, |one| vec![one]))
        .or_else(|_| metadata.optional(key))
}

fn alike(sizes: impl IntoIterator<Item = usize>, key: &str) -> Result<Option<usize>, Error> {
    let mut sizes = sizes.into_iter();
    let first = sizes.next();
    if sizes.all(|size| Some(size) == first) {
        Ok(first)
    } else {
        Err(Error::Unsupported(format!("layers that differ in {key}")))
    }
}

fn end_tokens(metadata: &Metadata) -> Result<Vec<TokenId>, Error> {
    let standard =
        ["eos", "eot", "eom"].map(|kind| metadata.optional(&vocabulary::token_key(kind)));
    match metadata.optional(END_TOKENS)? {
        Some(ours) => Ok(ours),
        None => standard
            .into_iter()
            .filter_map(Result::transpose)
            .chain(vocabulary::turn_ends(metadata)?.into_iter().map(Ok))
            .collect(),
    }
}
