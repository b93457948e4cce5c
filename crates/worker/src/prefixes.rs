//! Keeps the keys and values of system prompts beside a stored model's weights, so that they go when
//! it does.

use std::pin::Pin;

use photofinish_engine::PrefixStore;
use photofinish_engine::prepared::VERSION;
use photofinish_protocol::store::{PREPARED, cache_name};

use crate::download::Hub;
use crate::store::FileCache;

const MOST_KEPT: usize = 4;
const MOST_BYTES: usize = 256_000_000;

/// An entry's key ends with the prefix's own, a slash, and its size.
pub struct StoredPrefixes {
    cache_name: String,
}

fn start() -> String {
    format!("{PREPARED}{VERSION}/prefix/")
}

fn size_of_entry(entry: &str) -> usize {
    let size = entry.rsplit('/').next().and_then(|size| size.parse().ok());
    size.unwrap_or(MOST_BYTES)
}

impl StoredPrefixes {
    /// `None` for a model that is never stored.
    pub fn of(hub: &Hub) -> Option<Self> {
        let file = hub.source.weights().filter(|file| !file.is_local())?;
        Some(Self {
            cache_name: cache_name(&file),
        })
    }

    async fn read(&self, key: &str) -> Option<Vec<u8>> {
        let cache = FileCache::find(self.cache_name.clone()).await?;
        let entries = cache.keys(&format!("{}{key}/", start())).await;
        cache.bytes(entries.first()?).await
    }

    /// The oldest make room.
    async fn write(&self, key: &str, bytes: Vec<u8>) -> Option<()> {
        let mut room = MOST_BYTES.checked_sub(bytes.len())?;
        let cache = FileCache::find(self.cache_name.clone()).await?;
        for (count, entry) in (2..).zip(cache.keys(&start()).await.iter().rev()) {
            match room.checked_sub(size_of_entry(entry)) {
                Some(left) if count <= MOST_KEPT => room = left,
                _ => cache.delete(entry).await,
            }
        }
        let entry = format!("{}{key}/{}", start(), bytes.len());
        cache.put(&entry, bytes[..].into()).await.ok()
    }
}

impl PrefixStore for StoredPrefixes {
    fn recall<'a>(&'a self, key: &'a str) -> Pin<Box<dyn Future<Output = Option<Vec<u8>>> + 'a>> {
        Box::pin(self.read(key))
    }

    fn keep<'a>(&'a self, key: &'a str, bytes: Vec<u8>) -> Pin<Box<dyn Future<Output = ()> + 'a>> {
        Box::pin(async move { _ = self.write(key, bytes).await })
    }
}
