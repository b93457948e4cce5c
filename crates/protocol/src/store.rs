//! The names under which a browser keeps model files: stored format version 1.
//!
//! Each file has a cache of its own in the Cache API. It holds the file in numbered pieces, and a
//! manifest that is written last, once the file is verified. Without a manifest the file is not
//! cached. Until then, the same manifest is under `UNFINISHED_KEY`, for a later download to go on
//! from. The next version of a stored file comes together in a cache beside it, and is moved in
//! once the whole model is there.

use serde::{Deserialize, Serialize};

use crate::hub::Version;
use crate::{ModelSource, RemoteFile, is_gguf};

// The Cache API takes only http(s) keys. `.invalid` never resolves, and no key is ever fetched.
pub const MANIFEST_KEY: &str = "https://photofinish.invalid/manifest";
pub const UNFINISHED_KEY: &str = "https://photofinish.invalid/unfinished";

pub const PIECES: &str = "https://photofinish.invalid/piece/";
/// Starts the keys of a lane's prepared weights, which lie in the cache of the file that they were
/// made from.
pub const PREPARED: &str = "https://photofinish.invalid/prepared/";

/// Each starts the names of one kind of cache: of a pinned file, of one that is known by its
/// address, and of the next version of that.
pub const BY_HASH: &str = "photofinish/v1/sha256/";
pub const BY_URL: &str = "photofinish/v1/url/";
pub const STAGED: &str = "photofinish/v1/next/";

/// The `BroadcastChannel` that tells every tab and worker the `stored_name` of a model that is
/// being removed.
pub const REMOVALS: &str = "photofinish/removals";

pub fn piece_key(index: usize) -> String {
    format!("{PIECES}{index}")
}

/// A pinned file is named by its content, so that it is downloaded once for all hubs.
pub fn cache_name(file: &RemoteFile) -> String {
    match &file.pin {
        Some(pin) => format!("{BY_HASH}{}", pin.sha256),
        None => format!("{BY_URL}{}", file.url),
    }
}

pub fn staging_name(file: &RemoteFile) -> String {
    format!("{STAGED}{}", file.url)
}

/// The file of this model that a cache holds, if it holds one. `naming` is one of the two functions
/// above.
pub fn file_in(
    cache: &str,
    source: &ModelSource,
    naming: fn(&RemoteFile) -> String,
) -> Option<RemoteFile> {
    let listed = source
        .files
        .iter()
        .find(|file| naming(file) == cache)
        .cloned();
    let in_folder = || {
        source.file(
            cache
                .rsplit('/')
                .next()
                .filter(|name| !is_gguf(without_query(name)))?,
        )
    };
    listed.or_else(|| in_folder().filter(|file| naming(file) == cache))
}

pub(crate) fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The length of each piece in bytes.
    pub pieces: Vec<u32>,
    /// The Adler-32 of each piece. A piece without one is taken as it is.
    #[serde(default)]
    pub sums: Vec<u32>,
    /// What the file is listed under.
    #[serde(default)]
    pub model: String,
    /// Only while it is unfinished.
    pub mark: Option<Mark>,
    /// What the hub said of it. It may say nothing.
    #[serde(default)]
    pub version: Version,
}

/// It finds damage as a SHA-256 would, at a small share of the time.
fn sum(piece: &[u8]) -> u32 {
    simd_adler32::adler32(&piece)
}

impl Manifest {
    pub fn add(&mut self, piece: &[u8]) {
        self.pieces.push(piece.len() as u32);
        self.sums.push(sum(piece));
    }

    pub fn is_piece(&self, index: usize, bytes: &[u8]) -> bool {
        self.pieces[index] as usize == bytes.len()
            && self
                .sums
                .get(index)
                .is_none_or(|&known| known == sum(bytes))
    }

    pub fn bytes(&self) -> u64 {
        self.pieces.iter().copied().map(u64::from).sum()
    }
}

/// Where an unfinished download is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Which of the file's addresses it is reading, and how many bytes the ones before had.
    pub part: usize,
    pub start: u64,
    /// What the server calls this version of it.
    pub tag: Option<String>,
}
