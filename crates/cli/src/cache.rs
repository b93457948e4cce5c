//! `photofinish cache`

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use photofinish_protocol::{ModelFile, is_gguf};

use crate::arguments::{Cache, CacheAction};
use crate::hub::{Hub, lock, root};
use crate::tunings::Tunings;
use crate::update::STAGING;
use crate::{screens, terminal};

struct CachedModel {
    name: String,
    path: PathBuf,
    bytes: u64,
    is_whole: bool,
}

/// The name and the size of each.
fn files_in(folder: &Path) -> Vec<(String, u64)> {
    let size = |file: fs::DirEntry| {
        let metadata = file.metadata().ok().filter(|metadata| !metadata.is_dir())?;
        Some((file.file_name().display().to_string(), metadata.len()))
    };
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(size)
        .collect()
}

fn entries(root: &Path) -> Result<Vec<CachedModel>> {
    let folders = match fs::read_dir(root) {
        Ok(folders) => folders
            .flatten()
            .filter(|folder| folder.path().is_dir())
            .collect(),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Vec::new()
        }
        Err(error) => bail!(
            "Cannot read {} ({error}). Check its permissions.",
            root.display()
        ),
    };
    let entry = |folder: fs::DirEntry| {
        let files = files_in(&folder.path());
        let staged = files_in(&folder.path().join(STAGING));
        let has = |is_it: fn(&str) -> bool| files.iter().any(|file| is_it(&file.0));
        let has_weights = has(|name| {
            is_gguf(name)
                || [ModelFile::Weights, ModelFile::Index]
                    .map(ModelFile::name)
                    .contains(&name)
        });
        let name = folder.file_name().display().to_string();
        let bytes = files.iter().chain(&staged).map(|file| file.1).sum();
        CachedModel {
            name,
            path: folder.path(),
            bytes,
            is_whole: has_weights && !has(|name| name.ends_with(".partial")),
        }
    };
    let mut entries: Vec<CachedModel> = folders
        .into_iter()
        .map(entry)
        .filter(|entry| entry.bytes > 0)
        .collect();
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(entries)
}

/// The lock's own file stays, since another process may be waiting on it.
fn remove(entry: &CachedModel) -> Result<()> {
    let empty = || -> io::Result<()> {
        let _lock = lock(&entry.path)?;
        _ = fs::remove_dir_all(entry.path.join(STAGING));
        let files = fs::read_dir(&entry.path)?
            .flatten()
            .filter(|file| file.file_name() != ".lock");
        files
            .into_iter()
            .try_for_each(|file| fs::remove_file(file.path()))
    };
    empty().map_err(|error| {
        anyhow!(
            "Cannot empty {} ({error}). Check its permissions.",
            entry.path.display()
        )
    })?;
    say!("Removed {}.", terminal::escaped(&entry.name));
    Ok(())
}

pub fn run(options: &Cache) -> Result<()> {
    let root = root()?;
    let stored = entries(&root)?;
    match &options.action {
        Some(CacheAction::Clear) => {
            _ = Tunings::folder().map(fs::remove_dir_all);
            _ = screens::folder().map(fs::remove_dir_all);
            stored.iter().try_for_each(remove)?
        }
        Some(CacheAction::Remove { model }) => {
            let folder = Hub::new(model).ok().map(|hub| hub.folder);
            let entry = stored
                .iter()
                .find(|entry| entry.name == *model || Some(&entry.path) == folder.as_ref());
            remove(entry.ok_or_else(|| {
                anyhow!("{model} is not in the cache. “photofinish cache” lists what is.")
            })?)?;
        }
        None => {}
    }
    let stored = entries(&root)?;
    let bytes: u64 = stored.iter().map(|entry| entry.bytes).sum();
    if options.json {
        let model = |entry: &CachedModel| serde_json::json!({"name": entry.name, "bytes": entry.bytes, "complete": entry.is_whole});
        let models: Vec<_> = stored.iter().map(model).collect();
        let json = serde_json::json!({"folder": root.display().to_string(), "bytes": bytes, "models": models});
        return Ok(writeln!(io::stdout(), "{json}")?);
    }
    let line = |bytes: u64, name: &str| format!("{:>9.1} MB  {name}\n", bytes as f64 / 1e6);
    let row = |entry: &CachedModel| {
        line(
            entry.bytes,
            &format!(
                "{}{}",
                entry.name,
                if entry.is_whole { "" } else { " (unfinished)" }
            ),
        )
    };
    let table: String = stored
        .iter()
        .map(row)
        .chain([line(bytes, &format!("in all, in {}", root.display()))])
        .collect();
    Ok(terminal::print(&table)?)
}
