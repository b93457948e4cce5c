//! In Node.js, keeps downloads in the command's cache. `www/worker/disk.js` has the files.

use js_sys::Uint8Array;
use photofinish_engine::download::{DownloadStore, Fingerprint, PartialDownload, download};
use photofinish_engine::{Consumer, Error, Verifier, sha256};
use photofinish_protocol::hub::Version;
use photofinish_protocol::store::Mark;
use photofinish_protocol::{ModelSource, News, Origin, RemoteFile};
use wasm_bindgen::prelude::*;

use crate::network::Browser;
use crate::port::{describe, report, tell};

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
    fn pin(this: &DiskFile) -> Option<String>;

    /// It is empty at the end.
    #[wasm_bindgen(method, catch)]
    fn read(this: &DiskFile, from: f64) -> Result<Uint8Array, JsValue>;

    #[wasm_bindgen(method)]
    fn remove(this: &DiskFile);

    /// Adds to a download. After a failure it takes no more, and `commit` reports why.
    #[wasm_bindgen(method)]
    fn append(this: &DiskFile, bytes: &[u8]);

    #[wasm_bindgen(method)]
    fn discard(this: &DiskFile);

    #[wasm_bindgen(method, catch)]
    fn commit(this: &DiskFile, pin: Option<String>) -> Result<(), JsValue>;
}

impl DiskFile {
    /// `None` in a browser.
    pub fn of(source: &ModelSource, file: &RemoteFile) -> Option<Self> {
        let disk = DISK.with(Clone::clone).filter(|_| !file.is_local())?;
        Some(disk.file(
            &source.folder_name(sha256)?,
            &source.name_on_disk(&file.name),
        ))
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
                .read(done as f64)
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
