//! A download that resumes, backs off and is verified, over the caller's network and storage.
//!
//! A resumed request starts a little before the end of what has come, and that overlap must match.
//! So a changed file, or a range that went wrong, is found also where a page may not read the
//! reply's headers.

mod lookups;
mod verifier;

pub use lookups::{PATIENCE_SECONDS, Standing, gguf_choices, standing};
use photofinish_protocol::hub::{Version, bare_tag};
use photofinish_protocol::store::Mark;
use photofinish_protocol::{FetchError, RemoteFile};
pub use verifier::{Fingerprint, Verifier, sha256};

use crate::{Consumer, Error};

/// In bytes.
pub const OVERLAP: usize = 64 << 10;

pub struct Response<Body> {
    pub status: u16,
    /// The `ETag`, or else `Last-Modified`.
    pub tag: Option<String>,
    pub length: Option<u64>,
    pub retry_after: Option<u32>,
    pub is_html: bool,
    pub body: Body,
}

/// An error is its cause in words. A silence that lasts too long is one.
pub trait Network {
    /// Dropping it ends the request.
    type Body;

    /// Follows redirects. Unless `from` is 0, it asks for the range that starts there.
    async fn get(&mut self, url: &str, from: u64) -> Result<Response<Self::Body>, String>;

    /// Like `get`, for only the headers of the uncompressed file. Where it can, it asks on the
    /// condition that the file no longer has this `ETag`.
    async fn head(&mut self, url: &str, etag: Option<&str>)
    -> Result<Response<Self::Body>, String>;

    /// The next bytes, decompressed. `None` at the end.
    async fn read(&mut self, body: &mut Self::Body) -> Result<Option<Vec<u8>>, String>;

    async fn wait(&mut self, seconds: u32, cause: &FetchError);

    fn report(&mut self, bytes: u64, total: Option<u64>);
}

/// What an earlier download left.
pub struct PartialDownload {
    pub mark: Mark,
    pub bytes: u64,
    /// Its end: at most `OVERLAP` bytes.
    pub tail: Vec<u8>,
}

/// Where a download is kept as it comes. If that fails, the download goes on without it.
pub trait DownloadStore {
    async fn partial(&mut self) -> Option<PartialDownload>;

    /// Feeds what an earlier download left, and does not call `end`.
    async fn replay(&mut self, consumer: &mut dyn Consumer) -> Result<(), Error>;

    async fn append(&mut self, bytes: &[u8], mark: &Mark);

    async fn clear(&mut self);
}

/// Feeds the whole file, and returns what the hub said of it. After an error, the store has only
/// what is worth resuming from.
pub async fn download(
    file: &RemoteFile,
    network: &mut impl Network,
    store: &mut impl DownloadStore,
    consumer: &mut dyn Consumer,
) -> Result<Version, Error> {
    let published = if file.pin.is_none() {
        lookups::published_pin(&file.url, network)
            .await
            .ok()
            .flatten()
    } else {
        None
    };
    let verifier = Verifier::new(file, consumer).or_expecting(published.clone());
    let urls = file.urls();
    let partial = store
        .partial()
        .await
        .filter(|left| left.mark.part < urls.len() && left.mark.start < left.bytes);
    if partial.is_none() {
        store.clear().await;
    }
    let is_stored = partial.is_some();
    let PartialDownload { mark, bytes, tail } = partial.unwrap_or(PartialDownload {
        mark: Mark::default(),
        bytes: 0,
        tail: Vec::new(),
    });
    let mut transfer = Transfer {
        file,
        network,
        store,
        verifier,
        mark,
        bytes,
        tail,
        is_stored,
    };
    let outcome = transfer.run(&urls).await;
    if outcome.as_ref().is_err_and(Error::spoils_the_download) {
        transfer.store.clear().await;
    }
    outcome.map(|tag| {
        published.map_or(
            Version {
                tag,
                ..Version::default()
            },
            Version::from,
        )
    })
}

struct Transfer<'a, N, S> {
    file: &'a RemoteFile,
    network: &'a mut N,
    store: &'a mut S,
    verifier: Verifier<'a>,
    mark: Mark,
    /// All that has come, and the end of that.
    bytes: u64,
    tail: Vec<u8>,
    /// Whether those bytes are an earlier download's, which the consumer has not had yet.
    is_stored: bool,
}

impl<N: Network, S: DownloadStore> Transfer<'_, N, S> {
    /// Returns the last reply's tag.
    async fn run(&mut self, urls: &[String]) -> Result<Option<String>, Error> {
        let mut failures = 0;
        let started_with = self.bytes;
        let mut tag = None;
        while let Some(url) = urls.get(self.mark.part) {
            let before = self.bytes;
            match self.attempt(url, self.mark.part + 1 == urls.len()).await {
                Ok(()) => {
                    tag = self.mark.tag.take();
                    self.mark.part += 1;
                    self.mark.start = self.bytes;
                }
                Err(Error::Fetch(FetchError::Changed { .. })) if self.is_stored => {
                    self.start_over().await
                }
                Err(error) if self.file.is_local() && error.is_missing() => {
                    Err(Error::Missing(self.file.name.clone()))?
                }
                Err(Error::Fetch(_)) if self.file.is_local() => Err(FetchError::Gone {
                    file: self.file.name.clone(),
                })?,
                Err(Error::Fetch(fault)) => {
                    failures = if self.bytes > before { 0 } else { failures };
                    let seconds = fault
                        .retry_wait(failures, self.bytes != started_with)
                        .ok_or_else(|| fault.clone())?;
                    self.network.wait(seconds, &fault).await;
                    failures += 1;
                }
                Err(other) => return Err(other),
            }
        }
        self.verifier.end().map(|()| tag)
    }

    async fn start_over(&mut self) {
        self.store.clear().await;
        self.mark = Default::default();
        self.bytes = 0;
        self.tail.clear();
        self.is_stored = false;
    }

    /// Reads one reply to its end.
    async fn attempt(&mut self, url: &str, is_last: bool) -> Result<(), Error> {
        let before = self.bytes;
        let overlap = self.overlap();
        let from = self.bytes - self.mark.start - overlap.len() as u64;
        let reply = self.network.get(url, from).await;
        let mut reply = reply.map_err(|cause| FetchError::Unreachable {
            url: url.to_owned(),
            cause,
        })?;
        let reply_start = self.start_of(&reply, url, from)?;
        self.check_tag(reply.tag.as_deref())?;
        let announced = reply
            .length
            .map(|length| self.mark.start + reply_start + length);
        let total = self.verifier.size().or(announced);
        self.read_body(&mut reply.body, from - reply_start, &overlap, total)
            .await?;

        // Without a Content-Length, a cut can look like the end.
        let is_short = self.verifier.size().is_some_and(|size| self.bytes < size);
        if is_last && is_short && before < self.bytes {
            return Err(self.interrupted("it ended early".into()));
        }
        Ok(())
    }

    /// The end of what has come of this part, which is asked for again.
    fn overlap(&self) -> Vec<u8> {
        let length = (self.bytes - self.mark.start).min(OVERLAP as u64) as usize;
        self.tail[self.tail.len().saturating_sub(length)..].to_vec()
    }

    /// Where in its part the reply starts. A server may ignore the range that was asked for.
    fn start_of(&self, reply: &Response<N::Body>, url: &str, from: u64) -> Result<u64, Error> {
        match reply.status {
            // A network's sign-in page must not cost what has come.
            200 if reply.is_html && self.bytes > 0 => {
                Err(self.interrupted("a web page came in its place".into()))
            }
            200 => Ok(0),
            206 => Ok(from),
            416 => Err(self.changed()),
            status => Err(Error::from(FetchError::Status {
                file: self.file.name.clone(),
                url: url.to_owned(),
                status,
                retry_after: reply.retry_after,
            })),
        }
    }

    /// A part's first reply gives the tag, which the later ones must have too.
    fn check_tag(&mut self, tag: Option<&str>) -> Result<(), Error> {
        // A hash has the last word, and the servers of one CDN can differ in their tags.
        let is_pinned = self.verifier.size().is_some();
        let Some(tag) = tag.filter(|_| !is_pinned).map(bare_tag) else {
            return Ok(());
        };
        if *self.mark.tag.get_or_insert_with(|| tag.clone()) != tag {
            return Err(self.changed());
        }
        Ok(())
    }

    /// Passes over `skip` bytes, expects the `overlap`, and takes the rest.
    async fn read_body(
        &mut self,
        body: &mut N::Body,
        mut skip: u64,
        mut overlap: &[u8],
        total: Option<u64>,
    ) -> Result<(), Error> {
        loop {
            let read = self.network.read(body).await;
            let Some(chunk) = read.map_err(|cause| self.interrupted(cause))? else {
                break;
            };
            let (skipped, rest) = chunk.split_at(skip.min(chunk.len() as u64) as usize);
            let (repeated, fresh) = rest.split_at(rest.len().min(overlap.len()));
            skip -= skipped.len() as u64;
            overlap = overlap
                .strip_prefix(repeated)
                .ok_or_else(|| self.changed())?;
            if skip == 0 && overlap.is_empty() {
                self.take(fresh).await?;
                // Compressed transfer makes a file longer than its Content-Length.
                let total = total.filter(|&total| total >= self.bytes);
                self.network.report(self.bytes, total);
            }
        }
        if !overlap.is_empty() {
            return Err(self.changed());
        }
        Ok(())
    }

    fn changed(&self) -> Error {
        let file = self.file.name.clone();
        FetchError::Changed { file }.into()
    }

    async fn take(&mut self, fresh: &[u8]) -> Result<(), Error> {
        if std::mem::take(&mut self.is_stored) {
            self.store.replay(&mut self.verifier).await?;
        }
        self.verifier.feed(fresh)?;
        self.store.append(fresh, &self.mark).await;
        self.bytes += fresh.len() as u64;
        self.tail
            .extend_from_slice(&fresh[fresh.len().saturating_sub(OVERLAP)..]);
        self.tail.drain(..self.tail.len().saturating_sub(OVERLAP));
        Ok(())
    }

    fn interrupted(&self, cause: String) -> Error {
        FetchError::Interrupted {
            file: self.file.name.clone(),
            received: self.bytes,
            cause,
        }
        .into()
    }
}
