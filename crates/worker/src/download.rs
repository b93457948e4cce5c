//! Gives the engine a model's files: from the cache, or else from the hub while caching them.

use photofinish_engine::download::download;
use photofinish_engine::{Consumer, Error, Files};
use photofinish_protocol::store::{Manifest, PIECES, cache_name};
use photofinish_protocol::{ModelSource, Progress, RemoteFile, Reply};
use wasm_bindgen::JsValue;

use crate::lock::Lock;
use crate::network::Browser;
use crate::port::{describe, post};
use crate::relay::Relay;
use crate::store::Entry;
use crate::writer::Writer;

pub struct Hub(pub ModelSource);

impl Files for Hub {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        let remote = &self.0.file(name).ok_or_else(|| Error::Missing(name.to_owned()))?;
        let read = self.read_remote(remote, consumer).await;
        post(&Reply::Progress(Progress::Preparing));
        read
    }

    async fn holds(&mut self, name: &str) -> bool {
        let Some(remote) = self.0.file(name) else { return false };
        match Entry::find(cache_name(&remote)).await {
            Some(entry) => entry.manifest().await.is_some(),
            None => remote.is_local(),
        }
    }

    fn gguf(&self) -> Option<String> {
        self.0.gguf().map(|file| file.name.clone())
    }
}

impl Hub {
    async fn read_remote(&self, file: &RemoteFile, consumer: &mut dyn Consumer) -> Result<(), Error> {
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
        let name = cache_name(file);
        // The first lane here downloads. The others wait, then find the file in the cache.
        let relay = Relay::follow(file);
        let lock = Lock::take(&name).await;
        drop(relay);
        let entry = Entry::open(name).await;
        if let Ok(entry) = &entry
            && let Some(manifest) = entry.manifest().await
        {
            drop(lock);
            return read_cached(file, entry, &manifest, consumer).await;
        }
        let mut writer = Writer::new(file, &self.0.title, entry);
        let version =
            match download(file, &mut Browser::new(file, self.0.token.as_deref()), &mut writer, consumer).await {
                Ok(version) => version,
                Err(error) => {
                    writer.set_aside().await;
                    return Err(error);
                }
            };
        if let Err(thrown) = writer.commit(version).await {
            post(&Reply::Notice(format!(
                "This browser would not store the model ({}), so each lane downloads it, on every visit.",
                describe(thrown).trim_end_matches('.')
            )));
        }
        Ok(())
    }
}

/// The file's hash was checked before it was cached. Now only each piece's sum is, which is many times quicker.
async fn read_cached(
    file: &RemoteFile,
    entry: &Entry,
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
