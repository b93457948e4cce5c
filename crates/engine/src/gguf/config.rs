//! A decoder's sizes and options as GGUF metadata, in both directions.

use photofinish_protocol::TokenId;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::END_TOKENS_KEY;
use super::layout::{HEAD, TABLE};
use super::writer::Entries;
use crate::family::Family;
use crate::tensors::Tensor;
use crate::{Decoder, Error};

pub struct Metadata<'a> {
    pub file: &'a str,
    pub values: Map<String, Value>,
}

impl Metadata<'_> {
    pub fn optional<'v, T: Deserialize<'v>>(&'v self, key: &str) -> Result<Option<T>, Error> {
        let value = self.values.get(key).map(T::deserialize).transpose();
        value.map_err(|cause| Error::bad_file(self.file, format!("its {key} is wrong ({cause})")))
    }

    pub fn required<'v, T: Deserialize<'v>>(&'v self, key: &str) -> Result<T, Error> {
        self.optional(key)?.ok_or_else(|| Error::bad_file(self.file, format!("it has no {key}")))
    }
}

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
/// Each must equal the head width.
const SAME_AS_HEAD_WIDTH: [&str; 2] = ["attention.value_length", "rope.dimension_count"];

/// The architecture's name, and the key of its norm's epsilon.
fn spelling(family: Family) -> (&'static str, &'static str) {
    match family {
        Family::Gpt2 => ("gpt2", "attention.layer_norm_epsilon"),
        Family::Llama => ("llama", "attention.layer_norm_rms_epsilon"),
    }
}

pub fn read(metadata: &Metadata, tensors: &[Tensor]) -> Result<Decoder, Error> {
    if metadata.optional("split.count")?.is_some_and(|count: u64| count > 1) {
        return Err(Error::Unsupported("a GGUF file in several parts (llama-gguf-split --merge joins them)".into()));
    }
    let name: &str = metadata.required(ARCHITECTURE)?;
    let family = [Family::Gpt2, Family::Llama].into_iter().find(|&family| spelling(family).0 == name);
    let family = family.ok_or_else(|| Error::Unsupported(format!("the “{name}” architecture")))?;
    let (key, epsilon) = (|key: &str| format!("{name}.{key}"), spelling(family).1);
    let (width, heads): (usize, usize) = (metadata.required(&key(WIDTH))?, metadata.required(&key(HEADS))?);
    let tensor = |name| tensors.iter().find(|tensor| tensor.name == name);
    let rows = tensor(TABLE).and_then(|table| table.shape.first());
    let rows = rows.ok_or_else(|| Error::bad_file(metadata.file, format!("it has no tensor {TABLE}")))?;
    let decoder = Decoder {
        family,
        vocabulary: usize::try_from(*rows).unwrap_or(usize::MAX),
        context: metadata.required(&key(CONTEXT))?,
        width,
        hidden: metadata.required(&key(HIDDEN))?,
        layers: metadata.required(&key(LAYERS))?,
        heads,
        kv_heads: metadata.optional(&key(KV_HEADS))?.unwrap_or(heads),
        head_width: metadata.optional(&key(HEAD_WIDTH))?.unwrap_or(width / heads.max(1)),
        centred: family == Family::Gpt2,
        norm_epsilon: metadata.required(&key(epsilon))?,
        rotary_base: metadata.optional(&key(ROTARY_BASE))?.or(Some(10_000.0)).filter(|_| family == Family::Llama),
        tied: tensor(HEAD).is_none(),
        end_tokens: end_tokens(metadata)?,
    };
    // An option that is not known to be harmless would give wrong answers if it were ignored.
    for (full, value) in &metadata.values {
        let is_implemented = match full.strip_prefix(&key("")) {
            None | Some(CONTEXT | WIDTH | HIDDEN | LAYERS | HEADS | KV_HEADS | HEAD_WIDTH | ROTARY_BASE) => true,
            Some("vocab_size" | "tensor_data_layout") => true,
            Some("expert_count" | "expert_used_count") => *value == json!(0),
            Some("rope.scaling.type") => value == "none",
            Some("attention.causal") => *value == json!(true),
            Some(other) => {
                other == epsilon || (SAME_AS_HEAD_WIDTH.contains(&other) && *value == json!(decoder.head_width))
            }
        };
        if !is_implemented {
            return Err(Error::Unsupported(format!("the option {full}")));
        }
    }
    decoder.check(metadata.file)?;
    Ok(decoder)
}

fn end_tokens(metadata: &Metadata) -> Result<Vec<TokenId>, Error> {
    let standard = ["eos", "eot", "eom"].map(|kind| metadata.optional(&format!("tokenizer.ggml.{kind}_token_id")));
    match metadata.optional(END_TOKENS_KEY)? {
        Some(ours) => Ok(ours),
        None => standard.into_iter().filter_map(Result::transpose).collect(),
    }
}

pub fn write(decoder: &Decoder, entries: &mut Entries) {
    let (name, epsilon) = spelling(decoder.family);
    let key = |key: &str| format!("{name}.{key}");
    entries.add(ARCHITECTURE, name);
    let mut sizes = vec![
        (CONTEXT, decoder.context),
        (WIDTH, decoder.width),
        (HIDDEN, decoder.hidden),
        (LAYERS, decoder.layers),
        (HEADS, decoder.heads),
    ];
    if let Some(base) = decoder.rotary_base {
        entries.add(&key(ROTARY_BASE), base);
        sizes.extend([(KV_HEADS, decoder.kv_heads), (HEAD_WIDTH, decoder.head_width)]);
        sizes.extend(SAME_AS_HEAD_WIDTH.map(|key| (key, decoder.head_width)));
    }
    sizes.into_iter().for_each(|(name, size)| entries.add(&key(name), size as u32));
    entries.add(&key(epsilon), decoder.norm_epsilon);
    entries.add(END_TOKENS_KEY, decoder.end_tokens.iter().map(|id| id.0).collect::<Vec<_>>());
}
