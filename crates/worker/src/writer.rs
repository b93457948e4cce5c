//! Stores a download piece by piece, so that a later one can go on from there.

use photofinish_engine::download::{DownloadStore, OVERLAP, PartialDownload};
use photofinish_engine::{Consumer, Error};
use photofinish_protocol::RemoteFile;
use photofinish_protocol::hub::Version;
use photofinish_protocol::store::{
    MANIFEST_KEY, Manifest, Mark, PIECES, UNFINISHED_KEY, piece_key,
};
use wasm_bindgen::JsValue;

use crate::store::FileCache;

const PIECE_BYTES: usize = 4 << 20;

/// After a failure it takes no more, and `commit` reports why.
pub struct Writer<'a> {
    file: &'a RemoteFile,
    entry: Result<FileCache, JsValue>,
    piece: Vec<u8>,
    manifest: Manifest,
}

impl<'a> Writer<'a> {
    /// `model` is what the file is listed under.
    pub fn new(file: &'a RemoteFile, model: &str, entry: Result<FileCache, JsValue>) -> Self {
        Self {
            file,
            entry,
            piece: Vec::new(),
            manifest: Manifest {
                model: model.into(),
                ..Manifest::default()
            },
        }
    }

    /// Makes the file count as cached.
    pub async fn commit(mut self, version: Version) -> Result<(), JsValue> {
        self.flush().await;
        self.manifest.mark = None;
        self.manifest.version = version;
        self.put_manifest(MANIFEST_KEY).await;
        let entry = self.entry?;
        entry.delete(UNFINISHED_KEY).await;
        if entry.is_listed().await {
            Ok(())
        } else {
            Err("it was evicted while it downloaded".into())
        }
    }

    /// Keeps what has come, if anything has.
    pub async fn set_aside(mut self) {
        self.flush().await;
        if let (Ok(entry), true) = (self.entry, self.manifest.pieces.is_empty()) {
            entry.remove().await;
        }
    }

    async fn flush(&mut self) {
        if !self.piece.is_empty() {
            let key = piece_key(self.manifest.pieces.len());
            let piece = std::mem::take(&mut self.piece);
            self.manifest.add(&piece);
            self.put(&key, &piece).await;
            self.put_manifest(UNFINISHED_KEY).await;
            self.piece = piece;
            self.piece.clear();
        }
    }

    async fn put_manifest(&mut self, key: &str) {
        self.put(key, &serde_json::to_vec(&self.manifest).unwrap_or_default())
            .await;
    }

    async fn put(&mut self, key: &str, bytes: &[u8]) {
        if let Ok(entry) = &self.entry
            && let Err(failure) = entry.put(key, bytes.into()).await
            && let Ok(entry) = std::mem::replace(&mut self.entry, Err(failure))
        {
            entry.remove().await;
        }
    }
}

impl DownloadStore for Writer<'_> {
    async fn partial(&mut self) -> Option<PartialDownload> {
        let entry = self.entry.as_ref().ok()?;
        let manifest = entry.manifest_at(UNFINISHED_KEY, PIECES).await?;
        let last = entry
            .piece(PIECES, &manifest, manifest.pieces.len().checked_sub(1)?)
            .await?;
        let tail = last[last.len().saturating_sub(OVERLAP)..].to_vec();
        let partial = PartialDownload {
            mark: manifest.mark.clone()?,
            bytes: manifest.bytes(),
            tail,
        };
        self.manifest = manifest;
        Some(partial)
    }

    async fn replay(&mut self, consumer: &mut dyn Consumer) -> Result<(), Error> {
        let Ok(entry) = &self.entry else {
            return Ok(());
        };
        let mut pieces = entry.pieces(self.file, PIECES, &self.manifest);
        while let Some(piece) = pieces.next().await? {
            consumer.feed(piece)?;
        }
        Ok(())
    }

    async fn append(&mut self, bytes: &[u8], mark: &Mark) {
        if self.entry.is_ok() {
            self.piece.extend_from_slice(bytes);
            self.manifest.mark = Some(mark.clone());
        }
        if self.piece.len() >= PIECE_BYTES {
            self.flush().await;
        }
    }

    async fn clear(&mut self) {
        if let Ok(entry) = &self.entry {
            entry.delete(UNFINISHED_KEY).await;
            entry.delete_all(PIECES).await;
        }
        self.piece.clear();
        self.manifest = Manifest {
            model: std::mem::take(&mut self.manifest.model),
            ..Manifest::default()
        };
    }
}
