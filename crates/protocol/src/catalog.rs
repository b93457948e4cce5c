//! Which files make a model, where they are fetched from, and how a fetch can fail.

use serde::{Deserialize, Serialize};

pub const DEFAULT_HUB: &str = "https://huggingface.co";
pub const DEFAULT_MODEL: &str = "distilgpt2";

/// The files of a model in Hugging Face layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelFile {
    Config,
    Tokenizer,
    Weights,
}

impl ModelFile {
    pub const ALL: [Self; 3] = [Self::Config, Self::Tokenizer, Self::Weights];

    pub fn name(self) -> &'static str {
        match self {
            Self::Config => "config.json",
            Self::Tokenizer => "tokenizer.json",
            Self::Weights => "model.safetensors",
        }
    }
}

const CATALOG: [&str; 4] = [
    include_str!("../../../models/distilgpt2.json"),
    include_str!("../../../models/gpt2.json"),
    include_str!("../../../models/smollm2-135m.json"),
    include_str!("../../../models/smollm2-360m.json"),
];

/// What a catalog file must be, whichever hub serves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
    title: String,
    repository: String,
    revision: String,
    licence: String,
    config: Pin,
    tokenizer: Pin,
    weights: Pin,
}

fn entries() -> impl Iterator<Item = Entry> {
    CATALOG.iter().filter_map(|json| serde_json::from_str(json).ok())
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteFile {
    pub name: String,
    pub url: String,
    pub pin: Option<Pin>,
}

/// A model on a hub.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelSource {
    /// The catalog id or `owner/name`, as it was asked for.
    pub id: String,
    pub title: String,
    pub licence: Option<String>,
    pub config: RemoteFile,
    pub tokenizer: RemoteFile,
    pub weights: RemoteFile,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("There is no model called “{name}”. Use a catalog id ({catalog}) or a hub repository as owner/name.")]
pub struct UnknownModel {
    name: String,
    catalog: String,
}

impl ModelSource {
    /// Finds a catalog id, or an `owner/name` at its `main` revision, on `hub`.
    pub fn resolve(model: &str, hub: &str) -> Result<Self, UnknownModel> {
        let hub = hub.trim_end_matches('/');
        let file = |repository: &str, revision: &str, file: ModelFile, pin| RemoteFile {
            name: file.name().to_owned(),
            url: format!("{hub}/{repository}/resolve/{revision}/{}", file.name()),
            pin,
        };
        if let Some(entry) = entries().find(|entry| entry.id.eq_ignore_ascii_case(model)) {
            let pinned = |name, pin| file(&entry.repository, &entry.revision, name, Some(pin));
            return Ok(Self {
                config: pinned(ModelFile::Config, entry.config),
                tokenizer: pinned(ModelFile::Tokenizer, entry.tokenizer),
                weights: pinned(ModelFile::Weights, entry.weights),
                id: entry.id,
                title: entry.title,
                licence: Some(entry.licence),
            });
        }
        if !is_repository(model) {
            let catalog = entries().map(|entry| entry.id).collect::<Vec<_>>().join(", ");
            return Err(UnknownModel { name: model.to_owned(), catalog });
        }
        let latest = |name| file(model, "main", name, None);
        Ok(Self {
            id: model.to_owned(),
            title: model.to_owned(),
            licence: None,
            config: latest(ModelFile::Config),
            tokenizer: latest(ModelFile::Tokenizer),
            weights: latest(ModelFile::Weights),
        })
    }

    pub fn file(&self, file: ModelFile) -> &RemoteFile {
        self.files()[file as usize]
    }

    pub fn files(&self) -> [&RemoteFile; 3] {
        [&self.config, &self.tokenizer, &self.weights]
    }
}

fn is_repository(name: &str) -> bool {
    let is_part = |part: &str| {
        (1..=96).contains(&part.len())
            && !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    #[error("Could not reach {url} ({cause}). Check the connection and the hub's address, then try again.")]
    Unreachable { url: String, cause: String },
    #[error("The download of {file} failed: {} ({url})", explain(*status))]
    Status { file: String, url: String, status: u16 },
    #[error("The download of {file} broke off after {received} bytes ({cause}). Check the connection, then try again.")]
    Interrupted { file: String, received: u64, cause: String },
    #[error("The download of {file} is damaged: {cause}. It was not kept. Try again, or use another hub.")]
    Damaged { file: String, cause: String },
}

fn explain(status: u16) -> String {
    let (cause, way_out) = match status {
        404 => ("the file is missing from the hub", "Check the model's name and the hub's address."),
        401 | 403 => {
            ("the hub refused it", "The repository is private, gated or does not exist. Choose a public model.")
        }
        429 => ("the hub is limiting requests", "Wait a few minutes, then try again."),
        _ => ("the hub answered with an error", "Try again later, or use another hub."),
    };
    format!("{cause}, HTTP {status}. {way_out}")
}

/// Seconds to wait before asking again, after `attempt` earlier retries. A page cannot read the hub's
/// rate-limit headers, so the wait does not depend on them.
pub fn retry_wait(status: u16, attempt: u32) -> Option<u32> {
    (matches!(status, 429 | 503) && attempt < 3).then(|| 1 << attempt)
}

impl RemoteFile {
    /// A failed fetch whose reply had this HTTP status.
    pub fn refused(&self, status: u16) -> FetchError {
        FetchError::Status { file: self.name.clone(), url: self.url.clone(), status }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_catalog_file_parses() {
        assert_eq!(entries().count(), CATALOG.len());
    }

    #[test]
    fn a_catalog_model_is_pinned_to_its_revision() {
        let source = ModelSource::resolve("DistilGPT2", "http://localhost:1/hub/").unwrap();
        assert_eq!(source.id, "distilgpt2");
        assert_eq!(
            source.weights.url,
            "http://localhost:1/hub/distilbert/distilgpt2/resolve/2290a62682d06624634c1f46a6ad5be0f47f38aa/model.safetensors"
        );
        assert_eq!(source.weights.pin.unwrap().bytes, 352_824_413);
    }

    #[test]
    fn a_repository_is_read_at_main() {
        let source = ModelSource::resolve("a/b-1.5_c", DEFAULT_HUB).unwrap();
        assert_eq!(source.config.url, "https://huggingface.co/a/b-1.5_c/resolve/main/config.json");
        assert_eq!(source.config.pin, None);
    }

    #[test]
    fn a_name_cannot_bend_the_url() {
        for name in ["", "gpt3", "../x", "a/..", "a/b/c", "a/b?x", "a/b#", "/b", "a/%2e"] {
            let error = ModelSource::resolve(name, DEFAULT_HUB).unwrap_err();
            assert!(error.to_string().contains("distilgpt2, gpt2"), "{name}");
        }
    }
}
