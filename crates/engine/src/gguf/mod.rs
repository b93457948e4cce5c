//! GGUF, the format of llama.cpp: one file with a model's sizes, its tokenizer and its tensors.

mod config;
mod header;
mod layout;
mod provenance;
mod sentence_piece;
mod vocabulary;
mod writer;

use std::collections::{HashMap, HashSet};

pub(crate) use header::{parse, parse_tensors};
pub(crate) use layout::layout;
use photofinish_protocol::Precision;
pub use provenance::Provenance;
use serde::Deserialize;
pub use vocabulary::is_portable;
pub use writer::write;

use crate::encoding::Encoding;
use crate::layout::Stack;
use crate::{Description, Error};

/// The version of what Photofinish adds to a file, under the keys that start with `photofinish.`.
const FORMAT_VERSION: u32 = 1;
const VERSION_KEY: &str = "photofinish.format_version";
/// The mean correction of the vocabulary projection: one f32 per token.
const LOGIT_BIAS_KEY: &str = "photofinish.logit_bias";
/// GGUF itself has room for only one token of each kind.
const END_TOKENS_KEY: &str = "photofinish.end_tokens";

/// What the header says of the tensors.
pub(crate) struct Contents {
    pub file: String,
    /// That of most weights in the layers.
    pub encoding: Encoding,
    pub logit_bias: Option<Vec<f32>>,
    pub provenance: Provenance,
    encodings: HashMap<String, Encoding>,
}

impl Contents {
    pub fn is_under_8_bits(&self) -> bool {
        let (weights, bytes) = self.encoding.block();
        bytes < weights
    }

    /// The precision that keeps a matrix as it is stored.
    pub fn precision_of(&self, stack: &Stack) -> Precision {
        let stored = stack.0.iter().filter_map(|needed| self.encodings.get(&needed.name));
        let common = |one, other| if one == other { one } else { Precision::Int8 };
        stored.map(|encoding| encoding.precision()).reduce(common).unwrap_or(Precision::Int8)
    }
}

pub(crate) fn describe(file: &str, (metadata, header): header::Gguf) -> Result<Description, Error> {
    let metadata = config::Metadata { file, values: metadata };
    if metadata.optional(VERSION_KEY)?.is_some_and(|version: u32| version > FORMAT_VERSION) {
        return Err(Error::bad_file(file, "a later release of Photofinish wrote it"));
    }
    let decoder = config::read(&metadata, &header.tensors)?;
    let layout = layout(&decoder);
    let known: HashSet<&str> = layout.tensors().map(|needed| &needed.name[..]).collect();
    let (mut encodings, mut shares) = (HashMap::new(), HashMap::<Encoding, u64>::new());
    for tensor in &header.tensors {
        if !known.contains(&tensor.name[..]) {
            return Err(Error::Unsupported(format!("the tensor {}", tensor.name)));
        }
        let encoding = tensor.encoding()?;
        encodings.insert(tensor.name.clone(), encoding);
        if tensor.name.starts_with("blk.") && tensor.shape.len() == 2 {
            let share = shares.entry(encoding).or_default();
            *share = share.saturating_add(tensor.shape[0].saturating_mul(tensor.shape[1]));
        }
    }
    let most = shares.into_iter().max_by_key(|&(encoding, share)| (share, encoding.block().1));
    let encoding = most.map_or(Encoding::F16, |most| most.0);
    let logit_bias = metadata.values.get(LOGIT_BIAS_KEY).map(|values| {
        let bias = Vec::<f32>::deserialize(values).ok().filter(|bias| bias.len() == decoder.vocabulary);
        bias.ok_or_else(|| Error::bad_file(file, format!("its {LOGIT_BIAS_KEY} is not a number for each token")))
    });
    let rounded_to = encoding.quantized_name().or(encodings.values().filter_map(|one| one.quantized_name()).min());
    let (logit_bias, provenance) = (logit_bias.transpose()?, Provenance::read(&metadata, rounded_to));
    let contents = Contents { file: file.to_owned(), encoding, logit_bias, provenance, encodings };
    let tokenizer = vocabulary::read(&metadata)?.fitting(&decoder, file)?;
    Ok(Description { decoder, tokenizer, gguf: Some(contents) })
}
