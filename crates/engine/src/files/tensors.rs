//! Reads a file of tensors from bytes as they arrive, and holds none of them for long.
//!
//! The crates for safetensors and GGUF need the whole file, or one that can seek, which is what
//! this avoids.

use std::collections::VecDeque;

use crate::Error;
use crate::Format;

pub const MAX_TENSORS: usize = 1 << 16;
pub const MAX_DIMENSIONS: usize = 8;

#[derive(Clone, Debug)]
pub struct Tensor {
    pub name: String,
    /// Or the name of a type that is not implemented.
    pub format: Result<Format, String>,
    /// The length of a row comes last.
    pub shape: Vec<u64>,
    /// From the end of the header.
    pub offset: u64,
    pub bytes: u64,
}

impl Tensor {
    pub fn format(&self) -> Result<Format, Error> {
        self.format.clone().map_err(|format| Error::UnknownFormat {
            format,
            tensor: self.name.clone(),
        })
    }
}

#[derive(Clone)]
pub struct Header {
    pub bytes: usize,
    pub tensors: Vec<Tensor>,
    /// Each tensor is padded to a multiple of this.
    pub alignment: u64,
}

pub enum Parsed<T> {
    Whole(T),
    /// Try again with this many bytes, or with all that the file has.
    Needs(usize),
}

/// Reads a header from the start of a file, given the file's name.
pub type Parser<T> = fn(&str, &[u8]) -> Result<Parsed<T>, Error>;

/// Gathers the start of a file until its header can be parsed.
pub struct HeaderBuffer<T> {
    file: String,
    parse: Parser<T>,
    bytes: Vec<u8>,
    needed: usize,
}

impl<T> HeaderBuffer<T> {
    pub fn new(file: &str, parse: Parser<T>) -> Self {
        Self {
            file: file.to_owned(),
            parse,
            bytes: Vec::new(),
            needed: 1,
        }
    }

    /// Takes what it needs off the front of `bytes`.
    pub fn feed(&mut self, bytes: &mut &[u8]) -> Result<Option<T>, Error> {
        while !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(bytes.len().min(self.needed - self.bytes.len()));
            self.bytes.extend_from_slice(taken);
            *bytes = rest;
            if self.bytes.len() == self.needed {
                match (self.parse)(&self.file, &self.bytes)? {
                    Parsed::Whole(header) => return Ok(Some(header)),
                    Parsed::Needs(needed) => self.needed = needed,
                }
            }
        }
        Ok(None)
    }

    pub fn end(&self) -> Result<T, Error> {
        match (self.parse)(&self.file, &self.bytes)? {
            Parsed::Whole(header) => Ok(header),
            Parsed::Needs(_) => Err(Error::unparsed(
                &self.file,
                &self.bytes,
                "it is cut short inside its header",
            )),
        }
    }
}

/// Takes what the reader finds.
pub trait Visitor {
    /// Sees every tensor before any data.
    fn plan(&mut self, tensors: &[Tensor]) -> Result<(), Error>;

    /// The next bytes of `tensors[index]`. Tensors come whole, one after another.
    fn data(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error>;
}

/// Bytes that are still to come: a tensor's, or padding.
struct Span {
    tensor: Option<usize>,
    bytes_left: u64,
}

pub struct Reader {
    start: HeaderBuffer<Header>,
    /// `None` until the header is read.
    spans: Option<VecDeque<Span>>,
}

impl Reader {
    pub fn new(file: &str, parse: Parser<Header>) -> Self {
        Self {
            start: HeaderBuffer::new(file, parse),
            spans: None,
        }
    }

    fn bad(&self, cause: impl ToString) -> Error {
        Error::bad_file(&self.start.file, cause)
    }

    pub fn feed(&mut self, mut bytes: &[u8], visitor: &mut impl Visitor) -> Result<(), Error> {
        /// Bounds what a visitor holds, however large a chunk is.
        const SLICE: u64 = 64 << 10;
        while !bytes.is_empty() {
            let Some(spans) = &mut self.spans else {
                if let Some(header) = self.start.feed(&mut bytes)? {
                    self.begin(header, visitor)?;
                }
                continue;
            };
            let Some(span) = spans.front_mut() else {
                return Err(self.bad("it goes on after its last tensor"));
            };
            let (taken, rest) =
                bytes.split_at(bytes.len().min(span.bytes_left.min(SLICE) as usize));
            span.tensor
                .map(|index| visitor.data(index, taken))
                .transpose()?;
            span.bytes_left -= taken.len() as u64;
            spans.pop_front_if(|span| span.bytes_left == 0);
            bytes = rest;
        }
        Ok(())
    }

    /// Fails unless the whole file has been fed.
    pub fn end(&mut self, visitor: &mut impl Visitor) -> Result<(), Error> {
        if self.spans.is_none() {
            self.begin(self.start.end()?, visitor)?;
        }
        match self
            .spans
            .iter()
            .flatten()
            .filter_map(|span| span.tensor.and(Some(span.bytes_left)))
            .sum::<u64>()
        {
            0 => Ok(()),
            missing => Err(self.bad(format!("it is cut short by {missing} bytes"))),
        }
    }

    fn begin(&mut self, mut header: Header, visitor: &mut impl Visitor) -> Result<(), Error> {
        header
            .tensors
            .sort_by_key(|tensor| (tensor.offset, tensor.bytes));
        visitor.plan(&header.tensors)?;
        let mut spans = VecDeque::new();
        let mut offset = 0;
        for (index, tensor) in header.tensors.iter().enumerate() {
            let is_sized = tensor
                .format
                .iter()
                .all(|format| format.tensor_bytes(&tensor.shape) == Some(tensor.bytes));
            let padded = tensor.bytes.checked_next_multiple_of(header.alignment);
            let end = padded
                .and_then(|padded| padded.checked_add(offset))
                .filter(|_| is_sized && tensor.offset == offset);
            let end = end.ok_or_else(|| {
                self.bad(format!("the offsets of tensor {} are wrong", tensor.name))
            })?;
            let both = [
                (Some(index), tensor.bytes),
                (None, end - offset - tensor.bytes),
            ];
            spans.extend(
                both.into_iter()
                    .filter(|span| span.1 > 0)
                    .map(|(tensor, bytes_left)| Span { tensor, bytes_left }),
            );
            offset = end;
        }
        self.spans = Some(spans);
        let gathered = std::mem::take(&mut self.start.bytes);
        self.feed(&gathered[header.bytes..], visitor)
    }
}
