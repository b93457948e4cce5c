//! The header of a safetensors file.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess};

use crate::Error;
use crate::Format;
use crate::files::tensors::{Header, MAX_DIMENSIONS, MAX_TENSORS, Parsed, Tensor};

const MAX_HEADER_BYTES: u64 = 16 << 20;
const LENGTH_BYTES: usize = 8;

#[derive(Deserialize)]
struct TensorHeader {
    dtype: String,
    #[serde(deserialize_with = "shape")]
    shape: Vec<u64>,
    data_offsets: (u64, u64),
}

// The two visitors count as they read, so that nothing is allocated for what is over a limit.

struct Dimensions;

fn shape<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u64>, D::Error> {
    json.deserialize_seq(Dimensions)
}

impl<'de> de::Visitor<'de> for Dimensions {
    type Value = Vec<u64>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a shape")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sizes: A) -> Result<Vec<u64>, A::Error> {
        let shape: Vec<u64> = std::iter::from_fn(|| sizes.next_element().transpose())
            .take(MAX_DIMENSIONS + 1)
            .collect::<Result<_, _>>()?;
        let too_many = || {
            de::Error::custom(format!(
                "a tensor is over the limit of {MAX_DIMENSIONS} dimensions"
            ))
        };
        if shape.len() > MAX_DIMENSIONS {
            Err(too_many())
        } else {
            Ok(shape)
        }
    }
}

struct Tensors;

impl<'de> de::Visitor<'de> for Tensors {
    type Value = Vec<Tensor>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a map of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Vec<Tensor>, A::Error> {
        let mut tensors = Vec::new();
        while let Some(name) = entries.next_key::<String>()? {
            if name == "__metadata__" {
                entries.next_value::<IgnoredAny>()?;
                continue;
            }
            if tensors.len() == MAX_TENSORS {
                return Err(de::Error::custom(format!(
                    "it is over the limit of {MAX_TENSORS} tensors"
                )));
            }
            let TensorHeader {
                dtype,
                shape,
                data_offsets: (offset, end),
            } = entries.next_value()?;
            // The types of floats have the same names as in GGUF.
            let format = Format::find(|format| format.name() == dtype && !format.is_quantized())
                .ok_or(dtype);
            tensors.push(Tensor {
                name,
                format,
                shape,
                offset,
                bytes: end.saturating_sub(offset),
            });
        }
        Ok(tensors)
    }
}

pub fn parse(file: &str, start: &[u8]) -> Result<Parsed<Header>, Error> {
    let bytes = match start
        .first_chunk()
        .map(|&length| u64::from_le_bytes(length))
    {
        None => return Ok(Parsed::Needs(LENGTH_BYTES)),
        Some(length @ 2..=MAX_HEADER_BYTES) => LENGTH_BYTES + length as usize,
        Some(_) => {
            let cause = format!(
                "it is not a safetensors file, or its header is over the limit of {} MiB",
                MAX_HEADER_BYTES >> 20
            );
            return Err(Error::unparsed(file, start, cause));
        }
    };
    let Some(json) = start.get(LENGTH_BYTES..bytes) else {
        return Ok(Parsed::Needs(bytes));
    };
    let mut json = serde_json::Deserializer::from_slice(json);
    let tensors = json
        .deserialize_map(Tensors)
        .and_then(|tensors| json.end().map(|()| tensors));
    let tensors = tensors
        .map_err(|cause| Error::bad_file(file, format!("its header is damaged ({cause})")))?;
    Ok(Parsed::Whole(Header {
        bytes,
        tensors,
        alignment: 1,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tensors::{Reader, Visitor};

    /// The format and the bytes of each tensor but the mask.
    #[derive(Default)]
    struct Collected(Vec<Option<(Format, Vec<u8>)>>);

    impl Visitor for Collected {
        fn plan(&mut self, tensors: &[Tensor]) -> Result<(), Error> {
            for tensor in tensors {
                let format = (tensor.name != "mask")
                    .then(|| tensor.format())
                    .transpose()?;
                self.0.push(format.map(|format| (format, Vec::new())));
            }
            Ok(())
        }

        fn data(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
            if let Some(tensor) = &mut self.0[index] {
                tensor.1.extend(bytes);
            }
            Ok(())
        }
    }

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [
            &(header.len() as u64).to_le_bytes(),
            header.as_bytes(),
            data,
        ]
        .concat()
    }

    fn read(bytes: &[u8], chunk: usize) -> Result<Vec<Vec<f32>>, Error> {
        let mut reader = Reader::new("f", parse);
        let mut collected = Collected::default();
        bytes
            .chunks(chunk)
            .try_for_each(|chunk| reader.feed(chunk, &mut collected))?;
        reader.end(&mut collected)?;
        let mut values = vec![Vec::new(); collected.0.len()];
        for (tensor, values) in collected.0.iter().zip(&mut values) {
            if let Some((format, bytes)) = tensor {
                format.decode(bytes, values);
            }
        }
        Ok(values)
    }

    fn mixed() -> Vec<u8> {
        let header = r#"{"__metadata__": {"format": "pt"},
            "z": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
            "mask": {"dtype": "BOOL", "shape": [3], "data_offsets": [8, 11]},
            "y": {"dtype": "F16", "shape": [1, 2], "data_offsets": [11, 15]},
            "x": {"dtype": "BF16", "shape": [1], "data_offsets": [15, 17]}}  "#;
        file(
            header,
            &[
                0, 0, 0xc0, 0x3f, 0, 0, 0, 0xc0, 1, 0, 1, 0, 0x3c, 0, 0xb8, 0x40, 0x40,
            ],
        )
    }

    #[test]
    fn reads_three_float_types_in_chunks_of_any_size() {
        let bytes = mixed();
        for chunk in 1..=bytes.len() {
            assert_eq!(
                read(&bytes, chunk).unwrap(),
                [vec![1.5, -2.0], vec![], vec![1.0, -0.5], vec![3.0]]
            );
        }
    }

    #[test]
    fn a_cut_at_any_byte_is_reported() {
        let bytes = mixed();
        for length in 1..bytes.len() {
            assert!(
                read(&bytes[..length], 7)
                    .unwrap_err()
                    .to_string()
                    .contains("cut short")
            );
        }
    }

    #[test]
    fn names_what_is_wrong() {
        let tensor = |body: &str| file(&format!(r#"{{"w": {{{body}}}}}"#), &[0; 8]);
        for (bytes, cause) in [
            (b"<!DOCTYPE html>".to_vec(), "web page"),
            (
                b"version https://git-lfs.github.com/spec/v1".to_vec(),
                "Git LFS",
            ),
            (
                b"PK\x03\x04 a zipped PyTorch checkpoint".to_vec(),
                "not a safetensors file",
            ),
            (vec![0; 64], "not a safetensors file"),
            (Vec::new(), "empty"),
            (file("{oops", &[]), "header is damaged"),
            ([mixed(), vec![0]].concat(), "after its last tensor"),
            (
                tensor(r#""dtype": "F32", "shape": [3], "data_offsets": [0, 8]"#),
                "offsets",
            ),
            (
                tensor(r#""dtype": "F32", "shape": [1], "data_offsets": [4, 8]"#),
                "offsets",
            ),
            (
                tensor(
                    r#""dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]"#,
                ),
                "offsets",
            ),
            (
                tensor(r#""dtype": "F64", "shape": [1], "data_offsets": [0, 8]"#),
                "F64",
            ),
        ] {
            let message = read(&bytes, 5).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
