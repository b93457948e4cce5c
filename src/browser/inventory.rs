//! What a model needs downloaded, from where, and what this device already has of it.

use js_sys::{Array, Promise};
use photofinish_protocol::hub::{Choice, Version, can_change};
use photofinish_protocol::store::{BY_URL, MANIFEST_KEY, Manifest, UNFINISHED_KEY, cache_name, piece_key};
use photofinish_protocol::{DEFAULT_HUB, ModelFile, ModelSource, RemoteFile, ShardIndex, is_gguf};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{CacheQueryOptions, CacheStorage, Response};

use super::{hub, scope};
use crate::state::form::WAY_OUT;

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

/// The form's hub as an absolute URL.
pub fn hub_url(hub: &str) -> Result<String, String> {
    let url = scope::url(hub.trim())
        .filter(|url| matches!(url.protocol().as_str(), "http:" | "https:"))
        .ok_or_else(|| format!("The hub must be an http or https address, not “{hub}”.{WAY_OUT}"))?;
    Ok(url.origin() + &url.pathname())
}

/// A chosen file has the page's own origin.
pub fn origin(source: &ModelSource) -> String {
    let url = source.weights().map(|file| file.url).unwrap_or_default();
    scope::url(&url).map_or(url, |url| url.origin())
}

/// Neither the page's own origin nor the default hub, so the visitor is asked first.
pub fn is_foreign(source: &ModelSource) -> bool {
    let origin = origin(source);
    origin != DEFAULT_HUB && Some(origin) != scope::property(&scope::global("location"), "origin").as_string()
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
    if async { JsFuture::from(caches()?.keys()).await.ok() }.await.is_none() {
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
    if missing.is_empty() { CacheStatus::Stored } else { CacheStatus::Needed(bytes) }
}

/// Whether the hub has another version of a stored file. A foreign hub is not asked.
pub async fn has_changed(source: &ModelSource) -> bool {
    let differs = async |name: &String| {
        let url = name.strip_prefix(BY_URL).filter(|url| can_change(url) && !is_foreign(source))?;
        let manifest: Manifest = serde_json::from_str(&hub::text(find_in(name, MANIFEST_KEY).await?).await?).ok()?;
        Some(
            hub::current_version(source, url)
                .await?
                .differs(&Version { bytes: Some(manifest.bytes()), ..manifest.version }),
        )
    };
    futures::future::join_all(cache_names(source).await.iter().map(differs)).await.contains(&Some(true))
}

/// The caches that hold, or could hold, a file of it.
async fn cache_names(source: &ModelSource) -> Vec<String> {
    let mut names: Vec<String> = source.files.iter().map(cache_name).collect();
    if let (Some(folder), Some(caches)) = (source.file("").map(|folder| cache_name(&folder)), caches()) {
        let all = JsFuture::from(caches.keys()).await.map(|all| Array::from(&all)).unwrap_or_default();
        let is_member =
            |name: &String| name.strip_prefix(&folder).is_some_and(|file| !file.contains('/') && !is_gguf(file));
        names.extend(all.iter().filter_map(|name| name.as_string()).filter(is_member));
    }
    names
}

pub async fn remove(source: &ModelSource) {
    delete(cache_names(source).await).await;
}

/// Removes what a failed or cancelled download left behind, unless it `may_resume` from there. Files without
/// a pin are known to be good only as a set, so they go together.
pub async fn remove_unfinished(source: &ModelSource, may_resume: bool) {
    let missing = missing(source).await;
    let is_a_set = missing.iter().any(|file| file.pin.is_none());
    let names = if is_a_set { cache_names(source).await } else { missing.iter().map(cache_name).collect() };
    for name in names.iter().filter(|_| may_resume) {
        if find_in(name, UNFINISHED_KEY).await.is_some() {
            return;
        }
    }
    delete(names).await;
}

/// Tells the model lines, and the panel in `www/page/stored.js`, that what is stored may have changed.
pub fn announce_change() {
    let _ = web_sys::Event::new(CHANGE).map(|event| web_sys::window().map(|window| window.dispatch_event(&event)));
}

async fn missing(source: &ModelSource) -> Vec<RemoteFile> {
    let mut files = source.basic_files();
    if let Some(index) = stored_index(source).await {
        files.pop();
        files.extend(index.shards().into_iter().filter_map(|shard| source.file(shard)));
    }
    let mut missing = Vec::new();
    for file in files {
        if find(&file, MANIFEST_KEY).await.is_none() {
            missing.push(file);
        }
    }
    missing
}

/// An index is far smaller than one piece.
async fn stored_index(source: &ModelSource) -> Option<ShardIndex> {
    let piece = find(&source.file(ModelFile::Index.name())?, &piece_key(0)).await?;
    ShardIndex::parse(hub::text(piece).await?.as_bytes()).ok()
}

/// `None` on a page that is not served securely.
fn caches() -> Option<CacheStorage> {
    Some(scope::global("caches")).filter(|caches| !caches.is_undefined()).map(JsCast::unchecked_into)
}

async fn find(file: &RemoteFile, key: &str) -> Option<Response> {
    find_in(&cache_name(file), key).await
}

async fn find_in(name: &str, key: &str) -> Option<Response> {
    // Opening a cache would create it, also one that has only just been removed.
    let options = CacheQueryOptions::new();
    options.set_cache_name(name);
    JsFuture::from(caches()?.match_with_str_and_options(key, &options)).await.ok()?.dyn_into().ok()
}

async fn delete(names: Vec<String>) {
    let Some(caches) = caches() else { return };
    // The browser takes requests in order. These are made at once, so no look at the store and no race comes between them.
    let removals: Array = names.iter().map(|name| caches.delete(name)).collect();
    // Whatever is left shows as stored, and can be removed again.
    let _ = JsFuture::from(Promise::all_settled(&removals)).await;
}
