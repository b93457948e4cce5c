//! Finds what `MODEL` names, and reads its files from a folder or through the download cache.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use photofinish_engine::{Consumer, Error, Files};
use photofinish_protocol::ModelFile;

use crate::hub::Hub;
use crate::progress;

pub enum Model {
    Folder(PathBuf),
    Hub(Box<Hub>),
}

impl Model {
    /// A folder wins over a hub name, if it holds any of a model's files.
    pub fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if !name.is_empty() && ModelFile::ALL.iter().any(|file| path.join(file.name()).exists()) {
            return Ok(Self::Folder(path.to_owned()));
        }
        if path.is_file() {
            bail!("{name} is a file. Give the folder that holds config.json, tokenizer.json and model.safetensors.");
        }
        match Hub::new(name) {
            Ok(hub) => Ok(Self::Hub(Box::new(hub))),
            Err(_) if path.is_dir() => Ok(Self::Folder(path.to_owned())),
            Err(_) if path.is_absolute() || name.starts_with('.') => {
                bail!("There is no folder {name}. Check the path, or give a catalog id such as distilgpt2.")
            }
            Err(error) => Err(error),
        }
    }

    pub fn folder(&self) -> &Path {
        match self {
            Self::Folder(folder) => folder,
            Self::Hub(hub) => &hub.folder,
        }
    }
}

impl Files for Model {
    async fn read(&mut self, file: ModelFile, consumer: &mut impl Consumer) -> Result<(), Error> {
        match self {
            Self::Folder(folder) => read_file(&folder.join(file.name()), consumer),
            Self::Hub(hub) => hub.read(file, consumer),
        }
    }
}

pub fn read_file(path: &Path, consumer: &mut impl Consumer) -> Result<(), Error> {
    let unreadable = |error: io::Error| {
        Error::Storage(match error.kind() {
            ErrorKind::NotFound => format!(
                "{} is missing. A model folder needs config.json, tokenizer.json and model.safetensors.",
                path.display()
            ),
            _ => format!("Cannot read {} ({error}). Check the file and its permissions.", path.display()),
        })
    };
    let file = File::open(path).map_err(unreadable)?;
    let name = path.file_name().unwrap_or_default().display();
    let bar = progress::bytes(format!("Reading {name}"), file.metadata().ok().map(|metadata| metadata.len()));
    for_each_chunk(bar.wrap_read(file), |chunk| consumer.feed(chunk.map_err(unreadable)?))?;
    consumer.end()
}

/// Hands over each chunk that is read, or the error that ends the reading.
pub fn for_each_chunk(
    mut reader: impl Read,
    mut take: impl FnMut(io::Result<&[u8]>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            read => take(read.map(|length| &buffer[..length]))?,
        }
    }
}
