//! Makes sense of a GGUF file's header: its model, its tokenizer and the formats of its tensors.

use std::collections::{HashMap, HashSet};

use photofinish_protocol::gguf_parts;

use super::metadata::Metadata;
use super::provenance::Provenance;
use super::{additions, config, header, vocabulary};
use crate::files::source::{Files, read_header};
use crate::files::tensors::Header;
use crate::model::family::Family;
use crate::model::tensor::Presence;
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
    interpret(metadata, &header, parts)
}

fn interpret(
    metadata: Metadata,
    header: &Header,
    files: Vec<String>,
) -> Result<(&'static Family, Spec, Tokenizer, Contents), Error> {
    additions::check_version(&metadata)?;
    let (family, spec) = config::read(&metadata, &header.tensors)?;
    let layout = family.gguf_names.layout(&spec);
    let known: HashSet<&str> = layout.tensors().map(|tensor| &tensor.name[..]).collect();
    let mut formats = HashMap::new();
    let mut shares = [0u64; Format::ALL.len()];
    for tensor in &header.tensors {
        if !known.contains(&tensor.name[..]) {
            return Err(Error::Unsupported(format!("the tensor {}", tensor.name)));
        }
        let format = tensor.format()?;
        formats.insert(tensor.name.clone(), format);
        if tensor.name.starts_with(family.gguf_names.layer) && tensor.shape.len() >= 2 {
            let share = &mut shares[format as usize];
            *share = share.saturating_add(
                tensor
                    .shape
                    .iter()
                    .fold(1, |all, &size| size.saturating_mul(all)),
            );
        }
    }
    let used = Format::ALL
        .iter()
        .copied()
        .filter(|&format| shares[format as usize] > 0);
    let format = used
        .max_by_key(|&format| (shares[format as usize], format.block_bytes()))
        .unwrap_or(Format::F16);

    let logit_bias = additions::read_bias(&metadata, additions::LOGIT_BIAS, spec.sizes.vocabulary)?;
    let mut biases = HashMap::new();
    for tensor in layout
        .tensors()
        .filter(|tensor| tensor.presence == Presence::InMetadata)
    {
        let bias = additions::read_bias(&metadata, &tensor.name, tensor.len())?;
        biases.extend(bias.map(|bias| (tensor.name.clone(), bias)));
    }
    let rounded_to =
        quantized_name(format).or(formats.values().copied().filter_map(quantized_name).min());
    let provenance = Provenance::read(&metadata, rounded_to);
    let tokenizer = vocabulary::read(&metadata)?.fitting(spec.sizes, metadata.file)?;
    let file_type = metadata
        .values
        .get("general.file_type")
        .filter(|_| format.is_quantized());
    let mix = MIXES
        .iter()
        .find(|mix| file_type.is_some_and(|number| number == mix.0))
        .map_or(format.name(), |mix| mix.1);
    let mix = if provenance.is_planned {
        Provenance::MIXED
    } else {
        mix
    };
    Ok((
        family,
        spec,
        tokenizer,
        Contents {
            files,
            mix,
            format,
            formats,
            logit_bias,
            biases,
            provenance,
        },
    ))
}

/// As users know it, if it is a quantized one.
fn quantized_name(format: Format) -> Option<&'static str> {
    format.is_quantized().then(|| {
        format
            .precision()
            .map_or(format.name(), |precision| precision.name())
    })
}
