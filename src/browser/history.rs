//! The last races on this device: stored format version 1.
//!
//! `localStorage` has each as a saved race under a key of its own, so that tabs cannot overwrite
//! each other.

use photofinish_client::scope::local_storage;
use web_sys::Storage;

use super::saved_race::SavedRace;

const PREFIX: &str = "photofinish/v1/race/";
pub const KEPT_RACES: usize = 20;

#[derive(Clone)]
pub struct KeptRace {
    key: String,
    pub race: SavedRace,
}

impl KeptRace {
    pub fn forget(&self) {
        _ = local_storage().map(|storage| storage.remove_item(&self.key));
    }
}

/// The newest comes first.
fn keys(storage: &Storage) -> Vec<String> {
    let all = (0..storage.length().unwrap_or(0)).filter_map(|index| storage.key(index).ok()?);
    let mut keys: Vec<String> = all.filter(|key| key.starts_with(PREFIX)).collect();
    keys.sort_unstable();
    keys.reverse();
    keys
}

/// `None` where storage is full or refused.
pub fn remember(race: &SavedRace) -> Option<()> {
    let storage = local_storage()?;
    storage
        .set_item(&format!("{PREFIX}{}", race.recorded_at()), &race.to_json())
        .ok()?;
    for key in keys(&storage).iter().skip(KEPT_RACES) {
        storage.remove_item(key).ok()?;
    }
    Some(())
}

/// The newest comes first. One that this release cannot read is left out, and left alone.
pub fn all() -> Vec<KeptRace> {
    let Some(storage) = local_storage() else {
        return Vec::new();
    };
    let read = |key: String| {
        Some(KeptRace {
            race: SavedRace::parse(&storage.get_item(&key).ok()??)?,
            key,
        })
    };
    keys(&storage).into_iter().filter_map(read).collect()
}
