//! Weights that were rounded before a comparison began. Held against them, a lane shows nothing of
//! what that cost.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quantized {
    /// Such as `int4` or `Q4_K`.
    pub format: String,
    /// What the file says that it was made from: a catalog id or a hub's name, or else `./` and a
    /// folder's or file's name.
    pub source_model: Option<String>,
}

impl Quantized {
    /// Whether it is a catalog id or a hub's name. Neither can lead to another host, or to a file
    /// of the reader's.
    pub fn is_hub_name(name: &str) -> bool {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        name.split('/').all(|part| {
            !part.is_empty() && !part.starts_with(['.', '-']) && part.chars().all(is_plain)
        })
    }

    /// The source model, if it can be downloaded by its name.
    pub fn original(&self) -> Option<&str> {
        self.source_model
            .as_deref()
            .filter(|name| Self::is_hub_name(name))
    }

    /// For a reference with these weights.
    pub fn warning(&self) -> String {
        let source = self
            .source_model
            .as_ref()
            .map(|name| format!(" It was made from {name}."))
            .unwrap_or_default();
        format!(
            "The reference is itself quantized ({}), so no figure here is the cost of \
             quantizing.{source}",
            self.format
        )
    }

    /// As the command's JSON and a test set's export have it.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({"format": self.format, "source_model": self.source_model})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_can_offer_only_a_name_on_the_hub() {
        assert!(
            ["gpt2", "a-b/c.d_1", "a/b/c.gguf"]
                .into_iter()
                .all(Quantized::is_hub_name)
        );
        for name in [
            "",
            "./gpt2",
            "/a/b",
            "//host/a.gguf",
            "https://host/a",
            "a/../b",
            "a b",
            "a/b?c",
            "--help",
            "~/a",
        ] {
            assert!(!Quantized::is_hub_name(name), "{name}");
        }
    }
}
