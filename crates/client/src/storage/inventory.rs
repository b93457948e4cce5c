//! What a model needs downloaded, from where, and what this device already has of it.

use photofinish_protocol::hub::Choice;
use photofinish_protocol::store::{
    MANIFEST_KEY, Manifest, STAGED, UNFINISHED_KEY, cache_name, file_in, piece_key, staging_name,
};
use photofinish_protocol::{DEFAULT_HUB, ModelFile, ModelSource, RemoteFile, ShardIndex};

use super::{caches, hub};
use crate::scope;

pub const CHANGE: &str = "photofinish-stored";

#[derive(Clone, Debug, PartialEq)]
pub enum CacheStatus {
    /// The visitor's own files.
    Local,
    Stored,
    /// With the bytes to download, where they are known.
    Needed(Option<u64>),
    /// A repository without a model of its own, but with these GGUF files.
    Listed(Vec<Choice>),
    /// This page may store nothing.
    Unstorable,
}

/// A chosen file has the page's own origin.
pub fn origin(source: &ModelSource) -> String {
    let url = source.weights().map(|file| file.url).unwrap_or_default();
    scope::url(&url).map_or(url, |url| url.origin())
}

/// Neither the page's own origin nor the default hub, so the visitor is asked first.
pub fn is_foreign(source: &ModelSource) -> bool {
    let origin = origin(source);
    origin != DEFAULT_HUB
        && Some(origin) != scope::property(&scope::global("location"), "origin").as_string()
}

/// Whether loading it would contact its hub. A chat's template is fetched when it is first needed.
pub async fn needs_hub(source: &ModelSource, is_chat: bool) -> bool {
    (is_chat && source.gguf().is_none()) || !missing(source).await.is_empty()
}

/// Asks the hub for the sizes that the catalog does not have, unless the hub is foreign.
pub async fn status(source: &ModelSource) -> CacheStatus {
    if source.files.iter().any(RemoteFile::is_local) {
        return CacheStatus::Local;
    }
    if caches::names().await.is_none() {
        return CacheStatus::Unstorable;
    }
    let missing = missing(source).await;
    let mut bytes = Some(0);
    for file in &missing {
        let size = match &file.pin {
            Some(pin) => Some(pin.bytes),
            None if is_foreign(source) => None,
            None => hub::size(source, &file.url).await,
        };
        bytes = bytes.zip(size).map(|(bytes, size)| bytes + size);
    }
    if bytes.is_none()
        && !is_foreign(source)
        && let Some(index) = source.file(ModelFile::Index.name())
        && hub::size(source, &index.url).await.is_none()
        && let Some(choices) = hub::gguf_choices(source).await
    {
        return CacheStatus::Listed(choices);
    }
    if missing.is_empty() {
        CacheStatus::Stored
    } else {
        CacheStatus::Needed(bytes)
    }
}

/// The size of a model that is one GGUF file, where that can be known.
pub async fn gguf_bytes(source: &ModelSource) -> Option<u64> {
    let file = source.gguf().filter(|_| source.files.len() == 1)?;
    if let Some(pin) = &file.pin {
        return Some(pin.bytes);
    }
    match caches::manifest(&cache_name(file), MANIFEST_KEY).await {
        Some(stored) => Some(stored.pieces.into_iter().map(u64::from).sum()),
        None => hub::size(source, &file.url).await,
    }
}

/// Whether the cache holds a file of this model, or of its next version.
pub fn is_cache_of(source: &ModelSource, cache: &str) -> bool {
    file_in(cache, source, cache_name)
        .or_else(|| file_in(cache, source, staging_name))
        .is_some()
}

async fn cache_names(source: &ModelSource) -> Vec<String> {
    caches::names()
        .await
        .into_iter()
        .flatten()
        .filter(|cache| is_cache_of(source, cache))
        .collect()
}

/// Tells one stored copy of a model that can change from another.
pub async fn stored_version(source: &ModelSource) -> Vec<Manifest> {
    let mut manifests = Vec::new();
    if source.can_change() {
        for name in cache_names(source)
            .await
            .iter()
            .filter(|name| !name.starts_with(STAGED))
        {
            manifests.extend(caches::manifest(name, MANIFEST_KEY).await);
        }
    }
    manifests
}

/// Removes what a failed or cancelled download left behind, unless it `may_resume` from there.
/// Files without a pin are known to be good only as a set, so they go together.
pub async fn remove_unfinished(source: &ModelSource, may_resume: bool) {
    let missing = missing(source).await;
    let is_a_set = missing.iter().any(|file| file.pin.is_none());
    let is_unfinished = |name: &String| {
        is_a_set || name.starts_with(STAGED) || missing.iter().any(|file| cache_name(file) == *name)
    };
    let names: Vec<_> = cache_names(source)
        .await
        .into_iter()
        .filter(is_unfinished)
        .collect();
    for name in names.iter().filter(|_| may_resume) {
        if caches::manifest(name, UNFINISHED_KEY).await.is_some() {
            return;
        }
    }
    caches::delete(&names).await;
}

/// Tells the model lines, and the panel of stored models, that what is stored may have changed.
pub fn announce_change() {
    let _ = web_sys::Event::new(CHANGE)
        .map(|event| web_sys::window().map(|window| window.dispatch_event(&event)));
}

async fn missing(source: &ModelSource) -> Vec<RemoteFile> {
    let mut files = source.basic_files();
    if let Some(index) = stored_index(source).await {
        files.pop();
        files.extend(
            index
                .shards()
                .into_iter()
                .filter_map(|shard| source.file(shard)),
        );
    }
    if let Some(list) = source.file(ModelFile::WordPieces.name())
        && caches::manifest(&cache_name(&list), MANIFEST_KEY)
            .await
            .is_some()
    {
        files.retain(|file| file.name != ModelFile::Tokenizer.name());
    }
    let mut missing = Vec::new();
    for file in files {
        if caches::manifest(&cache_name(&file), MANIFEST_KEY)
            .await
            .is_none()
        {
            missing.push(file);
        }
    }
    missing
}

/// An index is far smaller than one piece.
async fn stored_index(source: &ModelSource) -> Option<ShardIndex> {
    let cache = cache_name(&source.file(ModelFile::Index.name())?);
    ShardIndex::parse(caches::text(&cache, &piece_key(0)).await?.as_bytes()).ok()
}
