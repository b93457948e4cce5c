//! Which files make a model, and where they are fetched from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Pin, catalog, catalog_ids};

pub const DEFAULT_HUB: &str = "https://huggingface.co";

/// The files of a model in Hugging Face layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelFile {
    Config,
    Tokenizer,
    Weights,
    /// Stands in for `Weights`, and lists their shards.
    Index,
    /// Holds the chat template, or at least the tokens that it names.
    TokenizerConfig,
    Template,
    /// Can name more end tokens.
    GenerationConfig,
}

impl ModelFile {
    pub const BASIC: [Self; 3] = [Self::Config, Self::Tokenizer, Self::Weights];

    pub fn name(self) -> &'static str {
        match self {
            Self::Config => "config.json",
            Self::Tokenizer => "tokenizer.json",
            Self::Weights => "model.safetensors",
            Self::Index => "model.safetensors.index.json",
            Self::TokenizerConfig => "tokenizer_config.json",
            Self::Template => "chat_template.jinja",
            Self::GenerationConfig => "generation_config.json",
        }
    }
}

impl AsRef<str> for ModelFile {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

/// The content of [`ModelFile::Index`].
#[derive(Clone, Deserialize)]
pub struct ShardIndex {
    /// The file of each tensor.
    pub weight_map: BTreeMap<String, String>,
}

impl ShardIndex {
    /// A shard's name is a plain file name, so that it can leave neither its repository nor the cache folder.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let index: Self = serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
        match index.weight_map.values().find(|name| !is_plain_name(name) || !name.ends_with(".safetensors")) {
            Some(name) => Err(format!("“{name}” is not the name of a safetensors file beside it")),
            None => Ok(index),
        }
    }

    pub fn shards(&self) -> Vec<&str> {
        let mut shards: Vec<_> = self.weight_map.values().map(String::as_str).collect();
        shards.sort_unstable();
        shards.dedup();
        shards
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteFile {
    pub name: String,
    pub url: String,
    pub pin: Option<Pin>,
    /// For a host that limits a file's size: it is served as this many files, from `URL.part0` on.
    pub parts: Option<usize>,
}

impl RemoteFile {
    pub fn unpinned(name: String, url: String) -> Self {
        Self { name, url, pin: None, parts: None }
    }

    /// What is fetched, in order.
    pub fn urls(&self) -> Vec<String> {
        match self.parts {
            Some(parts) => (0..parts).map(|part| format!("{}.part{part}", self.url)).collect(),
            None => vec![self.url.clone()],
        }
    }

    /// Whether the visitor chose it from this device, so that it is neither downloaded nor cached.
    pub fn is_local(&self) -> bool {
        self.url.starts_with("blob:")
    }
}

/// A model whose files have addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelSource {
    /// What it was asked for by.
    pub id: String,
    pub title: String,
    pub licence: Option<String>,
    /// The files that it is known to have.
    pub files: Vec<RemoteFile>,
    /// Where any other file is looked for. It ends in a slash.
    pub folder: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownModel {
    #[error(
        "There is no model called “{0}”. Use a catalog id ({ids}), a hub repository as owner/name, a file in one as owner/name/file.gguf, or a URL.",
        ids = catalog_ids()
    )]
    Name(String),
    #[error(
        "These files are not one model. Choose one .gguf file, or config.json, tokenizer.json and the .safetensors files together."
    )]
    Files,
}

pub fn is_gguf(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".gguf")
}

impl ModelSource {
    /// Finds a catalog id, `owner/name` or `owner/name/file.gguf` on `hub`, or what a URL names.
    pub fn resolve(model: &str, hub: &str) -> Result<Self, UnknownModel> {
        let hub = hub.trim_end_matches('/');
        if let Some(entry) = catalog().find(|entry| entry.id.eq_ignore_ascii_case(model)) {
            let pins = ModelFile::BASIC.into_iter().zip([&entry.config, &entry.tokenizer, &entry.weights]);
            let pins = pins.chain(entry.template.as_ref().map(|pin| (ModelFile::TokenizerConfig, pin)));
            let files = pins.map(|(file, pin)| RemoteFile {
                name: file.name().to_owned(),
                url: format!("{hub}/{}/resolve/{}/{}", entry.repository, entry.revision, file.name()),
                pin: Some(pin.clone()),
                parts: None,
            });
            let [id, title, licence] = [&entry.id, &entry.title, &entry.licence].map(String::clone);
            return Ok(Self { id, title, licence: Some(licence), files: files.collect(), folder: None });
        }
        let on_hub = |path: &str, hub: &str| hub_address(path).map(|address| format!("{hub}/{address}"));
        let url = if model.starts_with("http://") || model.starts_with("https://") {
            // What the address bar shows on a hub's page is not what serves its files.
            let page = |hub| on_hub(model.split(['?', '#']).next()?.strip_prefix(hub)?.strip_prefix('/')?, hub);
            page(hub).or_else(|| page(DEFAULT_HUB)).unwrap_or_else(|| model.to_owned())
        } else {
            on_hub(model, hub).ok_or_else(|| UnknownModel::Name(model.to_owned()))?
        };
        let path = url.split(['?', '#']).next().unwrap_or_default();
        let (parent, name) = path.rsplit_once('/').unwrap_or_default();
        let source = Self { id: model.into(), title: model.into(), licence: None, files: Vec::new(), folder: None };
        Ok(if is_gguf(name) {
            let file = RemoteFile::unpinned(name.to_owned(), url.clone());
            Self { title: name.to_owned(), files: vec![file], ..source }
        } else {
            let is_member = name.ends_with(".json") || name.ends_with(".safetensors");
            Self { folder: Some(format!("{}/", if is_member { parent } else { path.trim_end_matches('/') })), ..source }
        })
    }

    /// A model made of files that the visitor chose.
    pub fn of_files(mut files: Vec<RemoteFile>) -> Result<Self, UnknownModel> {
        let ending_in = |ending| {
            let named = files.iter().enumerate().filter(|(_, file)| file.name.to_ascii_lowercase().ends_with(ending));
            named.map(|(index, _)| index).collect::<Vec<_>>()
        };
        let title = match (&ending_in(".gguf")[..], &ending_in(".safetensors")[..]) {
            (&[only], _) => {
                files = vec![files.swap_remove(only)];
                files[0].name.clone()
            }
            ([], &[only]) if !files.iter().any(|file| file.name == ModelFile::Index.name()) => {
                // A browser saves a second download as "model (1).safetensors".
                std::mem::replace(&mut files[only].name, ModelFile::Weights.name().to_owned())
            }
            ([], &[first, ..]) => files[first].name.clone(),
            _ => return Err(UnknownModel::Files),
        };
        Ok(Self { id: title.clone(), title, licence: None, files, folder: None })
    }

    /// The one file of a GGUF model.
    pub fn gguf(&self) -> Option<&RemoteFile> {
        self.files.first().filter(|file| is_gguf(&file.name))
    }

    /// `None` if it is known to have no such file.
    pub fn file(&self, name: &str) -> Option<RemoteFile> {
        let in_folder = |folder| RemoteFile::unpinned(name.to_owned(), format!("{folder}{name}"));
        self.files.iter().find(|file| file.name == name).cloned().or_else(|| self.folder.as_ref().map(in_folder))
    }

    /// The files that every use of it needs, unless its weights are sharded. The weights come last.
    pub fn basic_files(&self) -> Vec<RemoteFile> {
        match self.gguf() {
            Some(file) => vec![file.clone()],
            None => ModelFile::BASIC.iter().filter_map(|file| self.file(file.name())).collect(),
        }
    }

    /// Where its weights are, unless they are sharded.
    pub fn weights(&self) -> Option<RemoteFile> {
        self.basic_files().pop()
    }
}

fn is_plain_name(name: &str) -> bool {
    (1..=160).contains(&name.len())
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// `OWNER/NAME/resolve/REVISION/…` for a repository, a GGUF file in one, or the path of a hub's page about either.
fn hub_address(path: &str) -> Option<String> {
    let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
    let (owner, name, revision, rest) = match parts[..] {
        _ if !parts.iter().all(|part| is_plain_name(part)) => return None,
        [owner, name, "tree" | "blob" | "resolve", revision, ref rest @ ..] => (owner, name, revision, rest),
        [owner, name, ref rest @ ..] if rest.last().is_none_or(|file| is_gguf(file)) => (owner, name, "main", rest),
        _ => return None,
    };
    Some(format!("{owner}/{name}/resolve/{revision}/{}", rest.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights(model: &str, hub: &str) -> RemoteFile {
        ModelSource::resolve(model, hub).unwrap().weights().unwrap()
    }

    #[test]
    fn a_catalog_model_is_pinned_to_its_revision() {
        assert_eq!(ModelSource::resolve("DistilGPT2", DEFAULT_HUB).unwrap().id, "distilgpt2");
        let file = weights("distilgpt2", "http://localhost:1/hub/");
        assert_eq!(
            file.url,
            "http://localhost:1/hub/distilbert/distilgpt2/resolve/2290a62682d06624634c1f46a6ad5be0f47f38aa/model.safetensors"
        );
        assert_eq!(file.pin.unwrap().bytes, 352_824_413);
    }

    #[test]
    fn every_way_to_name_a_model_leads_to_its_weights() {
        for (model, url) in [
            ("a/b-1.5_c", "http://hub/a/b-1.5_c/resolve/main/model.safetensors"),
            ("a/b/q/x.Q4_0.GGUF", "http://hub/a/b/resolve/main/q/x.Q4_0.GGUF"),
            ("https://huggingface.co/a/b", "https://huggingface.co/a/b/resolve/main/model.safetensors"),
            ("https://huggingface.co/a/b/tree/v2/", "https://huggingface.co/a/b/resolve/v2/model.safetensors"),
            ("http://hub/a/b/blob/main/x.gguf?download=true", "http://hub/a/b/resolve/main/x.gguf"),
            ("https://x.test/m/x.gguf?signature=1", "https://x.test/m/x.gguf?signature=1"),
            ("https://x.test/m", "https://x.test/m/model.safetensors"),
            ("https://x.test/m/config.json", "https://x.test/m/model.safetensors"),
        ] {
            let file = weights(model, "http://hub");
            assert_eq!((&file.url[..], file.pin), (url, None));
        }
    }

    #[test]
    fn a_name_cannot_bend_the_url() {
        for name in ["", "gpt3", "../x", "a/..", "a/b/c", "a/b?x", "a/b#", "/b", "a/%2e", "a/b/../x.gguf", "file:///x"]
        {
            let error = ModelSource::resolve(name, DEFAULT_HUB).unwrap_err();
            assert!(error.to_string().contains("distilgpt2, gpt2"), "{name}");
        }
    }

    #[test]
    fn a_shard_stays_beside_its_index() {
        let parse =
            |name: &str| ShardIndex::parse(serde_json::json!({"weight_map": {"w": name}}).to_string().as_bytes());
        assert_eq!(parse("a-1.safetensors").unwrap().shards(), ["a-1.safetensors"]);
        for name in ["../a.safetensors", "/a.safetensors", "a\\b.safetensors", "config.json"] {
            assert!(parse(name).is_err(), "{name}");
        }
    }

    #[test]
    fn chosen_files_make_one_model() {
        let of = |names: &[&str]| {
            let file = |name: &&str| RemoteFile::unpinned(name.to_string(), name.to_string());
            ModelSource::of_files(names.iter().map(file).collect())
        };
        assert_eq!(of(&["README.md", "x.gguf"]).unwrap().gguf().unwrap().url, "x.gguf");
        let renamed = of(&["config.json", "model (1).safetensors"]).unwrap();
        assert_eq!(renamed.file("model.safetensors").unwrap().url, "model (1).safetensors");
        assert_eq!(of(&["a.gguf", "b.gguf"]), Err(UnknownModel::Files));
        assert_eq!(of(&["model.bin"]), Err(UnknownModel::Files));
    }
}
