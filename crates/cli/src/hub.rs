//! Downloads a hub's files into the cache folder: stored format version 1.
//!
//! `v1/NAME-HASH/` holds a model in Hugging Face layout, or as `model.gguf`. A file gets its name
//! only once it is verified, by a rename, so a file that is there is whole. One that the catalog
//! does not pin has `FILE.pin` beside it, with the size and SHA-256 that it came with, and the
//! hub's tag if it had one. A GGUF file's parts keep their numbers. The model's next version comes
//! together in the folder `next` within it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use photofinish_engine::download::{Fingerprint, download, gguf_choices};
use photofinish_engine::{Consumer, Error, Files, Verifier, sha256};
use photofinish_protocol::hub::Version;
use photofinish_protocol::{DEFAULT_HUB, FetchError, ModelSource, RemoteFile};

use crate::disk::read_file;
use crate::network::{HttpClient, variable};
use crate::partial::Partial;

pub struct Hub {
    pub source: ModelSource,
    pub folder: PathBuf,
    /// Whether every file that was downloaded is now in the folder.
    pub is_kept: bool,
    /// The files without a pin that have been read. They are good only as a set: a later file's
    /// fault may be theirs.
    unpinned: Vec<PathBuf>,
}

/// The folder of all models.
pub fn root() -> Result<PathBuf> {
    let cache = variable("PHOTOFINISH_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("photofinish")));
    Ok(cache
        .context(
            "This system has no cache folder. Set PHOTOFINISH_CACHE to a folder for downloads.",
        )?
        .join("v1"))
}

/// Waits until no other process is downloading into this folder.
pub fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join(".lock"))?;
    if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        say!("Waiting for another download into {}.", folder.display());
        lock.lock()?;
    }
    Ok(lock)
}

pub fn pin_path(file: &Path) -> PathBuf {
    file.with_added_extension("pin")
}

/// Without a pin, only damage that keeps the file from parsing is found.
fn write_pin(file: &Path, Version { tag, .. }: Version) {
    let mut fingerprint = Fingerprint::default();
    if let (Ok(()), Ok(json)) = (
        read_file(file, &mut fingerprint),
        serde_json::to_vec(&Version {
            tag,
            ..fingerprint.pin().into()
        }),
    ) {
        let _ = fs::write(pin_path(file), json);
    }
}

pub fn remove(file: &Path) -> io::Result<()> {
    let _ = fs::remove_file(pin_path(file));
    fs::remove_file(file)
}

impl Hub {
    pub fn new(name: &str) -> Result<Self> {
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_HUB.into());
        let source = ModelSource::resolve(name, &hub)?
            .with_token(&hub, &variable("HF_TOKEN").unwrap_or_default())?;
        let name = source
            .folder_name(sha256)
            .context("This model has no weights.")?;
        let folder = root()?.join(name);
        Ok(Self {
            source,
            folder,
            is_kept: true,
            unpinned: Vec::new(),
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(self.source.name_on_disk(name))
    }

    /// The same model in another folder.
    pub fn in_folder(&self, folder: PathBuf) -> Self {
        Self {
            source: self.source.clone(),
            folder,
            is_kept: true,
            unpinned: Vec::new(),
        }
    }

    /// A message with the repository's GGUF files, if it has any.
    pub async fn list_files(&self) -> Option<String> {
        let choices = gguf_choices(
            &self.source,
            &mut HttpClient::new("the list of files", self.source.token.clone()),
        )
        .await?;
        let lines: String = choices
            .iter()
            .map(|choice| {
                let note = choice
                    .refusal()
                    .map_or(String::new(), |why| format!("  ({why})"));
                format!(
                    "\n{:>9.1} MB  {}{note}",
                    choice.bytes as f64 / 1e6,
                    choice.model
                )
            })
            .collect();
        Some(format!(
            "{} has GGUF files. Name one of them:{lines}",
            self.source.id
        ))
    }

    async fn read_or_download(
        &mut self,
        remote: &RemoteFile,
        consumer: &mut impl Consumer,
    ) -> Result<(), Error> {
        let path = self.path(&remote.name);
        if !path.exists() {
            let mut held = None;
            let allowed = lock(&self.folder).map(|lock| held = Some(lock));
            // Another process may have fetched it meanwhile.
            if !path.exists() {
                let _ = fs::remove_file(pin_path(&path));
                let mut partial = Partial::open(&path, allowed);
                let version = download(
                    remote,
                    &mut HttpClient::new(&remote.name, self.source.token.clone()),
                    &mut partial,
                    consumer,
                )
                .await?;
                match partial.commit() {
                    Ok(()) if remote.pin.is_none() => write_pin(&path, version),
                    Err(cause) if std::mem::take(&mut self.is_kept) => say!(
                        "note: cannot write to {} ({cause}), so the model is not kept for later \
                         runs.",
                        self.folder.display()
                    ),
                    _ => {}
                }
                return Ok(());
            }
        }
        let pin = fs::read(pin_path(&path))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let mut verifier = Verifier::new(remote, consumer).or_expecting(pin);
        match read_file(&path, &mut verifier).map_err(|error| error.in_stored(&remote.name)) {
            Err(Error::Stored { cause, .. }) if remove(&path).is_err() && path.exists() => {
                Err(Error::Storage(format!(
                    "{} is damaged ({cause}), and cannot be removed. Delete it.",
                    path.display()
                )))
            }
            other => other,
        }
    }
}

impl Files for Hub {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        let remote = self
            .source
            .file(name)
            .ok_or_else(|| Error::Missing(name.to_owned()))?;
        let read = self.read_or_download(&remote, consumer).await;
        match read {
            Ok(()) if remote.pin.is_none() => self.unpinned.push(self.path(name)),
            Err(Error::BadFile { .. } | Error::Fetch(FetchError::Changed { .. })) => self
                .unpinned
                .drain(..)
                .for_each(|earlier| _ = remove(&earlier)),
            _ => {}
        }
        read
    }

    async fn holds(&mut self, name: &str) -> bool {
        self.path(name).exists()
    }

    fn gguf(&self) -> Option<String> {
        self.source.gguf().map(|file| file.name.clone())
    }
}
