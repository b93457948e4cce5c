//! Keeps files in the browser's Cache API, in the format of `photofinish_protocol::store`.

use std::collections::VecDeque;
use std::pin::Pin;

use futures::channel::oneshot;
use js_sys::{Array, Reflect, Uint8Array};
use photofinish_engine::Error;
use photofinish_protocol::store::{MANIFEST_KEY, Manifest, PIECES, piece_key};
use photofinish_protocol::{Origin, RemoteFile};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{Cache, CacheStorage, Response};

use crate::lock::Lock;
use crate::port::{report, scope};

const PIECES_AHEAD: usize = 4;

#[wasm_bindgen(raw_module = "./worker/stored-piece.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = readPiece)]
    async fn read_piece(
        response: Response,
        length: u32,
        spare: Option<Uint8Array>,
    ) -> Result<JsValue, JsValue>;

    /// It fails unless the bytes read back, and it uses them up.
    #[wasm_bindgen(catch, js_name = storePiece)]
    async fn store_piece(cache: &Cache, key: &str, bytes: Uint8Array) -> Result<(), JsValue>;

    fn release(bytes: Option<Uint8Array>);
}

fn caches() -> Result<CacheStorage, JsValue> {
    let caches = scope().caches()?;
    if caches.is_undefined() {
        Err("the page is not served over HTTPS".into())
    } else {
        Ok(caches)
    }
}

async fn is_listed(name: &str) -> bool {
    let Ok(caches) = caches() else { return false };
    JsFuture::from(caches.has(name))
        .await
        .is_ok_and(|has| has.is_truthy())
}

pub async fn cache_names() -> Vec<String> {
    let Ok(caches) = caches() else {
        return Vec::new();
    };
    let names = JsFuture::from(caches.keys())
        .await
        .map(|all| Array::from(&all))
        .unwrap_or_default();
    names.iter().filter_map(|name| name.as_string()).collect()
}

/// One file's cache.
pub struct FileCache {
    name: String,
    cache: Cache,
}

impl FileCache {
    pub async fn open(name: String) -> Result<Self, JsValue> {
        let cache = JsFuture::from(caches()?.open(&name))
            .await?
            .unchecked_into();
        Ok(Self { name, cache })
    }

    /// Like `open`, but it creates nothing.
    pub async fn find(name: String) -> Option<Self> {
        if is_listed(&name).await {
            Self::open(name).await.ok()
        } else {
            None
        }
    }

    /// A cache that has been evicted or removed still takes what is put into it.
    pub async fn is_listed(&self) -> bool {
        is_listed(&self.name).await
    }

    /// Makes the file count as not cached.
    pub async fn forget(&self) {
        self.delete(MANIFEST_KEY).await;
    }

    /// `None` if it is missing or damaged.
    pub async fn piece(&self, prefix: &str, manifest: &Manifest, index: usize) -> Option<Vec<u8>> {
        Some(
            get_piece(
                &self.cache,
                &format!("{prefix}{index}"),
                manifest.pieces[index],
                None,
            )
            .await?
            .to_vec(),
        )
        .filter(|piece| manifest.is_piece(index, piece))
    }

    /// `None` unless the whole file is there.
    pub async fn manifest(&self) -> Option<Manifest> {
        self.manifest_at(MANIFEST_KEY, PIECES).await
    }

    /// `None` unless it has as many pieces, whose keys start with `prefix`.
    pub async fn manifest_at(&self, key: &str, prefix: &str) -> Option<Manifest> {
        let manifest: Manifest = serde_json::from_slice(self.text(key).await?.as_bytes()).ok()?;
        (self.keys(prefix).await.len() >= manifest.pieces.len()).then_some(manifest)
    }

    async fn response(&self, key: &str) -> Option<Response> {
        let found = JsFuture::from(self.cache.match_with_str(key)).await.ok()?;
        found.dyn_into().ok()
    }

    pub async fn text(&self, key: &str) -> Option<String> {
        let text = self.response(key).await?.text().ok()?;
        JsFuture::from(text).await.ok()?.as_string()
    }

    pub async fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        let buffer = self.response(key).await?.array_buffer().ok()?;
        let bytes = Uint8Array::new(&JsFuture::from(buffer).await.ok()?);
        let copy = bytes.to_vec();
        release(Some(bytes));
        Some(copy)
    }

    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let requests = JsFuture::from(self.cache.keys())
            .await
            .map(|all| Array::from(&all))
            .unwrap_or_default();
        let keys = requests
            .iter()
            .filter_map(|request| Reflect::get(&request, &"url".into()).ok()?.as_string());
        keys.filter(|key| key.starts_with(prefix)).collect()
    }

    /// Reads the pieces in order, and tells the page how far it is with `file`.
    pub fn pieces<'a>(
        &'a self,
        file: &'a RemoteFile,
        prefix: &'a str,
        manifest: &'a Manifest,
    ) -> Pieces<'a> {
        let mut pieces = Pieces {
            cache: &self.cache,
            file,
            prefix,
            manifest,
            taken: 0,
            ahead: VecDeque::new(),
            piece: Vec::new(),
        };
        for _ in 0..PIECES_AHEAD {
            pieces.ask_for_next(None);
        }
        pieces
    }

    pub async fn delete(&self, key: &str) {
        let _ = JsFuture::from(self.cache.delete_with_str(key)).await;
    }

    pub async fn delete_all(&self, prefix: &str) {
        for key in self.keys(prefix).await {
            self.delete(&key).await;
        }
    }

    /// Browsers do not fail to delete, short of losing the storage altogether.
    pub async fn remove(self) {
        self.forget().await;
        // A cache that is only deleted keeps its space for as long as anything has it open.
        self.delete_all("").await;
        if let Ok(caches) = caches() {
            let _ = JsFuture::from(caches.delete(&self.name)).await;
        }
    }

    /// A whole file goes into the other cache, a piece at a time, so that it never takes its space
    /// twice. This one is removed.
    pub async fn move_to(self, name: String) {
        let _lock = Lock::take(&name).await;
        if let Some(manifest) = self.manifest().await
            && let Ok(target) = Self::open(name).await
            && self.move_pieces(&manifest, &target).await.is_none()
        {
            target.remove().await;
        }
        self.remove().await;
    }

    async fn move_pieces(&self, manifest: &Manifest, target: &Self) -> Option<()> {
        for (index, &length) in manifest.pieces.iter().enumerate() {
            let key = piece_key(index);
            let bytes = get_piece(&self.cache, &key, length, None).await?;
            self.delete(&key).await;
            target.put(&key, bytes).await.ok()?;
        }
        target
            .put(MANIFEST_KEY, serde_json::to_vec(manifest).ok()?[..].into())
            .await
            .ok()
    }

    pub async fn put(&self, key: &str, bytes: Uint8Array) -> Result<(), JsValue> {
        store_piece(&self.cache, key, bytes).await
    }
}

/// The browser reads while this thread does other work. `spare` is an earlier piece that is no
/// longer needed.
fn get_piece(
    cache: &Cache,
    key: &str,
    length: u32,
    spare: Option<Uint8Array>,
) -> impl Future<Output = Option<Uint8Array>> + use<> {
    let (sender, receiver) = oneshot::channel();
    let found = JsFuture::from(cache.match_with_str(key));
    let read = async move {
        read_piece(found.await.ok()?.dyn_into().ok()?, length, spare)
            .await
            .ok()?
            .dyn_into()
            .ok()
    };
    spawn_local(async { _ = sender.send(read.await) });
    async { receiver.await.ok()? }
}

pub struct Pieces<'a> {
    cache: &'a Cache,
    file: &'a RemoteFile,
    prefix: &'a str,
    manifest: &'a Manifest,
    taken: usize,
    ahead: VecDeque<Pin<Box<dyn Future<Output = Option<Uint8Array>>>>>,
    piece: Vec<u8>,
}

impl Pieces<'_> {
    fn ask_for_next(&mut self, spare: Option<Uint8Array>) {
        let index = self.taken + self.ahead.len();
        let Some(&length) = self.manifest.pieces.get(index) else {
            return release(spare);
        };
        self.ahead.push_back(Box::pin(get_piece(
            self.cache,
            &format!("{}{index}", self.prefix),
            length,
            spare,
        )));
    }

    pub async fn next(&mut self) -> Result<Option<&[u8]>, Error> {
        let read_bytes = self.manifest.pieces[..self.taken]
            .iter()
            .copied()
            .map(u64::from)
            .sum();
        report(
            self.file,
            Origin::Cache,
            read_bytes,
            Some(self.manifest.bytes()),
        );
        let Some(read) = self.ahead.pop_front() else {
            return Ok(None);
        };
        let damaged = |cause: &str| Error::Stored {
            file: self.file.name.clone(),
            cause: cause.into(),
        };
        let bytes = read
            .await
            .ok_or_else(|| damaged("a part of it is missing"))?;
        self.piece.resize(bytes.length() as usize, 0);
        bytes.copy_to(&mut self.piece);
        if !self.manifest.is_piece(self.taken, &self.piece) {
            return Err(damaged("a part of it has changed"));
        }
        self.taken += 1;
        self.ask_for_next(Some(bytes));
        Ok(Some(&self.piece))
    }
}
