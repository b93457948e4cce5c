//! The browser's Cache API, as far as the page needs it. The workers write the files that they
//! download.

use futures::future::join_all;
use js_sys::Array;
use photofinish_protocol::store::Manifest;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Cache, CacheQueryOptions, CacheStorage, Response};

use super::hub;
use crate::scope;

/// `None` on a page that is not served securely.
fn storage() -> Option<CacheStorage> {
    Some(scope::global("caches"))
        .filter(|caches| !caches.is_undefined())
        .map(JsCast::unchecked_into)
}

/// `None` if this page may store nothing.
pub async fn names() -> Option<Vec<String>> {
    let names = JsFuture::from(storage()?.keys()).await.ok()?;
    Some(
        Array::from(&names)
            .iter()
            .filter_map(|name| name.as_string())
            .collect(),
    )
}

pub async fn find(name: &str, key: &str) -> Option<Response> {
    // Opening a cache would create it, also one that has only just been removed.
    let options = CacheQueryOptions::new();
    options.set_cache_name(name);
    let found = JsFuture::from(storage()?.match_with_str_and_options(key, &options))
        .await
        .ok()?;
    found.dyn_into().ok()
}

pub async fn text(name: &str, key: &str) -> Option<String> {
    hub::text(find(name, key).await?).await
}

pub async fn manifest(name: &str, key: &str) -> Option<Manifest> {
    serde_json::from_str(&text(name, key).await?).ok()
}

pub async fn create(name: &str) -> Option<Cache> {
    JsFuture::from(storage()?.open(name))
        .await
        .ok()
        .map(JsCast::unchecked_into)
}

async fn open(name: &str) -> Option<Cache> {
    JsFuture::from(storage()?.has(name))
        .await
        .ok()
        .filter(|is_there| is_there.is_truthy())?;
    create(name).await
}

async fn keys_in(cache: &Cache) -> Vec<String> {
    let requests = JsFuture::from(cache.keys())
        .await
        .map(|all| Array::from(&all))
        .unwrap_or_default();
    requests
        .iter()
        .filter_map(|request| scope::property(&request, "url").as_string())
        .collect()
}

pub async fn keys(name: &str) -> Vec<String> {
    match open(name).await {
        Some(cache) => keys_in(&cache).await,
        None => Vec::new(),
    }
}

/// Whatever is left shows as stored, and can be removed again.
pub async fn delete(names: &[String]) {
    let Some(storage) = storage() else { return };
    let caches = join_all(names.iter().map(|name| open(name))).await;
    // The browser takes requests in order. These are made at once, so no look at the store and no
    // race comes between them.
    join_all(
        names
            .iter()
            .map(|name| JsFuture::from(storage.delete(name))),
    )
    .await;
    // A deleted cache keeps its space for as long as any worker has it open, unless it is emptied
    // too.
    for cache in caches.iter().flatten() {
        join_all(
            keys_in(cache)
                .await
                .iter()
                .map(|key| JsFuture::from(cache.delete_with_str(key))),
        )
        .await;
    }
}
