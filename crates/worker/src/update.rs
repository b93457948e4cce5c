//! The engine's `update`, over the browser's caches.

use std::pin::pin;

use futures::future::{Either, join_all, select};
use photofinish_engine::download::{PATIENCE_SECONDS, Standing, standing};
use photofinish_engine::{Error, StoredCopy};
use photofinish_protocol::hub::Version;
use photofinish_protocol::store::{PREPARED, cache_name, file_in, staging_name};
use photofinish_protocol::{ModelSource, RemoteFile, stored_name};

use crate::download::Hub;
use crate::lock::Lock;
use crate::network::{Browser, sleep};
use crate::port::notify;
use crate::store::{FileCache, cache_names};

pub async fn update(source: ModelSource) -> Result<(), Error> {
    if !source.can_change() {
        return Ok(());
    }
    let title = source.title.clone();
    let _lock = Lock::take(&format!("photofinish/update/{}", stored_name(&source))).await;
    photofinish_engine::update(&mut Hub::new(source), &title, notify).await
}

impl Hub {
    /// Its files that have a cache of this kind, in the order in which they were first asked for.
    async fn entries(&self, naming: fn(&RemoteFile) -> String) -> Vec<(RemoteFile, FileCache)> {
        let mut entries = Vec::new();
        for name in cache_names().await {
            if let Some(file) = file_in(&name, &self.source, naming)
                && let Ok(entry) = FileCache::open(name).await
            {
                entries.push((file, entry));
            }
        }
        entries
    }

    /// `None` unless the file is whole.
    async fn standing_of(
        &self,
        file: &RemoteFile,
        entry: &FileCache,
    ) -> Option<(String, Standing)> {
        let manifest = entry.manifest().await?;
        let stored = Version {
            bytes: Some(manifest.bytes()),
            ..manifest.version
        };
        let mut network = Browser::quiet(file, self.source.token.as_deref());
        let asking = pin!(standing(&file.url, &stored, &mut network));
        match select(asking, pin!(sleep(PATIENCE_SECONDS))).await {
            Either::Left((standing, _)) => Some((file.name.clone(), standing)),
            Either::Right(_) => Some((file.name.clone(), Standing::Unknown)),
        }
    }
}

impl StoredCopy for Hub {
    async fn standings(&mut self) -> Vec<(String, Standing)> {
        let entries = self.entries(cache_name).await;
        let asking = entries
            .iter()
            .map(|(file, entry)| self.standing_of(file, entry));
        join_all(asking).await.into_iter().flatten().collect()
    }

    async fn staging(&mut self) -> Self {
        for (_, entry) in self.entries(staging_name).await {
            if entry.manifest().await.is_some() {
                entry.remove().await;
            }
        }
        self.staged()
    }

    async fn drop_staging(&mut self) {
        for (_, entry) in self.entries(staging_name).await {
            entry.remove().await;
        }
    }

    /// A file that the storage had no room for is missing afterwards, and is downloaded as any
    /// missing file is.
    async fn replace(&mut self, kept: &[String]) -> Result<(), Error> {
        for (file, entry) in self.entries(cache_name).await {
            if kept.contains(&file.name) {
                entry.delete_all(PREPARED).await;
            } else {
                entry.remove().await;
            }
        }
        for (file, entry) in self.entries(staging_name).await {
            entry.move_to(cache_name(&file)).await;
        }
        Ok(())
    }
}
