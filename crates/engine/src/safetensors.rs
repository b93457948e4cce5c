//! A safetensors reader that is fed bytes as they arrive and holds none of them for long.
//!
//! The `safetensors` crate needs the whole file in memory, which is what this avoids.

use std::collections::{BTreeMap, VecDeque};

use half::{bf16, f16};
use photofinish_protocol::ModelFile;
use serde::Deserialize;

use crate::Error;

const MAX_HEADER_BYTES: u64 = 16 << 20;
const LENGTH_BYTES: usize = 8;

#[derive(Clone, Debug, Deserialize)]
pub struct Tensor {
    #[serde(skip)]
    pub name: String,
    pub dtype: String,
    pub shape: Vec<u64>,
    data_offsets: (u64, u64),
}

/// Takes what the reader finds.
pub trait Visitor {
    /// Sees every tensor before any data, and says for each whether its values are wanted.
    fn plan(&mut self, tensors: &[Tensor]) -> Result<Vec<bool>, Error>;

    /// The next values of `tensors[index]`. Tensors come whole, one after another.
    fn values(&mut self, index: usize, values: &[f32]) -> Result<(), Error>;
}

#[derive(Clone, Copy)]
enum Float {
    F32,
    F16,
    Bf16,
}

impl Float {
    fn of(tensor: &Tensor) -> Result<Self, Error> {
        match tensor.dtype.as_str() {
            "F32" => Ok(Self::F32),
            "F16" => Ok(Self::F16),
            "BF16" => Ok(Self::Bf16),
            other => Err(Error::Unsupported(format!("tensors of type {other} ({})", tensor.name))),
        }
    }

    fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    fn decode(self, bytes: &[u8], out: &mut Vec<f32>) {
        let pairs = bytes.as_chunks().0.iter();
        match self {
            Self::F32 => out.extend(bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value))),
            Self::F16 => out.extend(pairs.map(|&value| f16::from_le_bytes(value).to_f32())),
            Self::Bf16 => out.extend(pairs.map(|&value| bf16::from_le_bytes(value).to_f32())),
        }
    }
}

/// The part of the data section that one tensor still has to come.
struct Span {
    index: usize,
    bytes_left: u64,
    /// `None` for a tensor that is skipped.
    float: Option<Float>,
}

#[derive(Default)]
pub struct Reader {
    /// The header so far, and later the bytes of a value that two chunks share.
    partial: Vec<u8>,
    /// `None` until the header is read.
    spans: Option<VecDeque<Span>>,
    values: Vec<f32>,
}

fn bad(cause: impl ToString) -> Error {
    Error::bad_file(ModelFile::Weights, cause)
}

impl Reader {
    pub fn feed(&mut self, mut bytes: &[u8], visitor: &mut impl Visitor) -> Result<(), Error> {
        /// Keeps the decoded values in the processor's cache, however large a chunk is.
        const SLICE: u64 = 64 << 10;
        while !bytes.is_empty() {
            let Some(spans) = &mut self.spans else {
                bytes = self.feed_header(bytes, visitor)?;
                continue;
            };
            let span = spans.front_mut().ok_or_else(|| bad("it goes on after its last tensor"))?;
            let (taken, rest) = bytes.split_at(bytes.len().min(span.bytes_left.min(SLICE) as usize));
            if let Some(float) = span.float {
                self.partial.extend_from_slice(taken);
                self.values.clear();
                float.decode(&self.partial, &mut self.values);
                self.partial.drain(..self.values.len() * float.bytes());
                visitor.values(span.index, &self.values)?;
            }
            span.bytes_left -= taken.len() as u64;
            if span.bytes_left == 0 {
                spans.pop_front();
            }
            bytes = rest;
        }
        Ok(())
    }

    /// Fails unless the whole file has been fed.
    pub fn finish(&self) -> Result<(), Error> {
        let Some(spans) = &self.spans else {
            return Err(Error::unparsed(ModelFile::Weights, &self.partial, "it is cut short inside its header"));
        };
        match spans.iter().map(|span| span.bytes_left).sum::<u64>() {
            0 => Ok(()),
            missing => Err(bad(format!("it is cut short by {missing} bytes"))),
        }
    }

    /// Returns the bytes that it did not take.
    fn feed_header<'a>(&mut self, bytes: &'a [u8], visitor: &mut impl Visitor) -> Result<&'a [u8], Error> {
        let (taken, rest) = bytes.split_at(bytes.len().min(self.header_end()? - self.partial.len()));
        self.partial.extend_from_slice(taken);
        if self.partial.len() == self.header_end()? {
            let header = std::mem::take(&mut self.partial);
            self.spans = Some(plan(&header[LENGTH_BYTES..], visitor)?);
        }
        Ok(rest)
    }

    /// How far the header is known to reach.
    fn header_end(&self) -> Result<usize, Error> {
        match self.partial.first_chunk().map(|&length| u64::from_le_bytes(length)) {
            None => Ok(LENGTH_BYTES),
            Some(length @ 2..=MAX_HEADER_BYTES) => Ok(LENGTH_BYTES + length as usize),
            Some(_) => Err(Error::unparsed(ModelFile::Weights, &self.partial, "it is not a safetensors file")),
        }
    }
}

fn plan(header: &[u8], visitor: &mut impl Visitor) -> Result<VecDeque<Span>, Error> {
    let unreadable = |cause| bad(format!("its header is damaged ({cause})"));
    let mut entries: BTreeMap<String, serde_json::Value> = serde_json::from_slice(header).map_err(unreadable)?;
    entries.remove("__metadata__");
    let mut tensors = entries
        .into_iter()
        .map(|(name, entry)| Ok(Tensor { name, ..Tensor::deserialize(entry).map_err(unreadable)? }))
        .collect::<Result<Vec<_>, Error>>()?;
    tensors.sort_by_key(|tensor| tensor.data_offsets);

    let wanted = visitor.plan(&tensors)?;
    let mut spans = VecDeque::new();
    let mut offset = 0;
    for (index, (tensor, wanted)) in tensors.iter().zip(wanted).enumerate() {
        let misplaced = || bad(format!("the offsets of tensor {} are wrong", tensor.name));
        let (start, end) = tensor.data_offsets;
        let bytes_left = end.checked_sub(start).filter(|_| start == offset).ok_or_else(misplaced)?;
        let float = wanted.then(|| Float::of(tensor)).transpose()?;
        let size = |float: Float| tensor.shape.iter().try_fold(float.bytes() as u64, |size, &n| size.checked_mul(n));
        if float.is_some_and(|float| size(float) != Some(bytes_left)) {
            return Err(misplaced());
        }
        if bytes_left > 0 {
            spans.push_back(Span { index, bytes_left, float });
        }
        offset = end;
    }
    Ok(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Collected(Vec<Vec<f32>>);

    impl Visitor for Collected {
        fn plan(&mut self, tensors: &[Tensor]) -> Result<Vec<bool>, Error> {
            self.0 = vec![Vec::new(); tensors.len()];
            Ok(tensors.iter().map(|tensor| tensor.name != "mask").collect())
        }

        fn values(&mut self, index: usize, values: &[f32]) -> Result<(), Error> {
            self.0[index].extend(values);
            Ok(())
        }
    }

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
    }

    fn read(bytes: &[u8], chunk: usize) -> Result<Vec<Vec<f32>>, Error> {
        let (mut reader, mut collected) = (Reader::default(), Collected::default());
        bytes.chunks(chunk).try_for_each(|chunk| reader.feed(chunk, &mut collected))?;
        reader.finish().map(|()| collected.0)
    }

    fn mixed() -> Vec<u8> {
        let header = r#"{"__metadata__": {"format": "pt"},
            "z": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
            "mask": {"dtype": "BOOL", "shape": [3], "data_offsets": [8, 11]},
            "y": {"dtype": "F16", "shape": [1, 2], "data_offsets": [11, 15]},
            "x": {"dtype": "BF16", "shape": [1], "data_offsets": [15, 17]}}  "#;
        file(header, &[0, 0, 0xc0, 0x3f, 0, 0, 0, 0xc0, 1, 0, 1, 0, 0x3c, 0, 0xb8, 0x40, 0x40])
    }

    #[test]
    fn reads_three_float_types_in_chunks_of_any_size() {
        let bytes = mixed();
        for chunk in 1..=bytes.len() {
            assert_eq!(read(&bytes, chunk).unwrap(), [vec![1.5, -2.0], vec![], vec![1.0, -0.5], vec![3.0]]);
        }
    }

    #[test]
    fn a_cut_at_any_byte_is_reported() {
        let bytes = mixed();
        for length in 1..bytes.len() {
            assert!(read(&bytes[..length], 7).unwrap_err().to_string().contains("cut short"));
        }
    }

    #[test]
    fn names_what_is_wrong() {
        let tensor = |body: &str| file(&format!(r#"{{"w": {{{body}}}}}"#), &[0; 8]);
        for (bytes, cause) in [
            (b"<!DOCTYPE html>".to_vec(), "web page"),
            (b"version https://git-lfs.github.com/spec/v1".to_vec(), "Git LFS"),
            (b"PK\x03\x04 a zipped PyTorch checkpoint".to_vec(), "not a safetensors file"),
            (vec![0; 64], "not a safetensors file"),
            (Vec::new(), "empty"),
            (file("{oops", &[]), "header is damaged"),
            ([mixed(), vec![0]].concat(), "after its last tensor"),
            (tensor(r#""dtype": "F32", "shape": [3], "data_offsets": [0, 8]"#), "offsets"),
            (tensor(r#""dtype": "F32", "shape": [1], "data_offsets": [4, 8]"#), "offsets"),
            (tensor(r#""dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]"#), "offsets"),
            (tensor(r#""dtype": "F64", "shape": [1], "data_offsets": [0, 8]"#), "F64"),
        ] {
            let message = read(&bytes, 5).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
