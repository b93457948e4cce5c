//! Finds what `MODEL` names, and reads its files from disk or through the download cache.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use photofinish_engine::{Consumer, Error, Files};
use photofinish_protocol::{ModelFile, default_model, gguf_parts, is_gguf};

use crate::disk::read_file;
use crate::hub::Hub;

pub enum Location {
    Folder(PathBuf),
    Gguf(PathBuf),
    Hub(Box<Hub>),
}

impl Location {
    /// A file or a folder wins over a hub name, if the folder holds any of a model's files.
    pub fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if !name.is_empty() && ModelFile::BASIC.iter().any(|file| path.join(file.name()).exists()) {
            return Ok(Self::Folder(path.to_owned()));
        }
        if path.is_file() {
            let mut magic = [0; 4];
            if is_gguf(name)
                || File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && &magic == b"GGUF"
            {
                return Ok(Self::Gguf(path.to_owned()));
            }
            bail!(
                "{name} is a file, but not GGUF. Give the folder that holds config.json, tokenizer.json and model.safetensors."
            );
        }
        // Only a hub's file has two slashes or more.
        if is_gguf(name)
            && (path.is_absolute() || name.starts_with('.') || name.matches('/').count() < 2 && !name.contains('?'))
        {
            bail!("There is no file {name}. Check the path, or give a hub's file as owner/name/file.gguf.");
        }
        match Hub::new(name) {
            Ok(hub) => Ok(Self::Hub(Box::new(hub))),
            Err(_) if path.is_dir() => Ok(Self::Folder(path.to_owned())),
            Err(_) if path.is_absolute() || name.starts_with('.') => {
                bail!(
                    "There is no folder {name}. Check the path, or give a catalog id such as {}.",
                    default_model(false)
                )
            }
            Err(error) => Err(error),
        }
    }

    /// Whether a later run needs no download of what was read.
    pub fn is_kept(&self) -> bool {
        if let Self::Hub(hub) = self { hub.is_kept } else { true }
    }

    /// The folder, or the GGUF file.
    pub fn root(&self) -> PathBuf {
        match self {
            Self::Folder(path) | Self::Gguf(path) => path.clone(),
            Self::Hub(hub) => hub.source.gguf().map_or_else(|| hub.folder.clone(), |file| hub.path(&file.name)),
        }
    }

    /// Those that it has, and those that it would read if they were there.
    pub fn files(&self) -> Vec<PathBuf> {
        if let Some(first) = self.gguf() {
            return gguf_parts(&first).iter().map(|part| self.path(part)).collect();
        }
        let present = fs::read_dir(self.root()).into_iter().flatten().flatten().map(|entry| entry.path());
        let shards = present.filter(|path| path.extension().is_some_and(|ending| ending == "safetensors"));
        ModelFile::ALL.iter().map(|file| self.path(file.name())).chain(shards).collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        match self {
            Self::Folder(folder) => folder.join(name),
            // The engine knows a GGUF file, and its other parts, by their paths.
            Self::Gguf(_) => name.into(),
            Self::Hub(hub) => hub.path(name),
        }
    }
}

impl Files for Location {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        match self {
            Self::Hub(hub) => hub.read(name, consumer).await,
            Self::Folder(_) | Self::Gguf(_) => read_file(&self.path(name), consumer),
        }
    }

    async fn holds(&mut self, name: &str) -> bool {
        self.path(name).exists()
    }

    fn gguf(&self) -> Option<String> {
        match self {
            Self::Folder(_) => None,
            Self::Gguf(path) => {
                let name = path.display().to_string();
                Some(gguf_parts(&name).into_iter().next().filter(|first| Path::new(first).exists()).unwrap_or(name))
            }
            Self::Hub(hub) => hub.gguf(),
        }
    }
}
