//! Writes a loaded model as a GGUF file.

use std::borrow::Cow;

use half::f16;

use super::header::{ALIGNMENT, MAGIC};
use super::metadata::{Entries, Typed};
use super::provenance::Provenance;
use super::{additions, config, vocabulary};
use crate::matrix::Matrix;
use crate::model::family::Family;
use crate::model::layout::{Layout, TensorRows};
use crate::model::order::RowOrder;
use crate::model::spec::Encoder;
use crate::model::tensor::{Presence, TensorSpec, Vector};
use crate::plain::Plain;
use crate::{Error, Format, Lane, Spec, Weights};

/// A tensor as it goes into the file.
type Stored<'a> = (&'a TensorSpec, Format, Cow<'a, [u8]>);

/// Gives `out` the file, piece by piece.
pub fn write(
    family: &Family,
    lane: &Lane<Plain>,
    name: &str,
    provenance: &Provenance,
    out: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut entries = metadata(family, lane, name, provenance)?;
    let layout = family.gguf_names.layout(&as_stored(&lane.backend.spec));
    let mut tensors = matrices(&layout, &lane.backend.weights)?;
    tensors.extend(vectors(&layout, &lane.backend.weights, &mut entries));
    let header = header(entries, &tensors);
    let data = tensors
        .into_iter()
        .map(|(tensor, _, bytes)| in_stored_order(tensor, bytes));
    std::iter::once(Cow::Owned(header))
        .chain(data)
        .try_for_each(|bytes| {
            out(&bytes)?;
            out(&[0; ALIGNMENT as usize]
                [..bytes.len().next_multiple_of(ALIGNMENT as usize) - bytes.len()])
        })
}

/// A loaded encoder has its first token type in its positions. llama.cpp wants a table of two,
/// which is then zero.
fn as_stored(spec: &Spec) -> Spec {
    let encoder = Encoder {
        first_position: 0,
        token_types: 2,
    };
    Spec {
        encoder: spec.encoder.map(|_| encoder),
        ..spec.clone()
    }
}

fn metadata(
    family: &Family,
    lane: &Lane<Plain>,
    name: &str,
    provenance: &Provenance,
) -> Result<Entries, Error> {
    let Plain {
        spec,
        weights,
        logit_bias,
        ..
    } = &lane.backend;
    let mut entries = Entries::default();
    config::write(family, spec, &mut entries)?;
    entries.add("general.name", name);
    if !provenance.is_planned {
        let usual_format = weights.layers[0].feed_forward.mlp().up.matrices[0].format;
        entries.add("general.file_type", usual_format.gguf_file_type());
    }
    entries.add("general.quantization_version", 2u32);
    additions::write_version(&mut entries);
    provenance.write(&mut entries);
    if let Some(task) = &spec.task {
        additions::write_task(&mut entries, task);
    }
    if !is_zero(logit_bias) {
        additions::write_bias(&mut entries, additions::LOGIT_BIAS, logit_bias);
    }
    vocabulary::write(&lane.tokenizer, spec, &mut entries)?;
    Ok(entries)
}

fn matrices<'a>(
    layout: &'a Layout,
    weights: &'a Weights<Matrix>,
) -> Result<Vec<Stored<'a>>, Error> {
    let mut tensors = Vec::new();
    for TensorRows {
        tensor, band, rows, ..
    } in layout.rows_in(weights)?
    {
        tensors.push((tensor, band.format, band.rows(rows).bytes().into()));
    }
    Ok(tensors)
}

/// A bias that other programs would refuse as a tensor goes into the `entries`.
fn vectors<'a>(
    layout: &'a Layout,
    weights: &'a Weights<Matrix>,
    entries: &mut Entries,
) -> Vec<Stored<'a>> {
    let mut tensors = Vec::new();
    for (stored, vector) in layout.leaves().1.into_iter().zip(weights.leaves().1) {
        if let Vector::TypedPositions([positions, types]) = stored {
            tensors.push(in_fewest_bytes(positions, vector));
            tensors.push((types, Format::F32, vec![0; 4 * types.len()].into()));
            continue;
        }
        let mut first = 0;
        for tensor in stored.tensors() {
            let values = &vector[first..first + tensor.len()];
            match tensor.presence {
                Presence::Optional | Presence::InMetadata if is_zero(vector) => {}
                Presence::InMetadata => additions::write_bias(entries, &tensor.name, values),
                _ => tensors.push((tensor, Format::F32, bytemuck::cast_slice(values).into())),
            }
            first += tensor.len();
        }
    }
    tensors
}

/// In f16 if that loses nothing.
fn in_fewest_bytes<'a>(tensor: &'a TensorSpec, values: &'a [f32]) -> Stored<'a> {
    let halves: Vec<f16> = values.iter().map(|&value| f16::from_f32(value)).collect();
    if halves
        .iter()
        .map(|half| half.to_f32())
        .eq(values.iter().copied())
    {
        (
            tensor,
            Format::F16,
            bytemuck::cast_slice(&halves).to_vec().into(),
        )
    } else {
        (tensor, Format::F32, bytemuck::cast_slice(values).into())
    }
}

fn header(entries: Entries, tensors: &[Stored]) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    3u32.write(&mut header);
    (tensors.len() as u64).write(&mut header);
    entries.count.write(&mut header);
    header.extend(entries.bytes);
    let mut offset = 0;
    for (tensor, format, bytes) in tensors {
        tensor.name.as_str().write(&mut header);
        (tensor.dimensions.len() as u32).write(&mut header);
        for &size in tensor.dimensions.iter().rev() {
            (size as u64).write(&mut header);
        }
        format.gguf_type().write(&mut header);
        offset.write(&mut header);
        offset += (bytes.len() as u64).next_multiple_of(ALIGNMENT);
    }
    header
}

fn is_zero(values: &[f32]) -> bool {
    values.iter().all(|&value| value == 0.0)
}

fn in_stored_order<'a>(tensor: &TensorSpec, bytes: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
    if tensor.order == RowOrder::Same {
        return bytes;
    }
    let mut rows: Vec<_> = bytes
        .chunks(bytes.len() / tensor.dimensions[0])
        .enumerate()
        .collect();
    rows.sort_by_key(|&(row, _)| tensor.order.stored_row(row));
    rows.into_iter()
        .flat_map(|(_, bytes)| bytes)
        .copied()
        .collect()
}
