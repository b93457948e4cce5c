//! A model's config as GGUF metadata, in both directions.

use photofinish_protocol::TokenId;
use serde_json::json;

use super::metadata::{Entries, Metadata};
use super::vocabulary;
use crate::files::tensors::Tensor;
use crate::model::config::{Config, Convolutions, Multipliers, Windows};
use crate::model::family::{Family, Options};
use crate::model::rotary::{RotaryScaling, Yarn};
use crate::model::spec::{AttentionSpec, LayerSpec, MixerSpec, Positions};
use crate::{Error, NormKind, Sizes, Spec};

/// GGUF itself has room for only one end token of each kind.
const END_TOKENS: &str = "photofinish.end_tokens";
const ARCHITECTURE: &str = "general.architecture";
// These follow the architecture's name and a dot.
const CONTEXT: &str = "context_length";
const WIDTH: &str = "embedding_length";
const HIDDEN: &str = "feed_forward_length";
const LAYERS: &str = "block_count";
const HEADS: &str = "attention.head_count";
const KV_HEADS: &str = "attention.head_count_kv";
const HEAD_WIDTH: &str = "attention.key_length";
const ROTARY_BASE: &str = "rope.freq_base";
const SCALING: &str = "rope.scaling.type";
const SCALING_FACTOR: &str = "rope.scaling.factor";
const TRAINED_CONTEXT: &str = "rope.scaling.original_context_length";
const WINDOW: &str = "attention.sliding_window";
const WINDOW_PERIOD: &str = "attention.sliding_window_pattern";
const WINDOW_BASE: &str = "rope.freq_base_swa";
const SCORE_SCALE: &str = "attention.scale";
/// In the order of `Multipliers`.
const MULTIPLIERS: [&str; 3] = ["embedding_scale", "residual_scale", "logit_scale"];
const EXPERTS: &str = "expert_count";
const ACTIVE_EXPERTS: &str = "expert_used_count";
const TAPS: &str = "shortconv.l_cache";
/// Each must equal the head width.
const SAME_AS_HEAD_WIDTH: [&str; 2] = ["attention.value_length", "rope.dimension_count"];

fn epsilon_key(family: &Family) -> &'static str {
    match family.final_norm {
        NormKind::Layer => "attention.layer_norm_epsilon",
        NormKind::Rms => "attention.layer_norm_rms_epsilon",
    }
}

pub fn read(metadata: &Metadata, tensors: &[Tensor]) -> Result<(&'static Family, Spec), Error> {
    let name: &str = metadata.required(ARCHITECTURE)?;
    let family = Family::find(name, |family| family.gguf_architecture)?;
    let key = |key: &str| format!("{name}.{key}");
    let epsilon = epsilon_key(family);
    let width: usize = metadata.required(&key(WIDTH))?;
    let heads: usize = metadata.required(&key(HEADS))?;
    let [table, head] = [family.gguf_names.table, family.gguf_names.head].map(|name| format!("{name}.weight"));
    let tensor = |name: &str| tensors.iter().find(|tensor| tensor.name == name);
    let rows = tensor(&table).and_then(|table| table.shape.first());
    let rows = rows.ok_or_else(|| Error::bad_file(metadata.file, format!("it has no tensor {table}")))?;
    let rotary_base = metadata.optional(&key(ROTARY_BASE))?.unwrap_or(10_000.0);
    let context: usize = metadata.required(&key(CONTEXT))?;
    let is_rotary = family.positions == Positions::Rotary;
    let has_divisors = tensor(&format!("{}.weight", family.gguf_names.rotary_divisors)).is_some();
    let rotary_scaling = match (metadata.optional(&key(SCALING))?, metadata.optional(&key(SCALING_FACTOR))?) {
        (Some("none"), _) | (None | Some("linear" | "yarn"), None | Some(0.0 | 1.0)) => {
            if has_divisors {
                RotaryScaling::Stored
            } else {
                RotaryScaling::None
            }
        }
        (None | Some("linear"), Some(factor)) => RotaryScaling::Linear(factor),
        (Some("yarn"), Some(factor)) => RotaryScaling::Yarn(Yarn::usual(
            factor,
            metadata.optional(&key(TRAINED_CONTEXT))?.unwrap_or(context) as f32,
        )),
        (Some(kind), _) => return Err(Error::Unsupported(format!("“{kind}” RoPE scaling"))),
    };
    let windows = family.usual_windows.zip(metadata.optional(&key(WINDOW))?.filter(|&tokens| tokens > 0)).map(
        |(usual, tokens)| {
            let period = metadata.optional(&key(WINDOW_PERIOD))?.unwrap_or(usual.period);
            Ok::<_, Error>(Windows {
                tokens,
                period,
                rotary_base: metadata.optional(&key(WINDOW_BASE))?.unwrap_or(usual.rotary_base),
            })
        },
    );
    let has = |options| family.options.contains(&options);
    // A zero stands for an absent one.
    let multiplier = |name| Ok::<_, Error>(metadata.optional(&key(name))?.filter(|&value: &f32| value != 0.0));
    let [embedding, residual, logit_divisor] =
        MULTIPLIERS.map(|name| multiplier(name).map(|value| value.unwrap_or(1.0)));
    let kv_heads = by_layer(metadata, &key(KV_HEADS))?.unwrap_or_else(|| vec![heads]);
    let layers = metadata.required(&key(LAYERS))?;
    let convolutions = has(Options::Convolutions).then(|| {
        let listed = if kv_heads.len() == 1 { usize::min(layers, 1024) } else { kv_heads.len() };
        let replace_attention = kv_heads.iter().cycle().take(listed).map(|&count| count == 0).collect();
        metadata.required(&key(TAPS)).map(|taps| Convolutions { taps, replace_attention })
    });
    let attending = kv_heads.iter().copied().filter(|&count| count > 0 || convolutions.is_none());
    let config = Config {
        encoder: None,
        sizes: Sizes {
            vocabulary: usize::try_from(*rows).unwrap_or(usize::MAX),
            context,
            width,
            hidden: alike(by_layer(metadata, &key(HIDDEN))?.unwrap_or_default(), HIDDEN)?.unwrap_or(0),
            layers,
            heads,
            kv_heads: alike(attending, KV_HEADS)?.unwrap_or(heads),
            head_width: metadata.optional(&key(HEAD_WIDTH))?.unwrap_or(width / heads.max(1)),
            experts: metadata.optional(&key(EXPERTS))?.unwrap_or(0),
            active_experts: metadata.optional(&key(ACTIVE_EXPERTS))?.unwrap_or(0),
        },
        norm_epsilon: metadata.required(&key(epsilon))?,
        rotary_base: is_rotary.then_some(rotary_base),
        rotary_scaling,
        score_divisor: multiplier(SCORE_SCALE)?.map(f32::recip),
        multipliers: Multipliers { embedding: embedding?, residual: residual?, logit_divisor: logit_divisor? },
        convolutions: convolutions.transpose()?,
        windows: windows.transpose()?,
        // GGUF has no key for it.
        tied: tensor(&head).is_none(),
        end_tokens: end_tokens(metadata)?,
    };
    // An option that is not known to be harmless would give wrong answers if it were ignored.
    for (full, value) in &metadata.values {
        let is_implemented = match full.strip_prefix(&key("")) {
            None | Some(CONTEXT | WIDTH | HIDDEN | LAYERS | HEADS | KV_HEADS | HEAD_WIDTH | ROTARY_BASE) => true,
            Some("vocab_size" | "tensor_data_layout") => true,
            Some(EXPERTS | ACTIVE_EXPERTS) => has(Options::Experts) || *value == json!(0),
            Some(TAPS) => has(Options::Convolutions),
            Some(other) if other == SCORE_SCALE || MULTIPLIERS.contains(&other) => has(Options::Multipliers),
            // Granite's files turn the rotation off with it.
            Some("rope.scaling.finetuned") => !has(Options::Multipliers) || *value == json!(true),
            // Granite 4's files have these also where no tensor goes with them. Such a tensor would be refused.
            Some(other) if other.starts_with("ssm.") || other == "expert_shared_feed_forward_length" => true,
            Some(SCALING | SCALING_FACTOR | TRAINED_CONTEXT) => true,
            Some(WINDOW | WINDOW_PERIOD | WINDOW_BASE) => family.usual_windows.is_some(),
            Some("attention.causal") => *value == json!(true),
            Some(other) => {
                other == epsilon || (SAME_AS_HEAD_WIDTH.contains(&other) && *value == json!(config.sizes.head_width))
            }
        };
        if !is_implemented {
            return Err(Error::Unsupported(format!("the option {full}")));
        }
    }
    Ok((family, family.spec(config, metadata.file)?))
}

/// A size that a file can give once, or for each layer.
fn by_layer(metadata: &Metadata, key: &str) -> Result<Option<Vec<usize>>, Error> {
    metadata.optional(key).map(|one| Option::map(one, |one| vec![one])).or_else(|_| metadata.optional(key))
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
    let standard = ["eos", "eot", "eom"].map(|kind| metadata.optional(&vocabulary::token_key(kind)));
    match metadata.optional(END_TOKENS)? {
        Some(ours) => Ok(ours),
        None => standard
            .into_iter()
            .filter_map(Result::transpose)
            .chain(vocabulary::turn_ends(metadata)?.into_iter().map(Ok))
            .collect(),
    }
}

pub fn write(family: &Family, spec: &Spec, entries: &mut Entries) -> Result<(), Error> {
    let name = family.gguf_architecture;
    let epsilon = epsilon_key(family);
    let key = |key: &str| format!("{name}.{key}");
    entries.add(ARCHITECTURE, name);
    let mut sizes = vec![
        (CONTEXT, spec.sizes.context),
        (WIDTH, spec.sizes.width),
        (HIDDEN, spec.sizes.hidden),
        (LAYERS, spec.sizes.layers),
        (HEADS, spec.sizes.heads),
    ];
    if family.options.contains(&Options::Experts) {
        sizes.extend([(EXPERTS, spec.sizes.experts), (ACTIVE_EXPERTS, spec.sizes.active_experts)]);
    }
    let attentions: Vec<AttentionSpec> = spec.attentions().collect();
    let usual_divisor = (spec.sizes.head_width as f32).sqrt();
    if family.options.contains(&Options::Multipliers) {
        let values = [spec.embedding_scale, spec.layers[0].result_scale, spec.logit_divisor];
        MULTIPLIERS.into_iter().zip(values).for_each(|(name, value)| entries.add(&key(name), value));
        let divisor = attentions.first().map_or(usual_divisor, |attention| attention.score_divisor);
        entries.add(&key(SCORE_SCALE), divisor.recip());
    } else if attentions.iter().any(|attention| attention.score_divisor != usual_divisor) {
        return Err(Error::Unsupported("a GGUF file with an attention scale of its own".into()));
    }
    let first_full = attentions.iter().position(|attention| attention.window.is_none());
    if let Some((tokens, base)) = attentions.first().and_then(|first| first.window.zip(first.rotary_base)) {
        entries.add(&key(WINDOW_BASE), base);
        sizes.extend([(WINDOW, tokens), (WINDOW_PERIOD, first_full.unwrap_or(spec.layers.len()) + 1)]);
    }
    if let Some(base) = attentions.get(first_full.unwrap_or(0)).and_then(|full| full.rotary_base) {
        entries.add(&key(ROTARY_BASE), base);
    }
    if spec.positions == Positions::Rotary {
        if family.options.contains(&Options::Convolutions) {
            let count = |layer: &LayerSpec| layer.attention().map_or(0, |_| spec.sizes.kv_heads as u32);
            let taps = |layer: &LayerSpec| match layer.mixer {
                MixerSpec::Convolution { taps } => Some(taps),
                MixerSpec::Attention(_) => None,
            };
            entries.add(&key(KV_HEADS), spec.layers.iter().map(count).collect::<Vec<_>>());
            sizes.push((TAPS, spec.layers.iter().find_map(taps).unwrap_or(3)));
        } else {
            sizes.push((KV_HEADS, spec.sizes.kv_heads));
        }
        sizes.push((HEAD_WIDTH, spec.sizes.head_width));
        sizes.extend(SAME_AS_HEAD_WIDTH.map(|key| (key, spec.sizes.head_width)));
    }
    match spec.rotary_scaling {
        RotaryScaling::None | RotaryScaling::Llama3 { .. } | RotaryScaling::Stored => {}
        RotaryScaling::Linear(factor) => {
            entries.add(&key(SCALING), "linear");
            entries.add(&key(SCALING_FACTOR), factor);
        }
        RotaryScaling::Yarn(yarn) if yarn == Yarn::usual(yarn.factor, yarn.trained_context) => {
            entries.add(&key(SCALING), "yarn");
            entries.add(&key(SCALING_FACTOR), yarn.factor);
            sizes.push((TRAINED_CONTEXT, yarn.trained_context as usize));
        }
        RotaryScaling::Yarn(_) => return Err(Error::Unsupported("a GGUF file with YaRN settings of its own".into())),
    }
    sizes.into_iter().for_each(|(name, size)| entries.add(&key(name), size as u32));
    entries.add(&key(epsilon), spec.final_norm.epsilon);
    entries.add(END_TOKENS, spec.end_tokens.iter().map(|id| id.0).collect::<Vec<_>>());
    Ok(())
}
