//! Reads a model's three files from wherever the caller keeps them.

use photofinish_protocol::{ModelFile, Precision};

use crate::loader::Loader;
use crate::{Decoder, Device, Error, Lane, Tokenizer};

/// The most that `config.json` or `tokenizer.json` may hold.
const MAX_JSON_BYTES: usize = 64 << 20;

/// Takes a file's bytes as they arrive.
pub trait Consumer {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Says whether what was fed is a whole, usable file.
    fn end(&mut self) -> Result<(), Error>;
}

/// A folder, or a hub with a cache.
pub trait Files {
    /// Feeds the whole file, then calls `end`. A download is kept only if both succeed.
    async fn read(&mut self, file: ModelFile, consumer: &mut impl Consumer) -> Result<(), Error>;
}

/// All of a model but its weights.
#[derive(Clone)]
pub struct Description {
    pub decoder: Decoder,
    pub tokenizer: Tokenizer,
}

impl Description {
    pub async fn read(files: &mut impl Files) -> Result<Self, Error> {
        let decoder = read_whole(files, ModelFile::Config, Decoder::from_config).await?;
        let tokenizer = read_whole(files, ModelFile::Tokenizer, |bytes| {
            let tokenizer = Tokenizer::from_json(bytes)?;
            let (tokens, rows) = (tokenizer.vocabulary(), decoder.vocabulary);
            if tokens > rows {
                let cause = format!("it belongs to another model, as it has {tokens} tokens and this model {rows}");
                return Err(Error::bad_file(ModelFile::Tokenizer, cause));
            }
            Ok(tokenizer)
        })
        .await?;
        Ok(Self { decoder, tokenizer })
    }

    /// Streams the weights onto the device.
    pub async fn load<D: Device>(
        self,
        files: &mut impl Files,
        device: D,
        precision: Precision,
    ) -> Result<Lane<D::Backend>, Error> {
        let mut loader = Loader::new(device, self.decoder, precision);
        files.read(ModelFile::Weights, &mut loader).await?;
        let backend = loader.finish(&self.tokenizer).await?;
        Ok(Lane { backend, tokenizer: self.tokenizer })
    }
}

struct Whole<T, F> {
    file: ModelFile,
    bytes: Vec<u8>,
    parse: F,
    parsed: Option<T>,
}

impl<T, F: Fn(&[u8]) -> Result<T, Error>> Consumer for Whole<T, F> {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.bytes.len() + bytes.len() > MAX_JSON_BYTES {
            return Err(Error::bad_file(self.file, format!("it is over the limit of {} MiB", MAX_JSON_BYTES >> 20)));
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn end(&mut self) -> Result<(), Error> {
        // Editors on Windows put a byte-order mark before JSON.
        self.parsed = Some((self.parse)(self.bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.bytes))?);
        Ok(())
    }
}

async fn read_whole<T>(
    files: &mut impl Files,
    file: ModelFile,
    parse: impl Fn(&[u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut whole = Whole { file, bytes: Vec::new(), parse, parsed: None };
    files.read(file, &mut whole).await?;
    whole.parsed.ok_or_else(|| Error::bad_file(file, "it was not read to its end"))
}

/// The files in memory, in the order of `ModelFile::ALL`.
impl Files for [Vec<u8>; 3] {
    async fn read(&mut self, file: ModelFile, consumer: &mut impl Consumer) -> Result<(), Error> {
        consumer.feed(&self[file as usize])?;
        consumer.end()
    }
}
