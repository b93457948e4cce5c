//! Gives the engine a model's files: from the cache, or else from the hub while caching them.

use std::pin::pin;
use std::rc::Rc;

use futures::future::{Either, select};
use photofinish_engine::download::download;
use photofinish_engine::{Consumer, Error, Files};
use photofinish_protocol::store::{Manifest, PIECES, cache_name, staging_name};
use photofinish_protocol::{ModelSource, News, Progress, RemoteFile};
use wasm_bindgen::JsValue;

use crate::disk::DiskFile;
use crate::lock::Lock;
use crate::network::Browser;
use crate::port::{describe, tell};
use crate::relay::Relay;
use crate::removal::Removal;
use crate::store::FileCache;
use crate::writer::Writer;

pub struct Hub {
    pub source: ModelSource,
    /// Names a file's cache.
    naming: fn(&RemoteFile) -> String,
    removal: Rc<Removal>,
}

impl Files for Hub {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        let remote = &self
            .source
            .file(name)
            .ok_or_else(|| Error::Missing(name.to_owned()))?;
        let read = self.read_unless_removed(remote, consumer).await;
        tell(News::Progress(Progress::Preparing));
        read
    }

    async fn holds(&mut self, name: &str) -> bool {
        let Some(remote) = self.source.file(name) else {
            return false;
        };
        if let Some(on_disk) = DiskFile::of(&self.source, &remote) {
            return on_disk.exists();
        }
        match FileCache::find((self.naming)(&remote)).await {
            Some(entry) => entry.manifest().await.is_some(),
            None => remote.is_local(),
        }
    }

    fn gguf(&self) -> Option<String> {
        self.source.gguf().map(|file| file.name.clone())
    }
}

impl Hub {
    pub fn new(source: ModelSource) -> Self {
        Self {
            removal: Removal::watch(&source).into(),
            naming: cache_name,
            source,
        }
    }

    /// The same model, in the caches of its next version.
    pub fn staged(&self) -> Self {
        Self {
            source: self.source.clone(),
            naming: staging_name,
            removal: self.removal.clone(),
        }
    }

    pub fn forget_removal(&self) {
        self.removal.forget();
    }

    async fn read_unless_removed(
        &self,
        file: &RemoteFile,
        consumer: &mut dyn Consumer,
    ) -> Result<(), Error> {
        if let Either::Right((read, _)) = select(
            pin!(self.removal.heard()),
            pin!(self.read_remote(file, consumer)),
        )
        .await
        {
            return read;
        }
        // It may have written more since the removal. A file that is whole may be another model's
        // too.
        if let Some(entry) = FileCache::find((self.naming)(file)).await
            && entry.manifest().await.is_none()
        {
            entry.remove().await;
        }
        Err(Error::Removed(self.source.title.clone()))
    }

    async fn read_remote(
        &self,
        file: &RemoteFile,
        consumer: &mut dyn Consumer,
    ) -> Result<(), Error> {
        if file.is_local() {
            return download(
                file,
                &mut Browser::new(file, None),
                &mut Writer::new(file, "", Err(JsValue::NULL)),
                consumer,
            )
            .await
            .map(drop);
        }
        if let Some(on_disk) = DiskFile::of(&self.source, file) {
            return on_disk
                .read_or_download(file, self.source.token.as_deref(), consumer)
                .await;
        }
        let name = (self.naming)(file);
        // The first lane here downloads. The others wait, then find the file in the cache.
        let relay = Relay::follow(file);
        let lock = Lock::take(&name).await;
        drop(relay);
        let entry = FileCache::open(name).await;
        if let Ok(entry) = &entry
            && let Some(manifest) = entry.manifest().await
        {
            drop(lock);
            return read_cached(file, entry, &manifest, consumer).await;
        }
        let mut writer = Writer::new(file, &self.source.title, entry);
        let version = match download(
            file,
            &mut Browser::new(file, self.source.token.as_deref()),
            &mut writer,
            consumer,
        )
        .await
        {
            Ok(version) => version,
            Err(error) => {
                writer.set_aside().await;
                return Err(error);
            }
        };
        if let Err(thrown) = writer.commit(version).await {
            tell(News::NotStored(describe(thrown)));
        }
        Ok(())
    }
}

/// The file's hash was checked before it was cached. Now only each piece's sum is, which is many
/// times quicker.
async fn read_cached(
    file: &RemoteFile,
    entry: &FileCache,
    manifest: &Manifest,
    consumer: &mut dyn Consumer,
) -> Result<(), Error> {
    let fed = async {
        let mut pieces = entry.pieces(file, PIECES, manifest);
        while let Some(piece) = pieces.next().await? {
            consumer.feed(piece)?;
        }
        consumer.end()
    };
    let fed = fed.await.map_err(|error| error.in_stored(&file.name));
    if let Err(Error::Stored { .. }) = fed {
        entry.forget().await;
    }
    fed
}
