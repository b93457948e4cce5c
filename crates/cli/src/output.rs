//! A file that the command writes. It is checked before the work, and gets its name only once it is
//! whole.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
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
        let shown = name.display();
        // Through a link, it is the link's target that is replaced.
        let path = real_path(name);
        let partial = path.with_added_extension("partial");
        if name.is_dir() {
            bail!("{shown} is not a file. Give {flag} the name of one.");
        }
        if let Some((what, _)) = inputs
            .iter()
            .find(|(_, input)| [&path, &partial].contains(&&real_path(input)))
        {
            bail!(
                "{shown} would replace the {what} that is being read, or a part of it. Give \
                 {flag} another name."
            );
        }
        let move_at_end = (name.is_file() || !name.exists()).then_some((partial, path));
        let file = match move_at_end
            .as_ref()
            .map_or_else(|| File::create(name), |(partial, _)| create_alone(partial))
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!(
                    "Another run is writing to {shown}. Wait for it, or give {flag} another name."
                )
            }
            file => file.map_err(|error| unwritable(name, error))?,
        };
        Ok(Self {
            file,
            name: name.to_owned(),
            move_at_end,
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file
            .write_all(bytes)
            .map_err(|error| unwritable(&self.name, error))
    }

    pub fn is_at(&self, name: &Path) -> bool {
        self.move_at_end
            .as_ref()
            .is_some_and(|(_, path)| *path == real_path(name))
    }

    pub fn replace_with(mut self, text: &str) -> Result<(), Error> {
        self.write(text.as_bytes()).and_then(|()| self.finish())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        let Some((partial, path)) = &self.move_at_end else {
            return Ok(());
        };
        if let Ok(earlier) = fs::metadata(path) {
            // Some file systems have none.
            self.file.set_permissions(earlier.permissions()).ok();
        }
        self.file
            .sync_all()
            .and_then(|()| fs::rename(partial, path))
            .map_err(|error| unwritable(&self.name, error))?;
        // The partial file's name is now free for another run.
        self.move_at_end = None;
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some((partial, _)) = &self.move_at_end {
            fs::remove_file(partial).ok();
        }
    }
}

/// Without links, also where the file does not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    let in_its_folder = || {
        Some(
            std::path::absolute(path)
                .ok()?
                .parent()?
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_its_folder)
        .unwrap_or_else(|| path.to_owned())
}

/// A run holds a lock on its file, so one without a lock is what a killed run left. Not every file
/// system has locks.
fn create_alone(path: &Path) -> io::Result<File> {
    let is_taken = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    if File::open(path).is_ok_and(|earlier| !is_taken(&earlier)) {
        fs::remove_file(path)?;
    }
    let file = File::create_new(path)?;
    if is_taken(&file) {
        Err(ErrorKind::AlreadyExists.into())
    } else {
        Ok(file)
    }
}

fn unwritable(name: &Path, error: io::Error) -> Error {
    Error::Storage(format!(
        "Cannot write {} ({error}). Check the folder and its free space.",
        name.display()
    ))
}
