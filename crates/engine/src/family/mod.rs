//! How each family of checkpoints spells its config and its tensors. A backend sees none of this.

mod gpt2;
mod llama;

use photofinish_protocol::{ModelFile, TokenId};
use serde::Deserialize;

use crate::{Decoder, Error, Shape, Weights};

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

/// A tensor that the decoder needs from the file.
#[derive(Clone, Debug)]
pub struct Needed {
    pub name: String,
    /// As stored in the file.
    pub dimensions: Vec<usize>,
    /// Stored as `[columns, rows]`, which is how GPT-2's Conv1D layers keep their weights.
    pub transposed: bool,
}

impl Needed {
    fn new(name: impl Into<String>, dimensions: &[usize]) -> Self {
        Self { name: name.into(), dimensions: dimensions.to_vec(), transposed: false }
    }

    /// For a tensor of two dimensions.
    pub fn shape(&self) -> Shape {
        let (rows, columns) = if self.transposed { (1, 0) } else { (0, 1) };
        Shape { rows: self.dimensions[rows], columns: self.dimensions[columns] }
    }
}

/// A matrix is one tensor, or several on top of each other.
#[derive(Clone, Debug)]
pub struct Stack(pub Vec<Needed>);

impl Stack {
    pub fn name(&self) -> &str {
        &self.0[0].name
    }

    pub fn shape(&self) -> Shape {
        Shape { rows: self.0.iter().map(|tensor| tensor.shape().rows).sum(), ..self.0[0].shape() }
    }
}

impl From<Needed> for Stack {
    fn from(tensor: Needed) -> Self {
        Self(vec![tensor])
    }
}

#[derive(Clone, Debug)]
pub enum Vector {
    Stored(Needed),
    /// A bias that this family does not have.
    Zeros(usize),
    /// [`Decoder::rotations`] with this base.
    Rotations(f32),
}

impl Vector {
    /// Its values, given a way to get a stored tensor's.
    pub fn values(
        &self,
        decoder: &Decoder,
        stored: impl FnOnce(&Needed) -> Result<Vec<f32>, Error>,
    ) -> Result<Vec<f32>, Error> {
        match self {
            Self::Stored(needed) => stored(needed),
            Self::Zeros(len) => Ok(vec![0.0; *len]),
            Self::Rotations(base) => decoder.rotations(*base),
        }
    }
}

/// Where each of a decoder's weights comes from.
pub type Layout = Weights<Stack, Vector>;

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
