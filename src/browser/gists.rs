//! What the race and each lab last found on this device, for the labs' overview: stored format
//! version 1.
//!
//! `localStorage` has each as JSON under its name. Nothing that a visitor typed is among it.

use photofinish_client::scope::local_storage;

use crate::state::gist::Gist;

const PREFIX: &str = "photofinish/v1/gist/";
/// It stands in the place of a lab's name.
pub const RACE: &str = "race";

pub fn remember(name: &str, gist: Gist) {
    if let (Some(storage), Ok(json)) = (local_storage(), serde_json::to_string(&gist)) {
        _ = storage.set_item(&format!("{PREFIX}{name}"), &json);
    }
}

pub fn recall(name: &str) -> Option<Gist> {
    let stored = local_storage()?.get_item(&format!("{PREFIX}{name}"));
    serde_json::from_str(&stored.ok()??).ok()
}
