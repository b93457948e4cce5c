//! Checks a download against its pinned size and SHA-256 while it streams.

use photofinish_protocol::{FetchError, Pin, RemoteFile};
use sha2::{Digest, Sha256};

use crate::{Consumer, Error};

/// Takes a file, and gives its size and SHA-256.
#[derive(Default)]
pub struct Fingerprint {
    hasher: Sha256,
    bytes: u64,
}

impl Fingerprint {
    pub fn pin(&self) -> Pin {
        Pin {
            bytes: self.bytes,
            sha256: hex(&self.hasher.clone().finalize()),
        }
    }
}

impl Consumer for Fingerprint {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.bytes += bytes.len() as u64;
        self.hasher.update(bytes);
        Ok(())
    }

    fn end(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// Stands between a download and its consumer.
pub struct Verifier<'a> {
    file: &'a RemoteFile,
    pin: Option<Pin>,
    consumer: &'a mut dyn Consumer,
    seen: Fingerprint,
}

impl<'a> Verifier<'a> {
    pub fn new(file: &'a RemoteFile, consumer: &'a mut dyn Consumer) -> Self {
        Self {
            file,
            pin: file.pin.clone(),
            consumer,
            seen: Fingerprint::default(),
        }
    }

    /// For a file that the catalog does not pin.
    pub fn or_expecting(self, known: Option<Pin>) -> Self {
        Self {
            pin: self.pin.or(known),
            ..self
        }
    }

    pub(super) fn size(&self) -> Option<u64> {
        self.pin.as_ref().map(|pin| pin.bytes)
    }

    fn damaged(&self, cause: String) -> Error {
        FetchError::Damaged {
            file: self.file.name.clone(),
            cause,
        }
        .into()
    }

    /// A pinned file is known to be good, so a fault in it came from the download.
    fn blame(&self, error: Error) -> Error {
        match error {
            Error::BadFile { cause, .. } if self.file.pin.is_some() => self.damaged(cause),
            Error::Unsupported(what) if self.file.pin.is_some() => {
                self.damaged(format!("it asks for {what}"))
            }
            other => other,
        }
    }
}

impl Consumer for Verifier<'_> {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if let Some(pin) = &self.pin {
            self.seen.feed(bytes)?;
            if self.seen.bytes > pin.bytes {
                return Err(self.damaged(format!(
                    "it is longer than the expected {} bytes",
                    pin.bytes
                )));
            }
        }
        self.consumer.feed(bytes).map_err(|error| self.blame(error))
    }

    fn end(&mut self) -> Result<(), Error> {
        if let Some(pin) = &self.pin {
            if self.seen.bytes != pin.bytes {
                return Err(self.damaged(format!(
                    "it has {} bytes instead of {}",
                    self.seen.bytes, pin.bytes
                )));
            }
            if self.seen.pin().sha256 != pin.sha256 {
                return Err(self.damaged("its SHA-256 is not the one that was published".into()));
            }
        }
        self.consumer.end()
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The SHA-256 of `bytes` in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verify(bytes: &[u8]) -> Result<(), String> {
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad".into();
        let file = RemoteFile {
            name: "f".into(),
            url: String::new(),
            pin: Some(Pin { bytes: 3, sha256 }),
            parts: None,
        };
        let mut consumer = Fingerprint::default();
        let mut verifier = Verifier::new(&file, &mut consumer);
        let fed = bytes.chunks(2).try_for_each(|chunk| verifier.feed(chunk));
        fed.and_then(|()| verifier.end())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn accepts_only_the_pinned_bytes() {
        assert_eq!(verify(b"abc"), Ok(()));
        assert!(verify(b"abd").unwrap_err().contains("SHA-256"));
        assert!(verify(b"ab").unwrap_err().contains("2 bytes instead of 3"));
        assert!(verify(b"abcd").unwrap_err().contains("longer"));
    }
}
