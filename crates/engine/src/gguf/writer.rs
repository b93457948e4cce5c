//! Writes a loaded model as a GGUF file.

use std::borrow::Cow;

use photofinish_protocol::Precision;

use super::header::{ALIGNMENT, MAGIC, TYPES};
use super::{FORMAT_VERSION, LOGIT_BIAS_KEY, Provenance, VERSION_KEY, config, layout, vocabulary};
use crate::encoding::Encoding;
use crate::layout::{Needed, Order};
use crate::plain::Plain;
use crate::{Error, Lane};

/// Something that a header can hold.
pub trait Typed {
    const KIND: u32;

    fn write(self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty = $kind:literal),*) => {$(
        impl Typed for $number {
            const KIND: u32 = $kind;

            fn write(self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}

numbers!(u32 = 4, i32 = 5, f32 = 6, u64 = 10);

impl Typed for bool {
    const KIND: u32 = 7;

    fn write(self, out: &mut Vec<u8>) {
        out.push(self.into());
    }
}

impl Typed for &str {
    const KIND: u32 = 8;

    fn write(self, out: &mut Vec<u8>) {
        (self.len() as u64).write(out);
        out.extend(self.bytes());
    }
}

impl Typed for String {
    const KIND: u32 = 8;

    fn write(self, out: &mut Vec<u8>) {
        self.as_str().write(out);
    }
}

impl<T: Typed> Typed for Vec<T> {
    const KIND: u32 = 9;

    fn write(self, out: &mut Vec<u8>) {
        T::KIND.write(out);
        (self.len() as u64).write(out);
        self.into_iter().for_each(|item| item.write(out));
    }
}

/// The metadata so far.
#[derive(Default)]
pub struct Entries {
    count: u64,
    bytes: Vec<u8>,
}

impl Entries {
    pub fn add<T: Typed>(&mut self, key: &str, value: T) {
        key.write(&mut self.bytes);
        T::KIND.write(&mut self.bytes);
        value.write(&mut self.bytes);
        self.count += 1;
    }
}

/// Gives `out` the file, piece by piece.
pub fn write(
    lane: &Lane<Plain>,
    name: &str,
    provenance: &Provenance,
    mut out: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let Plain { decoder, weights, logit_bias } = &lane.backend;
    let mut entries = Entries::default();
    config::write(decoder, &mut entries);
    entries.add("general.name", name);
    let file_type: u32 = match weights.layers[0].up.matrix.precision {
        Precision::F32 => 0,
        Precision::Int8 => 7,
        Precision::Int4 => 2,
        Precision::Mxfp4 => 38,
    };
    entries.add("general.file_type", file_type);
    entries.add("general.quantization_version", 2u32);
    entries.add(VERSION_KEY, FORMAT_VERSION);
    provenance.write(&mut entries);
    if !is_zero(logit_bias) {
        entries.add(LOGIT_BIAS_KEY, logit_bias.clone());
    }
    vocabulary::write(&lane.tokenizer, decoder, &mut entries)?;

    let layout = layout(decoder);
    let ((stacks, slots), (matrices, vectors)) = (layout.leaves(), weights.leaves());
    let mut tensors: Vec<(&Needed, Precision, &[u8])> = Vec::new();
    for (stack, matrix) in stacks.into_iter().zip(matrices) {
        let mut first = 0;
        for needed in &stack.0 {
            tensors.push((needed, matrix.precision, matrix.bytes(first..first + needed.shape().rows)));
            first += needed.shape().rows;
        }
    }
    for (slot, vector) in slots.into_iter().zip(vectors) {
        let mut first = 0;
        for needed in slot.tensors().iter().filter(|needed| !(needed.is_optional && is_zero(vector))) {
            tensors.push((needed, Precision::F32, bytemuck::cast_slice(&vector[first..first + needed.len()])));
            first += needed.len();
        }
    }

    let mut header = MAGIC.to_vec();
    3u32.write(&mut header);
    [tensors.len() as u64, entries.count].into_iter().for_each(|count| count.write(&mut header));
    header.extend(entries.bytes);
    let mut offset = 0;
    for &(needed, precision, bytes) in &tensors {
        needed.name.as_str().write(&mut header);
        (needed.dimensions.len() as u32).write(&mut header);
        needed.dimensions.iter().rev().for_each(|&size| (size as u64).write(&mut header));
        TYPES
            .iter()
            .filter(|known| known.1 == Encoding::Native(precision))
            .for_each(|known| known.0.write(&mut header));
        offset.write(&mut header);
        offset += (bytes.len() as u64).next_multiple_of(ALIGNMENT);
    }
    let data = tensors.into_iter().map(|(needed, _, bytes)| in_stored_order(needed, bytes));
    std::iter::once(Cow::Owned(header)).chain(data).try_for_each(|bytes| {
        out(&bytes)?;
        out(&[0; ALIGNMENT as usize][..bytes.len().next_multiple_of(ALIGNMENT as usize) - bytes.len()])
    })
}

fn is_zero(values: &[f32]) -> bool {
    values.iter().all(|&value| value == 0.0)
}

fn in_stored_order<'a>(needed: &Needed, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    if needed.order == Order::Same {
        return bytes.into();
    }
    let mut rows: Vec<_> = bytes.chunks(bytes.len() / needed.dimensions[0]).enumerate().collect();
    rows.sort_by_key(|&(row, _)| needed.order.stored_row(row));
    rows.into_iter().flat_map(|(_, bytes)| bytes).copied().collect()
}
