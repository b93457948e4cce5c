//! In Node.js, keeps downloads in the command's cache. `www/worker/disk.js` has the files.

use js_sys::Uint8Array;
use photofinish_engine::download::{DownloadStore, Fingerprint, PartialDownload, download};
use photofinish_engine::{Consumer, Error, Verifier, sha256};
use photofinish_protocol::hub::Version;
use photofinish_protocol::store::Mark;
use photofinish_protocol::{ModelSource, News, Origin, Pin, RemoteFile};
use wasm_bindgen::prelude::*;

use crate::network::Browser;
use crate::port::{describe, report, tell};

const CHUNK_BYTES: f64 = 4_194_304.0;

#[wasm_bindgen]
extern "C" {
    /// Only Node.js has it.
    #[wasm_bindgen(thread_local_v2, js_name = photofinishDisk)]
    static DISK: Option<Disk>;

    #[derive(Clone)]
    type Disk;
    pub type DiskFile;

    #[wasm_bindgen(method)]
    fn file(this: &Disk, folder: &str, name: &str) -> DiskFile;

    /// `None` if it is not there.
    #[wasm_bindgen(method)]
    fn size(this: &DiskFile) -> Option<f64>;

    #[wasm_bindgen(method)]
    pub fn pin(this: &DiskFile) -> Option<String>;

    /// It is empty at the end.
    #[wasm_bindgen(method, catch)]
    pub fn read(this: &DiskFile, from: f64, most: f64) -> Result<Uint8Array, JsValue>;

    #[wasm_bindgen(method)]
    fn remove(this: &DiskFile);

    /// Adds to a download. After a failure it takes no more, and `commit` reports why.
    #[wasm_bindgen(method)]
    pub fn append(this: &DiskFile, bytes: &[u8]);

    #[wasm_bindgen(method)]
    pub fn discard(this: &DiskFile);

    #[wasm_bindgen(method, catch)]
    pub fn commit(this: &DiskFile, pin: Option<String>) -> Result<(), JsValue>;
}

impl DiskFile {
    /// `None` in a browser.
    pub fn of(source: &ModelSource, file: &RemoteFile) -> Option<Self> {
        Self::beside(source, &source.name_on_disk(&file.name)).filter(|_| !file.is_local())
    }

    /// A file in the model's folder. A model that is a path has none.
    pub fn beside(source: &ModelSource, name: &str) -> Option<Self> {
        let is_stored = source.weights().is_some_and(|file| !file.is_local());
        let disk = DISK.with(Clone::clone).filter(|_| is_stored)?;
        Some(disk.file(&source.folder_name(sha256)?, name))
    }

    /// By the catalog, or as it was when it was downloaded.
    pub fn sha256(&self, file: &RemoteFile) -> Option<String> {
        let downloaded = || serde_json::from_str::<Pin>(&self.pin()?).ok();
        Some(file.pin.clone().or_else(downloaded)?.sha256)
    }

    pub fn read_whole(&self) -> Option<Vec<u8>> {
        Some(self.read(0.0, self.size()?).ok()?.to_vec())
    }

    pub fn exists(&self) -> bool {
        self.size().is_some()
    }

    pub async fn read_or_download(
        &self,
        file: &RemoteFile,
        token: Option<&str>,
        consumer: &mut dyn Consumer,
    ) -> Result<(), Error> {
        if !self.exists() {
            return self.download(file, token, consumer).await;
        }
        let read = self
            .feed(file, consumer)
            .map_err(|error| error.in_stored(&file.name));
        if let Err(Error::Stored { .. }) = read {
            self.remove();
        }
        read
    }

    fn feed(&self, file: &RemoteFile, consumer: &mut dyn Consumer) -> Result<(), Error> {
        let pin = self.pin().and_then(|json| serde_json::from_str(&json).ok());
        let mut verifier = Verifier::new(file, consumer).or_expecting(pin);
        let total = self.size().map(|bytes| bytes as u64);
        let mut done = 0;
        loop {
            report(file, Origin::Cache, done, total);
            let bytes = self
                .read(done as f64, CHUNK_BYTES)
                .map_err(|cause| Error::Storage(describe(cause)))?;
            if bytes.length() == 0 {
                return verifier.end();
            }
            verifier.feed(&bytes.to_vec())?;
            done += u64::from(bytes.length());
        }
    }

    async fn download(
        &self,
        file: &RemoteFile,
        token: Option<&str>,
        consumer: &mut dyn Consumer,
    ) -> Result<(), Error> {
        let mut store = Arriving {
            file: self,
            fingerprint: file.pin.is_none().then(Fingerprint::default),
        };
        let downloaded = download(file, &mut Browser::new(file, token), &mut store, consumer).await;
        let Version { tag, .. } = downloaded.inspect_err(|_| self.discard())?;
        let version = store.fingerprint.map(|found| Version {
            tag,
            ..found.pin().into()
        });
        if let Err(cause) = self.commit(version.and_then(|one| serde_json::to_string(&one).ok())) {
            tell(News::NotStored(describe(cause)));
        }
        Ok(())
    }
}

/// Node.js cannot take the folder's lock, so each download has a file of its own, and none goes on
/// from another's.
struct Arriving<'a> {
    file: &'a DiskFile,
    /// Of a file that the catalog does not pin.
    fingerprint: Option<Fingerprint>,
}

impl DownloadStore for Arriving<'_> {
    async fn partial(&mut self) -> Option<PartialDownload> {
        None
    }

    async fn replay(&mut self, _: &mut dyn Consumer) -> Result<(), Error> {
        Ok(())
    }

    async fn append(&mut self, bytes: &[u8], _: &Mark) {
        self.file.append(bytes);
        if let Some(fingerprint) = &mut self.fingerprint {
            _ = fingerprint.feed(bytes);
        }
    }

    async fn clear(&mut self) {
        self.file.discard();
        self.fingerprint = self.fingerprint.take().map(|_| Fingerprint::default());
    }
}
