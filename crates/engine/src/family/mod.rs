//! How each family of checkpoints spells its config and its tensors. A backend sees none of this.

mod gpt2;
mod llama;

use photofinish_protocol::{ModelFile, TokenId};
use serde::Deserialize;

use crate::layout::Layout;
use crate::{Decoder, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gpt2,
    Llama,
}

pub fn read_config(config: serde_json::Value) -> Result<Decoder, Error> {
    if !config["quantization_config"].is_null() {
        return Err(Error::Unsupported("the option quantization_config".into()));
    }
    match config["model_type"].as_str() {
        Some("gpt2") => gpt2::read_config(config),
        Some("llama") => llama::read_config(config),
        Some(other) => Err(Error::Unsupported(format!("the “{other}” architecture"))),
        None => Err(Error::bad_file(ModelFile::Config, "it has no model_type")),
    }
}

/// Fails on the first option that is set, since ignoring it would give wrong answers.
fn refuse(options: &[(&str, bool)]) -> Result<(), Error> {
    let set = options.iter().find(|(_, is_set)| *is_set);
    set.map_or(Ok(()), |(option, _)| Err(Error::Unsupported(format!("the option {option}"))))
}

#[derive(Deserialize)]
#[serde(untagged)]
enum EndTokens {
    None,
    One(TokenId),
    Several(Vec<TokenId>),
}

impl EndTokens {
    fn into_vec(self) -> Vec<TokenId> {
        match self {
            Self::None => Vec::new(),
            Self::One(id) => vec![id],
            Self::Several(ids) => ids,
        }
    }
}

pub fn layout(decoder: &Decoder) -> Layout {
    match decoder.family {
        Family::Gpt2 => gpt2::layout(decoder),
        Family::Llama => llama::layout(decoder),
    }
}

/// The name of an untied vocabulary projection, in every family.
pub const HEAD: &str = "lm_head.weight";

/// Checkpoints differ in whether their names have a prefix.
pub fn canonical_name(name: &str) -> &str {
    ["transformer.", "model."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}
