//! Finds what `MODEL` names, and reads its files from disk or through the download cache.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use photofinish_engine::{Consumer, Error, Files, OpenCompiler, Remote, Renderer, Template};
use photofinish_protocol::{Endpoint, ModelFile, Quantized, default_model, gguf_parts, is_gguf};
use photofinish_schema::Compiler;
use photofinish_session::Source;

use crate::disk::read_file;
use crate::hub::Hub;
use crate::output::real_path;
use crate::{notices, remote, screens};

pub struct Location {
    /// As the user gave it.
    pub name: String,
    place: Place,
}

enum Place {
    Folder(PathBuf),
    Gguf(PathBuf),
    Hub(Box<Hub>),
}

impl Place {
    /// A file or a folder wins over a hub name, if the folder holds any of a model's files.
    fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if !name.is_empty()
            && ModelFile::BASIC
                .iter()
                .any(|file| path.join(file.name()).exists())
        {
            return Ok(Self::Folder(path.to_owned()));
        }
        if path.is_file() {
            let mut magic = [0; 4];
            if is_gguf(name)
                || File::open(path)
                    .and_then(|mut file| file.read_exact(&mut magic))
                    .is_ok()
                    && &magic == b"GGUF"
            {
                return Ok(Self::Gguf(path.to_owned()));
            }
            bail!(
                "{name} is a file, but not GGUF. Give the folder that holds config.json, \
                 tokenizer.json and model.safetensors."
            );
        }
        // Only a hub's file has two slashes or more.
        if is_gguf(name)
            && (path.is_absolute()
                || name.starts_with('.')
                || name.matches('/').count() < 2 && !name.contains('?'))
        {
            bail!(
                "There is no file {name}. Check the path, or give a hub's file as \
                 owner/name/file.gguf."
            );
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
}

impl Location {
    pub fn find(name: &str) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            place: Place::find(name)?,
        })
    }

    pub fn hub(&self) -> Option<&Hub> {
        if let Place::Hub(hub) = &self.place {
            Some(hub)
        } else {
            None
        }
    }

    /// What a file that is given to others may call the model: its name on the hub, or else `./`
    /// and the last part of its path or URL, since the rest can be private.
    pub fn public_name(&self) -> String {
        if self.hub().is_some() && Quantized::is_hub_name(&self.name) {
            return self.name.clone();
        }
        format!("./{}", self.file_name())
    }

    /// Of its GGUF file, if it is one and is on the disk.
    pub fn gguf_bytes(&self) -> Option<u64> {
        let size = |part: &String| Some(fs::metadata(self.path(part)).ok()?.len());
        gguf_parts(&self.gguf()?).iter().map(size).sum()
    }

    pub fn file_name(&self) -> String {
        let path = self.name.split('?').next().unwrap_or_default();
        Path::new(path)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    /// Its files, for `Output::create`. `what` is the model's part in the run.
    pub fn inputs(&self, what: &'static str) -> Vec<(&'static str, PathBuf)> {
        self.files().into_iter().map(|file| (what, file)).collect()
    }

    /// Whether a later run needs no download of what was read.
    pub fn is_kept(&self) -> bool {
        self.hub().is_none_or(|hub| hub.is_kept)
    }

    /// The folder, or the GGUF file.
    pub fn root(&self) -> PathBuf {
        match &self.place {
            Place::Folder(path) | Place::Gguf(path) => path.clone(),
            Place::Hub(hub) => hub
                .source
                .gguf()
                .map_or_else(|| hub.folder.clone(), |file| hub.path(&file.name)),
        }
    }

    /// Those that it has, and those that it would read if they were there.
    fn files(&self) -> Vec<PathBuf> {
        if let Some(first) = self.gguf() {
            return gguf_parts(&first)
                .iter()
                .map(|part| self.path(part))
                .collect();
        }
        let present = fs::read_dir(self.root())
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let shards = present.filter(|path| {
            path.extension()
                .is_some_and(|ending| ending == "safetensors")
        });
        ModelFile::ALL
            .iter()
            .map(|file| self.path(file.name()))
            .chain(shards)
            .collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        match &self.place {
            Place::Folder(folder) => folder.join(name),
            // The engine knows a GGUF file, and its other parts, by their paths.
            Place::Gguf(_) => name.into(),
            Place::Hub(hub) => hub.path(name),
        }
    }
}

impl Files for Location {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        match &mut self.place {
            Place::Hub(hub) => hub.read(name, consumer).await,
            Place::Folder(_) | Place::Gguf(_) => read_file(&self.path(name), consumer),
        }
    }

    async fn holds(&mut self, name: &str) -> bool {
        self.path(name).exists()
    }

    fn gguf(&self) -> Option<String> {
        match &self.place {
            Place::Folder(_) => None,
            Place::Gguf(path) => {
                let name = path.display().to_string();
                Some(
                    gguf_parts(&name)
                        .into_iter()
                        .next()
                        .filter(|first| Path::new(first).exists())
                        .unwrap_or(name),
                )
            }
            Place::Hub(hub) => hub.gguf(),
        }
    }
}

impl Source for Location {
    const RENDER_TEMPLATE: Renderer = Template::render;
    const OPEN_SCHEMA_COMPILER: OpenCompiler =
        |tokenizer, rows| Ok(Rc::new(Compiler::new(tokenizer, rows)?));

    fn tell(notice: String) {
        notices::tell(notice);
    }

    fn remote(model: &str, endpoint: &Endpoint) -> Remote {
        remote::partner(model, endpoint)
    }

    async fn recall_screen(&self, key: &str) -> Option<Vec<u8>> {
        screens::recall(key)
    }

    async fn keep_screen(&self, key: &str, bytes: Vec<u8>) {
        screens::keep(key, &bytes);
    }

    fn is_same_place(&self, other: &Self) -> bool {
        real_path(&self.root()) == real_path(&other.root())
    }
}
