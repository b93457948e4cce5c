//! Makes sense of a GGUF file's header: its model, its tokenizer and the formats of its tensors.

use std::collections::{HashMap, HashSet};

use super::header::Gguf;
use super::metadata::Metadata;
use super::provenance::Provenance;
use super::{additions, config, vocabulary};
use crate::model::family::Family;
use crate::model::layout::Presence;
use crate::{Error, Format, Spec, Tokenizer};

/// What the header says of the tensors.
pub struct Contents {
    pub file: String,
    /// That of most weights in the layers.
    pub format: Format,
    /// By tensor.
    pub formats: HashMap<String, Format>,
    pub logit_bias: Option<Vec<f32>>,
    /// The biases that are in the metadata, by their tensors' names.
    pub biases: HashMap<String, Vec<f32>>,
    pub provenance: Provenance,
}

pub fn read(file: &str, (values, header): Gguf) -> Result<(&'static Family, Spec, Tokenizer, Contents), Error> {
    let metadata = Metadata { file, values };
    additions::check_version(&metadata)?;
    let (family, spec) = config::read(&metadata, &header.tensors)?;
    let layout = family.gguf_names.layout(&spec);
    let known: HashSet<&str> = layout.tensors().map(|tensor| &tensor.name[..]).collect();
    let (mut formats, mut shares) = (HashMap::new(), [0u64; Format::ALL.len()]);
    for tensor in &header.tensors {
        if !known.contains(&tensor.name[..]) {
            return Err(Error::Unsupported(format!("the tensor {}", tensor.name)));
        }
        let format = tensor.format()?;
        formats.insert(tensor.name.clone(), format);
        if tensor.name.starts_with(family.gguf_names.layer) && tensor.shape.len() == 2 {
            let share = &mut shares[format as usize];
            *share = share.saturating_add(tensor.shape[0].saturating_mul(tensor.shape[1]));
        }
    }
    let used = Format::ALL.iter().copied().filter(|&format| shares[format as usize] > 0);
    let format = used.max_by_key(|&format| (shares[format as usize], format.block_bytes())).unwrap_or(Format::F16);

    let logit_bias = additions::read_bias(&metadata, additions::LOGIT_BIAS, spec.sizes.vocabulary)?;
    let mut biases = HashMap::new();
    for tensor in layout.tensors().filter(|tensor| tensor.presence == Presence::InMetadata) {
        let bias = additions::read_bias(&metadata, &tensor.name, tensor.len())?;
        biases.extend(bias.map(|bias| (tensor.name.clone(), bias)));
    }
    let rounded_to = quantized_name(format).or(formats.values().copied().filter_map(quantized_name).min());
    let provenance = Provenance::read(&metadata, rounded_to);
    let tokenizer = vocabulary::read(&metadata)?.fitting(spec.sizes, file)?;
    Ok((family, spec, tokenizer, Contents { file: file.to_owned(), format, formats, logit_bias, biases, provenance }))
}

/// As users know it, if it is a quantized one.
fn quantized_name(format: Format) -> Option<&'static str> {
    format.is_quantized().then(|| format.precision().map_or(format.name(), |precision| precision.name()))
}
