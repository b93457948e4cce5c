//! Keeps which GPU kernels were fastest: stored format version 1.
//!
//! `tunings-v1/KEY` in the cache folder holds a digit for each task.

use std::fs;
use std::path::PathBuf;

use photofinish_engine::TuningStore;

use crate::hub;

pub struct Tunings;

impl Tunings {
    pub fn folder() -> Option<PathBuf> {
        Some(hub::root().ok()?.with_file_name("tunings-v1"))
    }
}

impl TuningStore for Tunings {
    async fn recall(&self, key: &str) -> Option<String> {
        fs::read_to_string(Self::folder()?.join(key)).ok()
    }

    async fn remember(&self, key: &str, choice: &str) {
        _ = Self::folder().map(|folder| {
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(key), choice))
        });
    }
}
