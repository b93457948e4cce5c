//! Keeps files in the browser's Cache API, in the format of `photofinish_protocol::store`.

use js_sys::Uint8Array;
use photofinish_protocol::store::{MANIFEST_KEY, Manifest, piece_key};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Cache, CacheStorage, Response};

use crate::port::scope;

const PIECE_BYTES: usize = 4 << 20;

fn caches() -> Result<CacheStorage, JsValue> {
    let caches = scope().caches()?;
    if caches.is_undefined() { Err("the page is not served over HTTPS".into()) } else { Ok(caches) }
}

/// One file's cache.
pub struct Entry {
    name: String,
    cache: Cache,
}

impl Entry {
    pub async fn open(name: String) -> Result<Self, JsValue> {
        let cache = JsFuture::from(caches()?.open(&name)).await?.unchecked_into();
        Ok(Self { name, cache })
    }

    pub async fn is_whole(name: String) -> bool {
        let find = async {
            // Opening a cache would create it.
            JsFuture::from(caches().ok()?.has(&name)).await.ok().filter(JsValue::is_truthy)?;
            Self::open(name).await.ok()?.manifest().await
        };
        find.await.is_some()
    }

    /// `None` unless the whole file is there.
    pub async fn manifest(&self) -> Option<Manifest> {
        let manifest: Manifest = serde_json::from_slice(&self.get(MANIFEST_KEY).await?).ok()?;
        let keys: js_sys::Array = JsFuture::from(self.cache.keys()).await.ok()?.unchecked_into();
        (keys.length() as usize > manifest.pieces.len()).then_some(manifest)
    }

    pub async fn piece(&self, index: usize) -> Option<Vec<u8>> {
        self.get(&piece_key(index)).await
    }

    /// Browsers do not fail to delete, short of losing the storage altogether.
    pub async fn remove(self) {
        if let Ok(caches) = caches() {
            let _ = JsFuture::from(caches.delete(&self.name)).await;
        }
    }

    async fn get(&self, key: &str) -> Option<Vec<u8>> {
        let response: Response = JsFuture::from(self.cache.match_with_str(key)).await.ok()?.dyn_into().ok()?;
        Some(Uint8Array::new(&JsFuture::from(response.array_buffer().ok()?).await.ok()?).to_vec())
    }

    async fn put(&self, key: &str, bytes: &mut [u8]) -> Result<(), JsValue> {
        let response = Response::new_with_opt_u8_array(Some(bytes))?;
        JsFuture::from(self.cache.put_with_str(key, &response)).await.map(drop)
    }
}

/// Writes a download piece by piece. After a failure it takes no more, and `commit` reports why.
pub struct Writer {
    entry: Option<Entry>,
    failure: Option<JsValue>,
    piece: Vec<u8>,
    manifest: Manifest,
}

impl Writer {
    pub fn new(entry: Result<Entry, JsValue>) -> Self {
        Self {
            failure: entry.as_ref().err().cloned(),
            entry: entry.ok(),
            piece: Vec::new(),
            manifest: Manifest::default(),
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        self.piece.extend_from_slice(bytes);
        if self.piece.len() >= PIECE_BYTES {
            self.flush().await;
        }
    }

    /// Makes the file count as cached.
    pub async fn commit(mut self) -> Result<(), JsValue> {
        self.flush().await;
        self.piece = serde_json::to_vec(&self.manifest).unwrap_or_default();
        self.put(MANIFEST_KEY).await;
        self.failure.map_or(Ok(()), Err)
    }

    pub async fn abandon(&mut self) {
        if let Some(entry) = self.entry.take() {
            entry.remove().await;
        }
    }

    async fn flush(&mut self) {
        let key = piece_key(self.manifest.pieces.len());
        self.manifest.pieces.push(self.piece.len() as u32);
        self.put(&key).await;
    }

    async fn put(&mut self, key: &str) {
        if let Some(entry) = &self.entry
            && let Err(failure) = entry.put(key, &mut self.piece).await
        {
            self.failure = Some(failure);
            self.abandon().await;
        }
        self.piece.clear();
    }
}
