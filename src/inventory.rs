//! What a model needs downloaded, from where, and what this device already has of it.

use leptos::prelude::window;
use photofinish_protocol::store::{MANIFEST_KEY, cache_name};
use photofinish_protocol::{DEFAULT_HUB, ModelSource, RemoteFile};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Cache, CacheStorage, RequestInit, Response, Url};

/// A model, and the hub that it comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Supply {
    pub source: ModelSource,
    pub origin: String,
    /// Neither the page's own origin nor the default hub, so the visitor is asked first.
    pub is_foreign: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stock {
    Stored,
    /// With the bytes to download, where they are known.
    Needed(Option<u64>),
}

impl Supply {
    pub fn find(model: &str, hub: &str) -> Result<Self, String> {
        let location = window().location();
        let url = Url::new_with_base(hub.trim(), &location.href().unwrap_or_default())
            .ok()
            .filter(|url| matches!(url.protocol().as_str(), "http:" | "https:"))
            .ok_or_else(|| {
                format!("The hub must be an http or https address, not “{hub}”. Change it under Settings.")
            })?;
        let origin = url.origin();
        let source = ModelSource::resolve(model.trim(), &format!("{origin}{}", url.pathname()))
            .map_err(|error| format!("{error} Change it under Settings."))?;
        let is_foreign = origin != DEFAULT_HUB && Ok(&origin) != location.origin().as_ref();
        Ok(Self { source, origin, is_foreign })
    }

    pub async fn is_stored(&self) -> bool {
        self.missing().await.is_empty()
    }

    /// Asks the hub for the sizes that the catalog does not have, unless the hub is foreign.
    pub async fn stock(&self) -> Stock {
        let missing = self.missing().await;
        let mut bytes = Some(0);
        for file in &missing {
            let size = match &file.pin {
                Some(pin) => Some(pin.bytes),
                None if self.is_foreign => None,
                None => size_on_hub(file).await,
            };
            bytes = bytes.zip(size).map(|(bytes, size)| bytes + size);
        }
        if missing.is_empty() { Stock::Stored } else { Stock::Needed(bytes) }
    }

    pub async fn remove(&self) {
        remove(self.source.files()).await;
    }

    /// Removes what a failed or cancelled download left behind. Files without a pin are known to
    /// be good only as a set, so they go together.
    pub async fn remove_unfinished(&self) {
        let missing = self.missing().await;
        if missing.iter().any(|file| file.pin.is_none()) { self.remove().await } else { remove(missing).await }
    }

    async fn missing(&self) -> Vec<&RemoteFile> {
        let mut missing = Vec::new();
        for file in self.source.files() {
            if find_manifest(file).await.is_none() {
                missing.push(file);
            }
        }
        missing
    }
}

/// `None` on a page that is not served securely.
fn caches() -> Option<CacheStorage> {
    window().caches().ok().filter(|caches| !caches.is_undefined())
}

async fn find_manifest(file: &RemoteFile) -> Option<Response> {
    let (caches, name) = (caches()?, cache_name(file));
    // Opening a cache would create it.
    JsFuture::from(caches.has(&name)).await.ok().filter(|has| has.is_truthy())?;
    let cache: Cache = JsFuture::from(caches.open(&name)).await.ok()?.unchecked_into();
    JsFuture::from(cache.match_with_str(MANIFEST_KEY)).await.ok()?.dyn_into().ok()
}

async fn remove(files: impl IntoIterator<Item = &RemoteFile>) {
    let Some(caches) = caches() else { return };
    for file in files {
        // Whatever is left shows as stored, and can be removed again.
        let _ = JsFuture::from(caches.delete(&cache_name(file))).await;
    }
}

async fn size_on_hub(file: &RemoteFile) -> Option<u64> {
    let options = RequestInit::new();
    options.set_method("HEAD");
    // The page's address can hold the prompt.
    options.set_referrer_policy(web_sys::ReferrerPolicy::NoReferrer);
    let response: Response =
        JsFuture::from(window().fetch_with_str_and_init(&file.url, &options)).await.ok()?.unchecked_into();
    response.headers().get("content-length").ok().filter(|_| response.ok())??.parse().ok()
}
