//! The engine's `update`, over the cache folder.

use std::fs;
use std::io;
use std::path::PathBuf;

use photofinish_engine::download::{Standing, standing};
use photofinish_engine::{Error, StoredCopy};
use photofinish_protocol::RemoteFile;
use photofinish_protocol::hub::Version;

use crate::hub::{Hub, lock, pin_path, remove};
use crate::network::{HttpClient, variable};
use crate::notices::tell;

/// The folder within a model's own where its next version comes together.
pub const STAGING: &str = "next";

fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| !matches!(&value.to_lowercase()[..], "0" | "false" | "no" | "off"))
}

pub async fn update(hub: &Hub, name: &str) -> Result<(), Error> {
    if is_offline() || !hub.source.can_change() || hub.whole_files().is_empty() {
        return Ok(());
    }
    // A folder that cannot be locked cannot be written either, which a replacement then finds.
    let _lock = lock(&hub.folder);
    // A failure of the next version must not count against the files that this run goes on to read.
    photofinish_engine::update(&mut hub.in_folder(hub.folder.clone()), name, tell).await
}

impl Hub {
    fn staged(&self) -> Self {
        self.in_folder(self.folder.join(STAGING))
    }

    fn whole_files(&self) -> Vec<(RemoteFile, PathBuf)> {
        let listed = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = listed.map(|file| file.file_name().display().to_string());
        let is_model_file = |name: &String| {
            [".json", ".jinja", ".safetensors"]
                .iter()
                .any(|ending| name.ends_with(ending))
        };
        let in_folder = names
            .filter(is_model_file)
            .filter_map(|name| self.source.file(&name));
        let files = self.source.files.iter().cloned().chain(in_folder);
        files
            .map(|file| (file.clone(), self.path(&file.name)))
            .filter(|(_, path)| path.is_file())
            .collect()
    }

    fn standing_of(&self, file: &RemoteFile) -> Standing {
        let path = self.path(&file.name);
        let pinned = fs::read(pin_path(&path))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let bytes = fs::metadata(&path).ok().map(|metadata| metadata.len());
        let stored = pinned.unwrap_or(Version {
            bytes,
            ..Version::default()
        });
        pollster::block_on(standing(
            &file.url,
            &stored,
            &mut HttpClient::impatient(self.source.token.clone()),
        ))
    }

    fn take_staged(&self, kept: &[String]) -> io::Result<()> {
        for (_, path) in self
            .whole_files()
            .iter()
            .filter(|(file, _)| !kept.contains(&file.name))
        {
            remove(path)?;
        }
        for (file, staged) in self.staged().whole_files() {
            let path = self.path(&file.name);
            // It has no pin only if that could not be written.
            _ = fs::rename(pin_path(&staged), pin_path(&path));
            fs::rename(staged, path)?;
        }
        Ok(())
    }
}

impl StoredCopy for Hub {
    async fn standings(&mut self) -> Vec<(String, Standing)> {
        let hub = &*self;
        std::thread::scope(|scope| {
            let ask = |(file, _): (RemoteFile, _)| {
                scope.spawn(move || (file.name.clone(), hub.standing_of(&file)))
            };
            let asking: Vec<_> = hub.whole_files().into_iter().map(ask).collect();
            asking
                .into_iter()
                .filter_map(|thread| thread.join().ok())
                .collect()
        })
    }

    async fn staging(&mut self) -> Self {
        let staged = self.staged();
        for (_, path) in staged.whole_files() {
            _ = remove(&path);
        }
        staged
    }

    async fn drop_staging(&mut self) {
        _ = fs::remove_dir_all(self.staged().folder);
    }

    async fn replace(&mut self, kept: &[String]) -> Result<(), Error> {
        self.take_staged(kept).map_err(|cause| {
            let folder = self.folder.display();
            Error::Storage(format!(
                "Cannot write to {folder} ({cause}). Set PHOTOFINISH_CACHE to another folder."
            ))
        })?;
        self.drop_staging().await;
        Ok(())
    }
}
