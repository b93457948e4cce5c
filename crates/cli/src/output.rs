//! A file that the command writes. It is checked before the work, and gets its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use photofinish_engine::Error;

pub struct Output {
    name: PathBuf,
    file: File,
    /// What is written, and what that replaces. A pipe or a device is written to directly.
    move_at_end: Option<(PathBuf, PathBuf)>,
}

impl Output {
    /// `inputs` are the files that are being read, and what each is.
    pub fn create(flag: &str, name: &Path, inputs: &[(&str, PathBuf)]) -> Result<Self> {
        // Through a link, it is the link's target that is replaced.
        let (shown, path) = (name.display(), name.canonicalize().unwrap_or_else(|_| name.to_owned()));
        if name.is_dir() {
            bail!("{shown} is not a file. Give {flag} the name of one.");
        }
        if let Some((what, _)) = inputs.iter().find(|input| input.1.canonicalize().is_ok_and(|input| input == path)) {
            bail!("{shown} is the {what} that is being read. Give {flag} another name.");
        }
        let move_at_end = (name.is_file() || !name.exists()).then(|| (path.with_added_extension("partial"), path));
        let file = File::create(move_at_end.as_ref().map_or(name, |(partial, _)| partial));
        Ok(Self { file: file.map_err(|error| unwritable(name, error))?, name: name.to_owned(), move_at_end })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_all(bytes).map_err(|error| unwritable(&self.name, error))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let place = |output: &Self| output.move_at_end.as_ref()?.0.canonicalize().ok();
        place(self).is_some() && place(self) == place(other)
    }

    pub fn replace_with(mut self, text: &str) -> Result<(), Error> {
        self.write(text.as_bytes()).and_then(|()| self.finish())
    }

    pub fn finish(self) -> Result<(), Error> {
        let Some((partial, path)) = &self.move_at_end else { return Ok(()) };
        if let Ok(earlier) = fs::metadata(path) {
            // Some file systems have none.
            self.file.set_permissions(earlier.permissions()).ok();
        }
        self.file.sync_all().and_then(|()| fs::rename(partial, path)).map_err(|error| unwritable(&self.name, error))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some((partial, _)) = &self.move_at_end {
            fs::remove_file(partial).ok();
        }
    }
}

fn unwritable(name: &Path, error: io::Error) -> Error {
    Error::Storage(format!("Cannot write {} ({error}). Check the folder and its free space.", name.display()))
}
