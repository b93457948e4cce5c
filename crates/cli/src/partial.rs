//! A download on its way into the cache: `NAME.partial`, and beside it `NAME.mark`, which says what
//! it is a part of.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use photofinish_engine::download::{DownloadStore, OVERLAP, PartialDownload};
use photofinish_engine::{Consumer, Error};
use photofinish_protocol::store::Mark;

use crate::disk::for_each_chunk;

/// After a failure it takes no more, and `commit` reports why.
pub struct Partial {
    whole: PathBuf,
    /// Whether it may touch the files, which it may not without the folder's lock.
    is_allowed: bool,
    file: io::Result<File>,
    mark: Option<Mark>,
}

impl Partial {
    /// `allowed` is how taking the folder's lock went.
    pub fn open(whole: &Path, allowed: io::Result<()>) -> Self {
        let open = |()| {
            File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(whole.with_added_extension("partial"))
        };
        Self {
            whole: whole.to_owned(),
            is_allowed: allowed.is_ok(),
            file: allowed.and_then(open),
            mark: None,
        }
    }

    /// Gives the file its name.
    pub fn commit(mut self) -> io::Result<()> {
        let file = std::mem::replace(&mut self.file, Err(io::ErrorKind::NotFound.into()));
        // Without the sync, a power cut could leave a name on a file that is not whole.
        file?
            .sync_all()
            .and_then(|()| fs::rename(self.whole.with_added_extension("partial"), &self.whole))
    }

    fn remove(&self) {
        for extension in ["partial", "mark"].iter().filter(|_| self.is_allowed) {
            let _ = fs::remove_file(self.whole.with_added_extension(extension));
        }
    }

    fn write(&mut self, bytes: &[u8], mark: &Mark) -> io::Result<()> {
        let Ok(file) = &mut self.file else {
            return Ok(());
        };
        if self.mark.as_ref() != Some(mark) {
            fs::write(
                self.whole.with_added_extension("mark"),
                serde_json::to_vec(self.mark.insert(mark.clone()))?,
            )?;
        }
        file.write_all(bytes)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if !self
            .file
            .as_ref()
            .is_ok_and(|file| file.metadata().is_ok_and(|metadata| metadata.len() > 0))
        {
            self.remove();
        }
    }
}

impl DownloadStore for Partial {
    async fn partial(&mut self) -> Option<PartialDownload> {
        let file = self.file.as_mut().ok()?;
        let mut tail = Vec::new();
        let mark = serde_json::from_slice(&fs::read(self.whole.with_added_extension("mark")).ok()?)
            .ok()?;
        let bytes = file.metadata().ok()?.len();
        file.seek(SeekFrom::Start(bytes.saturating_sub(OVERLAP as u64)))
            .and_then(|_| file.read_to_end(&mut tail))
            .ok()?;
        Some(PartialDownload { mark, bytes, tail })
    }

    async fn replay(&mut self, consumer: &mut dyn Consumer) -> Result<(), Error> {
        let Ok(file) = &mut self.file else {
            return Ok(());
        };
        let name = self
            .whole
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let damaged = |cause: io::Error| Error::Stored {
            file: name.clone(),
            cause: cause.to_string(),
        };
        file.rewind().map_err(damaged)?;
        for_each_chunk(file, |chunk| consumer.feed(chunk.map_err(damaged)?))
    }

    async fn append(&mut self, bytes: &[u8], mark: &Mark) {
        if let Err(cause) = self.write(bytes, mark) {
            // On a full disk, what it took is better given back at once.
            self.file = Err(cause);
            self.remove();
        }
    }

    async fn clear(&mut self) {
        if let Ok(Err(cause)) = self.file.as_ref().map(|file| file.set_len(0)) {
            self.file = Err(cause);
        }
    }
}
