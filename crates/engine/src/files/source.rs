//! How the engine asks for a model's files, wherever the caller keeps them.

use std::collections::HashMap;

use photofinish_protocol::ModelFile;

use crate::Error;
use crate::files::tensors::{HeaderBuffer, Parser};

/// The most that a file of JSON or a template may hold. Parsed, JSON can take thirty times its
/// size.
fn max_bytes(name: &str) -> usize {
    if name == ModelFile::Tokenizer.name() {
        64 << 20
    } else {
        4 << 20
    }
}

/// Does some work that reads files again, for as long as it finds a damaged stored one. `tell`
/// hears of each.
pub async fn repairing<T>(
    mut work: impl AsyncFnMut() -> Result<T, Error>,
    tell: impl Fn(String),
) -> Result<T, Error> {
    /// More than the files that a model has in all but the rarest case.
    const REPAIRS: usize = 8;
    let mut repairs = 0..REPAIRS;
    loop {
        match work().await {
            Err(Error::Stored { file, cause }) if repairs.next().is_some() => tell(format!(
                "The stored {file} was damaged ({cause}), so it is downloaded again."
            )),
            outcome => return outcome,
        }
    }
}

/// Takes a file's bytes as they arrive.
pub trait Consumer {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Says whether what was fed is a whole, usable file.
    fn end(&mut self) -> Result<(), Error>;
}

/// A folder, or a hub with a cache.
pub trait Files {
    /// Feeds the whole file, then calls `end`. A download is kept only if both succeed.
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error>;

    /// Whether the file can be read without a download.
    async fn holds(&mut self, name: &str) -> bool;

    /// The name of the model's one file, if that is GGUF.
    fn gguf(&self) -> Option<String>;
}

struct Whole<'a, T, F> {
    name: &'a str,
    bytes: Vec<u8>,
    parse: F,
    parsed: Option<T>,
}

impl<T, F: Fn(&[u8]) -> Result<T, Error>> Consumer for Whole<'_, T, F> {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.bytes.len() + bytes.len() > max_bytes(self.name) {
            return Err(Error::bad_file(
                self.name,
                format!("it is over the limit of {} MiB", max_bytes(self.name) >> 20),
            ));
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn end(&mut self) -> Result<(), Error> {
        // Editors on Windows put a byte-order mark before JSON.
        self.parsed = Some((self.parse)(
            self.bytes
                .strip_prefix(b"\xef\xbb\xbf")
                .unwrap_or(&self.bytes),
        )?);
        Ok(())
    }
}

fn unread(name: &str) -> Error {
    Error::bad_file(name, "it was not read to its end")
}

pub async fn read_whole<T>(
    files: &mut impl Files,
    name: impl AsRef<str>,
    parse: impl Fn(&[u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut whole = Whole {
        name: name.as_ref(),
        bytes: Vec::new(),
        parse,
        parsed: None,
    };
    files.read(name.as_ref(), &mut whole).await?;
    whole.parsed.ok_or_else(|| unread(name.as_ref()))
}

/// `None` for a file that does not exist.
pub fn optional<T>(read: Result<T, Error>) -> Result<Option<T>, Error> {
    read.map(Some).or_else(|error| {
        if error.is_missing() {
            Ok(None)
        } else {
            Err(error)
        }
    })
}

/// A file that a model can do without. One that is damaged or refused is an error.
///
/// It is read before the file `next`. So a stored model that has `next` and lacks this one has
/// none, and needs no hub.
pub async fn read_extra<T>(
    files: &mut impl Files,
    (file, next): (ModelFile, ModelFile),
    parse: impl Fn(&[u8]) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let has_next = files.holds(next.name()).await
        || (next == ModelFile::Tokenizer && files.holds(ModelFile::WordPieces.name()).await);
    if has_next && !files.holds(file.name()).await {
        return Ok(None);
    }
    match optional(read_whole(files, file, parse).await) {
        Err(error) if error.may_mean_absent() && hides_absence(files).await => Ok(None),
        read => read,
    }
}

/// Some hosts answer for any file that they lack with 403, or with a web page.
async fn hides_absence(files: &mut impl Files) -> bool {
    const ABSENT: &str = "no-such-file.json";
    let refuse = |bytes: &[u8]| Err::<(), _>(Error::unparsed(ABSENT, bytes, "it exists"));
    read_whole(files, ABSENT, refuse)
        .await
        .is_err_and(|error| error.may_mean_absent())
}

/// Stops the reading once it has the header.
struct Peek<T>(HeaderBuffer<T>, Option<T>);

impl<T> Consumer for Peek<T> {
    fn feed(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        self.1 = self.0.feed(&mut bytes)?;
        if self.1.is_some() {
            Err(Error::Stopped)
        } else {
            Ok(())
        }
    }

    fn end(&mut self) -> Result<(), Error> {
        self.1 = Some(self.0.end()?);
        Err(Error::Stopped)
    }
}

pub async fn read_header<T>(
    files: &mut impl Files,
    name: &str,
    parse: Parser<T>,
) -> Result<T, Error> {
    let mut peek = Peek(HeaderBuffer::new(name, parse), None);
    let read = files.read(name, &mut peek).await;
    peek.1
        .ok_or_else(|| read.err().unwrap_or_else(|| unread(name)))
}

/// Files in memory, by name.
impl Files for HashMap<String, Vec<u8>> {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        consumer.feed(
            self.get(name)
                .ok_or_else(|| Error::Missing(name.to_owned()))?,
        )?;
        consumer.end()
    }

    async fn holds(&mut self, name: &str) -> bool {
        self.contains_key(name)
    }

    fn gguf(&self) -> Option<String> {
        self.keys()
            .find(|name| photofinish_protocol::is_gguf(name))
            .cloned()
    }
}
