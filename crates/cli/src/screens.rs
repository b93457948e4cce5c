//! Keeps the latest lanes' screens, each in a file `screens/KEY` of the cache folder.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;

use crate::hub;

/// A model's files can lie anywhere, so nothing else would ever remove its screen.
const MOST_KEPT: usize = 8;

pub fn folder() -> Option<PathBuf> {
    Some(hub::root().ok()?.with_file_name("screens"))
}

pub fn recall(key: &str) -> Option<Vec<u8>> {
    fs::read(folder()?.join(key)).ok()
}

/// No other run sees a part of it, since an empty file says that the screen failed its check.
pub fn keep(key: &str, bytes: &[u8]) -> Option<()> {
    let folder = folder()?;
    fs::create_dir_all(&folder).ok()?;
    let partial = folder.join(format!("{key}.{}.partial", std::process::id()));
    fs::write(&partial, bytes).ok()?;
    fs::rename(partial, folder.join(key)).ok()?;

    let mut files: Vec<_> = fs::read_dir(&folder).ok()?.flatten().collect();
    files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|data| data.modified()).ok()));
    for old in files.iter().skip(MOST_KEPT) {
        _ = fs::remove_file(old.path());
    }
    Some(())
}
