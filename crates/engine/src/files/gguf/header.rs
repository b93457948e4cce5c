//! Reads the header of a GGUF file: typed metadata, then where each tensor lies.

use serde_json::{Map, Value};

use crate::Error;
use crate::Format;
use crate::files::tensors::{Header, MAX_DIMENSIONS, MAX_TENSORS, Parsed, Tensor};

pub const MAGIC: &[u8; 4] = b"GGUF";
pub const ALIGNMENT: u64 = 32;

const MAX_HEADER_BYTES: usize = 64 << 20;
const MAX_VALUES: u64 = 4 << 20;
const MAX_NESTING: usize = 4;

fn format(number: u32) -> Result<Format, String> {
    Format::find(|format| format.gguf_type() == number).ok_or_else(|| match number {
        19 | 29 => "IQ1".to_owned(),
        16 | 17 | 22 => "IQ2".to_owned(),
        18 | 21 => "IQ3".to_owned(),
        34 | 35 => "TQ".to_owned(),
        _ => format!("no. {number}"),
    })
}

pub type Gguf = (Map<String, Value>, Header);

enum ParseError {
    /// The bytes so far end here.
    Short,
    Bad(String),
}

struct Cursor<'a> {
    rest: &'a [u8],
    values_left: u64,
    lists: Lists,
}

/// What becomes of the metadata's lists, which hold a whole vocabulary.
#[derive(Clone, Copy, PartialEq)]
enum Lists {
    Kept,
    Skipped,
}

/// The kinds of value that have no fixed length.
const TEXT: u32 = 8;
const LIST: u32 = 9;

impl<'a> Cursor<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], ParseError> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(ParseError::Short)?;
        self.rest = rest;
        Ok(*taken)
    }

    fn word(&mut self) -> Result<u32, ParseError> {
        self.take().map(u32::from_le_bytes)
    }

    fn count(&mut self, limit: u64, what: &str) -> Result<u64, ParseError> {
        match u64::from_le_bytes(self.take()?) {
            count if count > limit => Err(ParseError::Bad(format!(
                "its header has more {what} than the limit allows"
            ))),
            count => Ok(count),
        }
    }

    fn bytes(&mut self) -> Result<&'a [u8], ParseError> {
        let length = self.count(MAX_HEADER_BYTES as u64, "text")? as usize;
        self.rest.split_off(..length).ok_or(ParseError::Short)
    }

    fn text(&mut self) -> Result<String, ParseError> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    fn list(&mut self, depth: usize) -> Result<Value, ParseError> {
        let kind = self.word()?;
        let mut items = Vec::new();
        for _ in 0..self.value_count()? {
            match self.lists {
                Lists::Kept => items.push(self.value(kind, depth + 1)?),
                Lists::Skipped if kind == TEXT => _ = self.bytes()?,
                Lists::Skipped => _ = self.value(kind, depth + 1)?,
            }
        }
        Ok(items.into())
    }

    /// Counts values against the limit before any memory is taken for them.
    fn value_count(&mut self) -> Result<u64, ParseError> {
        let count = self.count(self.values_left, "values")?;
        self.values_left -= count;
        Ok(count)
    }

    fn value(&mut self, kind: u32, depth: usize) -> Result<Value, ParseError> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.take()?).into(),
            1 => i8::from_le_bytes(self.take()?).into(),
            2 => u16::from_le_bytes(self.take()?).into(),
            3 => i16::from_le_bytes(self.take()?).into(),
            4 => self.word()?.into(),
            5 => i32::from_le_bytes(self.take()?).into(),
            6 => f64::from(f32::from_le_bytes(self.take()?)).into(),
            7 => (self.take()? != [0]).into(),
            TEXT => self.text()?.into(),
            LIST if depth == MAX_NESTING => {
                return Err(ParseError::Bad("its metadata is nested too deeply".into()));
            }
            LIST => self.list(depth)?,
            10 => u64::from_le_bytes(self.take()?).into(),
            11 => i64::from_le_bytes(self.take()?).into(),
            12 => f64::from_le_bytes(self.take()?).into(),
            _ => {
                return Err(ParseError::Bad(format!(
                    "its header is damaged (a value of type {kind})"
                )));
            }
        })
    }

    fn tensor(&mut self) -> Result<Tensor, ParseError> {
        let name = self.text()?;
        let damaged = || ParseError::Bad(format!("the shape of its tensor {name} is wrong"));
        let dimensions @ ..=MAX_DIMENSIONS = self.word()? as usize else {
            return Err(damaged());
        };
        let mut shape = (0..dimensions)
            .map(|_| self.take().map(u64::from_le_bytes))
            .collect::<Result<Vec<_>, _>>()?;
        shape.reverse();
        let format = format(self.word()?);
        let bytes = format
            .as_ref()
            .map_or(Some(0), |format| format.tensor_bytes(&shape))
            .ok_or_else(damaged)?;
        Ok(Tensor {
            name,
            format,
            shape,
            offset: u64::from_le_bytes(self.take()?),
            bytes,
        })
    }
}

fn read(start: &[u8], lists: Lists) -> Result<Gguf, ParseError> {
    let mut cursor = Cursor {
        rest: start,
        values_left: MAX_VALUES,
        lists,
    };
    let magic = cursor.take()?;
    let version = cursor.word()?;
    match version {
        _ if magic != *MAGIC => return Err(ParseError::Bad("it is not a GGUF file".into())),
        2 | 3 => {}
        _ if version.swap_bytes() <= 3 => {
            return Err(ParseError::Bad("it is a big-endian GGUF file".into()));
        }
        _ => {
            return Err(ParseError::Bad(format!(
                "it is in version {version} of GGUF, and only 2 and 3 can be read"
            )));
        }
    }
    let tensor_count = cursor.count(MAX_TENSORS as u64, "tensors")?;
    let mut metadata = Map::new();
    for _ in 0..cursor.value_count()? {
        let key = cursor.text()?;
        let kind = cursor.word()?;
        metadata.insert(key, cursor.value(kind, 0)?);
    }
    let tensors = (0..tensor_count)
        .map(|_| cursor.tensor())
        .collect::<Result<_, _>>()?;
    let alignment = metadata
        .get("general.alignment")
        .map_or(Some(ALIGNMENT), Value::as_u64);
    let alignment = alignment.filter(|alignment| (1..=1 << 20).contains(alignment));
    let alignment =
        alignment.ok_or_else(|| ParseError::Bad("its general.alignment is wrong".into()))?;
    let bytes = (start.len() - cursor.rest.len()).next_multiple_of(alignment as usize);
    if bytes > start.len() {
        Err(ParseError::Short)
    } else {
        Ok((
            metadata,
            Header {
                bytes,
                tensors,
                alignment,
            },
        ))
    }
}

/// A header does not say how long it is, so each try gets twice the bytes of the last.
fn try_to_read(file: &str, start: &[u8], lists: Lists) -> Result<Parsed<Gguf>, Error> {
    match read(start, lists) {
        Ok(gguf) => Ok(Parsed::Whole(gguf)),
        Err(ParseError::Short) if start.len() < MAX_HEADER_BYTES => {
            Ok(Parsed::Needs((start.len() * 2).max(64)))
        }
        Err(ParseError::Short) => Err(Error::bad_file(
            file,
            format!(
                "its header is over the limit of {} MiB",
                MAX_HEADER_BYTES >> 20
            ),
        )),
        Err(ParseError::Bad(cause)) => Err(Error::unparsed(file, start, cause)),
    }
}

pub fn parse(file: &str, start: &[u8]) -> Result<Parsed<Gguf>, Error> {
    match parse_tensors(file, start)? {
        Parsed::Whole(_) => try_to_read(file, start, Lists::Kept),
        Parsed::Needs(bytes) => Ok(Parsed::Needs(bytes)),
    }
}

pub fn parse_tensors(file: &str, start: &[u8]) -> Result<Parsed<Header>, Error> {
    Ok(match try_to_read(file, start, Lists::Skipped)? {
        Parsed::Whole((_, header)) => Parsed::Whole(header),
        Parsed::Needs(bytes) => Parsed::Needs(bytes),
    })
}
