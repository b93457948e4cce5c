//! Keeps which GPU kernels were fastest, in a cache of their own: stored format version 1.
//!
//! Each key holds a digit for each task.

use photofinish_engine::TuningStore;

use crate::store::FileCache;

const CACHE: &str = "photofinish/tunings/v1";
const KEYS: &str = "https://photofinish.invalid/tuning/";

pub struct Tunings;

impl TuningStore for Tunings {
    async fn recall(&self, key: &str) -> Option<String> {
        FileCache::find(CACHE.into())
            .await?
            .text(&format!("{KEYS}{key}"))
            .await
    }

    async fn remember(&self, key: &str, choice: &str) {
        if let Ok(entry) = FileCache::open(CACHE.into()).await {
            _ = entry
                .put(&format!("{KEYS}{key}"), choice.as_bytes().into())
                .await;
        }
    }
}
