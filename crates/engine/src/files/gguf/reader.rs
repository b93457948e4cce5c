//! Makes sense of a GGUF file's header: its model, its tokenizer and the formats of its tensors.

use std::collections::{HashMap, HashSet};

use photofinish_protocol::gguf_parts;

use super::metadata::Metadata;
use super::provenance::Provenance;
use super::{additions, config, header, vocabulary};
use crate::files::source::{Files, read_header};
use crate::files::tensors::Header;
use crate::model::family::Family;
use crate::model::tensor::{Presence, TensorSpec};
use crate::{Error, Format, Spec, Tokenizer};

/// What the header says of the tensors.
pub struct Contents {
    /// The file, or its parts.
    pub files: Vec<String>,
    /// What people call its mix of formats, such as `Q4_K_M`.
    pub mix: &'static str,
    /// That of most weights in the layers.
    pub format: Format,
    /// By tensor.
    pub formats: HashMap<String, Format>,
    pub logit_bias: Option<Vec<f32>>,
    /// The biases that are in the metadata, by their tensors' names.
    pub biases: HashMap<String, Vec<f32>>,
    pub provenance: Provenance,
}

/// The `general.file_type`s that name a mix. Any other goes by the format of most weights.
const MIXES: [(u32, &str); 10] = [
    (10, "Q2_K"),
    (11, "Q3_K_S"),
    (12, "Q3_K_M"),
    (13, "Q3_K_L"),
    (14, "Q4_K_S"),
    (15, "Q4_K_M"),
    (16, "Q5_K_S"),
    (17, "Q5_K_M"),
    (18, "Q6_K"),
    (30, "IQ4_XS"),
];

/// `file` is the first part, if there are several.
pub async fn read(
    files: &mut impl Files,
    file: &str,
) -> Result<(&'static Family, Spec, Tokenizer, Contents), Error> {
    let (values, mut header) = read_header(files, file, header::parse).await?;
    let metadata = Metadata { file, values };
    let count = metadata.optional("split.count")?.unwrap_or(1usize).max(1);
    let parts = if count == 1 {
        vec![file.to_owned()]
    } else {
        gguf_parts(file)
    };
    if count != parts.len() {
        let cause = format!(
            "it is one of {count} parts, whose names must end as in -00001-of-{count:05}.gguf"
        );
        return Err(Error::bad_file(file, cause));
    }
    for part in &parts[1..] {
        header.tensors.extend(
            read_header(files, part, header::parse_tensors)
                .await?
                .tensors,
        );
    }
    interpret(metadata, header, parts)
}

fn interpret(
    metadata: Metadata,
    mut header: Header,
    files: Vec<String>,
) -> Result<(&'static Family, Spec, Tokenizer, Contents), Error> {
    additions::check_version(&metadata)?;
    let (family, spec) = config::read(&metadata, &header.tensors)?;
    header
        .tensors
        .retain(|tensor| !config::is_drafting(&metadata, family, &spec, &tensor.name));
    let header = &header;
    let layout = family.gguf_names.layout(&spec);
    let tensors: Vec<&TensorSpec> = layout.tensors().collect();
    let formats = formats(header, &tensors)?;
    let format = main_format(header, family.gguf_names.layer, &formats);
    let logit_bias = additions::read_bias(&metadata, additions::LOGIT_BIAS, spec.sizes.vocabulary)?;
    let biases = biases(&metadata, &tensors)?;
    let is_absent = |name: &String| !formats.contains_key(name) && !biases.contains_key(name);
    if let Some(head) = layout.head.fields()
        && head
            .output
            .weights
            .tensors()
            .iter()
            .any(|tensor| is_absent(&tensor.name))
    {
        return Err(Error::bad_file(metadata.file, "it lacks its task's head"));
    }
    let any_quantized = formats.values().copied().filter_map(quantized_name).min();
    let provenance = Provenance::read(&metadata, quantized_name(format).or(any_quantized));
    let tokenizer = vocabulary::read(&metadata)?.for_model(&spec, metadata.file)?;
    let mix = match provenance.is_planned {
        true => Provenance::MIXED,
        false => mix_name(&metadata, format),
    };
    let contents = Contents {
        files,
        mix,
        format,
        formats,
        logit_bias,
        biases,
        provenance,
    };
    Ok((family, spec, tokenizer, contents))
}

/// A tensor that the model has no use for is refused.
fn formats(header: &Header, wanted: &[&TensorSpec]) -> Result<HashMap<String, Format>, Error> {
    let known: HashSet<&str> = wanted.iter().map(|tensor| &tensor.name[..]).collect();
    let mut formats = HashMap::new();
    for tensor in &header.tensors {
        if !known.contains(&tensor.name[..]) {
            return Err(Error::Unsupported(format!("the tensor {}", tensor.name)));
        }
        formats.insert(tensor.name.clone(), tensor.format()?);
    }
    Ok(formats)
}

/// That of most weights in the matrices whose names start with `layer`.
fn main_format(header: &Header, layer: &str, formats: &HashMap<String, Format>) -> Format {
    let mut weights = HashMap::<Format, u64>::new();
    for tensor in &header.tensors {
        let count = tensor.shape.iter().copied().fold(1, u64::saturating_mul);
        if tensor.name.starts_with(layer) && tensor.shape.len() >= 2 && count > 0 {
            let sum = weights.entry(formats[&tensor.name]).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    weights
        .into_iter()
        .max_by_key(|&(format, count)| (count, format.block_bytes(), format as usize))
        .map_or(Format::F16, |(format, _)| format)
}

fn biases(metadata: &Metadata, wanted: &[&TensorSpec]) -> Result<HashMap<String, Vec<f32>>, Error> {
    let mut biases = HashMap::new();
    for tensor in wanted {
        if tensor.presence == Presence::InMetadata
            && let Some(bias) = additions::read_bias(metadata, &tensor.name, tensor.len())?
        {
            biases.insert(tensor.name.clone(), bias);
        }
    }
    Ok(biases)
}

fn mix_name(metadata: &Metadata, main: Format) -> &'static str {
    let file_type = metadata.values.get("general.file_type");
    let mix = MIXES
        .iter()
        .find(|(number, _)| file_type.is_some_and(|given| given == *number));
    match mix {
        Some((_, name)) if main.is_quantized() => name,
        _ => main.name(),
    }
}

/// As users know it, if it is a quantized one.
fn quantized_name(format: Format) -> Option<&'static str> {
    format.is_quantized().then(|| {
        format
            .precision()
            .map_or(format.name(), |precision| precision.name())
    })
}
