//! The models that are known by a short id, each pinned to its bytes. They are the files in
//! `models/`.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::Precision;

// `FILES`, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/catalog.rs"));

/// What a catalog file must be, whichever hub serves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Deserialize)]
pub struct CatalogEntry {
    pub id: String,
    pub title: String,
    pub repository: String,
    pub revision: String,
    pub licence: String,
    /// `text`, `chat` or `task`, for the one model that is the default for each.
    default: Option<String>,
    /// The id of a stronger model with the same tokenizer.
    pub larger: Option<String>,
    pub parameters: u64,
    /// Its teacher, if its makers name one.
    pub distilled_from: Option<String>,
    /// Whether it fills in masks, and does not write from left to right.
    #[serde(default)]
    pub masked: bool,
    pub config: Pin,
    pub tokenizer: Pin,
    pub weights: Pin,
    /// A chat model's `tokenizer_config.json`.
    pub template: Option<Pin>,
    /// Its `chat_template.jinja`, where that file has no template.
    pub template_file: Option<Pin>,
}

impl CatalogEntry {
    /// Of what every use of it downloads.
    pub fn bytes(&self) -> u64 {
        self.config.bytes + self.tokenizer.bytes + self.weights.bytes
    }

    /// The 16-bit precision that holds its weights exactly, if any. Each such model in the catalog
    /// is in bf16.
    pub fn published_half(&self) -> Option<Precision> {
        (self.weights.bytes < 3 * self.parameters).then_some(Precision::Bf16)
    }
}

pub fn catalog() -> impl Iterator<Item = &'static CatalogEntry> {
    static ENTRIES: LazyLock<Vec<CatalogEntry>> = LazyLock::new(|| {
        FILES
            .iter()
            .filter_map(|json| serde_json::from_str(json).ok())
            .collect()
    });
    ENTRIES.iter()
}

/// For a message.
pub fn catalog_ids() -> String {
    catalog()
        .map(|entry| &entry.id[..])
        .collect::<Vec<_>>()
        .join(", ")
}

fn default_for(kind: &str) -> &'static str {
    let entry = catalog().find(|entry| entry.default.as_deref() == Some(kind));
    &entry.expect("a test finds each default in the catalog").id
}

pub fn default_model(is_chat: bool) -> &'static str {
    default_for(if is_chat { "chat" } else { "text" })
}

/// The encoder that a task model starts from.
pub fn default_encoder() -> &'static str {
    default_for("task")
}

/// The one that the default model was distilled from.
pub fn default_teacher() -> &'static str {
    catalog()
        .find(|entry| entry.id == default_model(false))
        .and_then(|entry| entry.larger.as_deref())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_model_is_the_default_for_each_use() {
        let mut kinds: Vec<_> = catalog()
            .filter_map(|entry| entry.default.as_deref())
            .collect();
        kinds.sort_unstable();
        assert_eq!(kinds, ["chat", "task", "text"]);
    }

    #[test]
    fn every_file_parses_and_names_only_models_that_exist() {
        assert_eq!(catalog().count(), FILES.len());
        for larger in catalog().filter_map(|entry| entry.larger.as_ref()) {
            assert!(catalog().any(|entry| entry.id == *larger), "{larger}");
        }
    }

    #[test]
    fn the_defaults_are_those_of_the_release() {
        assert_eq!(default_encoder(), "all-minilm-l6-v2");
        assert_eq!(
            [default_model(false), default_teacher(), default_model(true)],
            ["distilgpt2", "gpt2", "smollm2-135m"]
        );
    }
}
