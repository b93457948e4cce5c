//! The models that are known by a short id, each pinned to its bytes. They are the files in `models/`.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

const FILES: &[&str] = include!(concat!(env!("OUT_DIR"), "/catalog.rs"));

/// What a catalog file must be, whichever hub serves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Deserialize)]
pub struct Entry {
    pub id: String,
    pub title: String,
    pub repository: String,
    pub revision: String,
    pub licence: String,
    /// `text` or `chat`, for the one model that is the default there.
    default: Option<String>,
    /// The id of a stronger model with the same tokenizer.
    pub larger: Option<String>,
    pub config: Pin,
    pub tokenizer: Pin,
    pub weights: Pin,
    /// A chat model's `tokenizer_config.json`.
    pub template: Option<Pin>,
}

pub fn catalog() -> impl Iterator<Item = &'static Entry> {
    static ENTRIES: LazyLock<Vec<Entry>> =
        LazyLock::new(|| FILES.iter().filter_map(|json| serde_json::from_str(json).ok()).collect());
    ENTRIES.iter()
}

/// For a message.
pub fn catalog_ids() -> String {
    catalog().map(|entry| &entry.id[..]).collect::<Vec<_>>().join(", ")
}

fn default_entry(is_chat: bool) -> Option<&'static Entry> {
    catalog().find(|entry| entry.default.as_deref() == Some(if is_chat { "chat" } else { "text" }))
}

pub fn default_model(is_chat: bool) -> &'static str {
    default_entry(is_chat).map_or("", |entry| &entry.id)
}

/// The one that the default model was distilled from.
pub fn default_teacher() -> &'static str {
    default_entry(false).and_then(|entry| entry.larger.as_deref()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_parses_and_names_only_models_that_exist() {
        assert_eq!(catalog().count(), FILES.len());
        for larger in catalog().filter_map(|entry| entry.larger.as_ref()) {
            assert!(catalog().any(|entry| entry.id == *larger), "{larger}");
        }
    }

    #[test]
    fn the_defaults_are_those_of_the_release() {
        assert_eq!(catalog().filter(|entry| entry.default.is_some()).count(), 2);
        assert_eq!(
            [default_model(false), default_teacher(), default_model(true)],
            ["distilgpt2", "gpt2", "smollm2-135m"]
        );
    }
}
