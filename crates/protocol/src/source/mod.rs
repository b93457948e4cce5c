//! Which files make a model, and where they are fetched from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hub::{self, is_plain_name};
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
    /// Older folders have these beside a `TokenizerConfig` that does not list its added tokens.
    SpecialTokens,
    AddedTokens,
    /// Stands in for `Tokenizer` in early models of the BERT family.
    WordPieces,
}

impl ModelFile {
    pub const ALL: [Self; 10] = [
        Self::Config,
        Self::Tokenizer,
        Self::Weights,
        Self::Index,
        Self::TokenizerConfig,
        Self::Template,
        Self::GenerationConfig,
        Self::SpecialTokens,
        Self::AddedTokens,
        Self::WordPieces,
    ];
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
            Self::SpecialTokens => "special_tokens_map.json",
            Self::AddedTokens => "added_tokens.json",
            Self::WordPieces => "vocab.txt",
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
    /// A shard's name is a plain file name, so that it can leave neither its repository nor the
    /// cache folder.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let index: Self = serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
        match index
            .weight_map
            .values()
            .find(|name| !is_plain_name(name) || !name.ends_with(".safetensors"))
        {
            Some(name) => Err(format!(
                "“{name}” is not the name of a safetensors file beside it"
            )),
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
        Self {
            name,
            url,
            pin: None,
            parts: None,
        }
    }

    /// What is fetched, in order.
    pub fn urls(&self) -> Vec<String> {
        match self.parts {
            Some(parts) => (0..parts)
                .map(|part| format!("{}.part{part}", self.url))
                .collect(),
            None => vec![self.url.clone()],
        }
    }

    /// Whether the visitor chose it from this device, so that it is neither downloaded nor cached.
    pub fn is_local(&self) -> bool {
        self.url.starts_with("blob:") || self.url.starts_with("file:")
    }

    /// Whether its server can come to have another file than the one that was stored.
    pub fn can_change(&self) -> bool {
        self.pin.is_none() && !self.is_local() && hub::can_change(&self.url)
    }
}

/// A model whose files have addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelSource {
    /// What it was asked for by.
    pub id: String,
    pub title: String,
    pub licence: Option<String>,
    /// The files that it is known to have.
    pub files: Vec<RemoteFile>,
    /// Where any other file is looked for. It ends in a slash.
    pub folder: Option<String>,
    /// For a gated or private model. Only a source whose files are all on the token's hub has it.
    #[serde(default)]
    pub token: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownModel {
    #[error(
        "There is no model called “{0}”. Use a catalog id ({ids}), a hub repository as owner/name \
         or owner/name@revision, a file in one as owner/name/file.gguf, or a URL.",
        ids = catalog_ids()
    )]
    Name(String),
    #[error(
        "These files are not one model. Choose one .gguf file or all of its parts, or \
         config.json, tokenizer.json and the .safetensors files together."
    )]
    Files,
    #[error("The hub's token has a character that no token has. Paste it again.")]
    Token,
}

pub fn is_gguf(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".gguf")
}

/// The names of a GGUF file's parts, given any of them, such as `x-00002-of-00003.gguf`. Another
/// name is its only part.
pub fn gguf_parts(name: &str) -> Vec<String> {
    const MOST: usize = 256;
    let parts = || {
        let (numbered, extension) = name.rsplit_once('.').filter(|_| is_gguf(name))?;
        let (start, count) = numbered.rsplit_once("-of-")?;
        let (stem, index) = start.rsplit_once('-')?;
        let number = |digits: &str| {
            digits
                .parse()
                .ok()
                .filter(|number| digits.len() == 5 && (1..=MOST).contains(number))
        };
        let all = 1..=number(index).and(number(count))?;
        Some(
            all.map(|index| format!("{stem}-{index:05}-of-{count}.{extension}"))
                .collect(),
        )
    };
    parts().unwrap_or_else(|| vec![name.to_owned()])
}

impl ModelSource {
    /// Finds a catalog id, `owner/name` or `owner/name/file.gguf` on `hub`, or what a URL names.
    pub fn resolve(model: &str, hub: &str) -> Result<Self, UnknownModel> {
        let hub = hub.trim_end_matches('/');
        if let Some(entry) = catalog().find(|entry| entry.id.eq_ignore_ascii_case(model)) {
            let pins =
                ModelFile::BASIC
                    .into_iter()
                    .zip([&entry.config, &entry.tokenizer, &entry.weights]);
            let for_chats = [
                (ModelFile::TokenizerConfig, &entry.template),
                (ModelFile::Template, &entry.template_file),
            ];
            let pins = pins.chain(
                for_chats
                    .into_iter()
                    .filter_map(|(file, pin)| Some((file, pin.as_ref()?))),
            );
            let files = pins.map(|(file, pin)| RemoteFile {
                name: file.name().to_owned(),
                url: format!(
                    "{hub}/{}/resolve/{}/{}",
                    entry.repository,
                    entry.revision,
                    file.name()
                ),
                pin: Some(pin.clone()),
                parts: None,
            });
            let [id, title, licence] = [&entry.id, &entry.title, &entry.licence].map(String::clone);
            return Ok(Self {
                id,
                title,
                licence: Some(licence),
                files: files.collect(),
                ..Self::default()
            });
        }
        let as_it_is = (model.starts_with("http://") || model.starts_with("https://"))
            .then(|| model.to_owned());
        let url = hub::address(model, hub)
            .or(as_it_is)
            .ok_or_else(|| UnknownModel::Name(model.to_owned()))?;
        Ok(Self::at(model, &url))
    }

    /// The GGUF file or the folder at a URL. `model` is what it is called.
    pub fn at(model: &str, url: &str) -> Self {
        let path = url.split(['?', '#']).next().unwrap_or_default();
        let (parent, name) = path.rsplit_once('/').unwrap_or_default();
        let source = Self {
            id: model.into(),
            title: model.into(),
            ..Self::default()
        };
        if is_gguf(name) {
            let file = |part: String| {
                RemoteFile::unpinned(
                    part.clone(),
                    format!("{parent}/{part}{}", &url[path.len()..]),
                )
            };
            Self {
                title: name.to_owned(),
                files: gguf_parts(name).into_iter().map(file).collect(),
                ..source
            }
        } else {
            let is_member = name.ends_with(".json") || name.ends_with(".safetensors");
            Self {
                folder: Some(format!(
                    "{}/",
                    if is_member {
                        parent
                    } else {
                        path.trim_end_matches('/')
                    }
                )),
                ..source
            }
        }
    }

    /// Takes the token if the model is on `hub`, which is whose token it is. A blank one is none.
    pub fn with_token(self, hub: &str, token: &str) -> Result<Self, UnknownModel> {
        let hub = format!("{}/", hub.trim_end_matches('/'));
        let token = token.trim().trim_start_matches("Bearer ");
        if token.is_empty()
            || !self
                .weights()
                .is_some_and(|file| file.url.starts_with(&hub))
        {
            return Ok(self);
        }
        let is_sound = token.bytes().all(|byte| byte.is_ascii_graphic());
        if is_sound {
            Ok(Self {
                token: Some(token.into()),
                ..self
            })
        } else {
            Err(UnknownModel::Token)
        }
    }

    /// A model made of files that the visitor chose.
    pub fn of_files(mut files: Vec<RemoteFile>) -> Result<Self, UnknownModel> {
        let ending_in = |ending| {
            let named = files
                .iter()
                .enumerate()
                .filter(|(_, file)| file.name.to_ascii_lowercase().ends_with(ending));
            named.map(|(index, _)| index).collect::<Vec<_>>()
        };
        let title = match (&ending_in(".gguf")[..], &ending_in(".safetensors")[..]) {
            (&[only], _) => {
                files = vec![files.swap_remove(only)];
                files[0].name.clone()
            }
            (all @ &[any, ..], _) if gguf_parts(&files[any].name).len() == all.len() => {
                let part = |name| {
                    files
                        .iter()
                        .find(|file| file.name == name)
                        .cloned()
                        .ok_or(UnknownModel::Files)
                };
                files = gguf_parts(&files[any].name)
                    .into_iter()
                    .map(part)
                    .collect::<Result<_, _>>()?;
                files[0].name.clone()
            }
            ([], &[only])
                if !files
                    .iter()
                    .any(|file| file.name == ModelFile::Index.name()) =>
            {
                // A browser saves a second download as "model (1).safetensors".
                std::mem::replace(&mut files[only].name, ModelFile::Weights.name().to_owned())
            }
            ([], &[first, ..]) => files[first].name.clone(),
            _ => return Err(UnknownModel::Files),
        };
        Ok(Self {
            id: title.clone(),
            title,
            files,
            ..Self::default()
        })
    }

    /// The one file of a GGUF model, or its first part.
    pub fn gguf(&self) -> Option<&RemoteFile> {
        self.files.first().filter(|file| is_gguf(&file.name))
    }

    /// `None` if it is known to have no such file.
    pub fn file(&self, name: &str) -> Option<RemoteFile> {
        let in_folder = |folder| RemoteFile::unpinned(name.to_owned(), format!("{folder}{name}"));
        self.files
            .iter()
            .find(|file| file.name == name)
            .cloned()
            .or_else(|| self.folder.as_ref().map(in_folder))
    }

    /// The files that every use of it needs, unless its weights are sharded. The weights come last.
    pub fn basic_files(&self) -> Vec<RemoteFile> {
        match self.gguf() {
            Some(_) => self.files.clone(),
            None => ModelFile::BASIC
                .iter()
                .filter_map(|file| self.file(file.name()))
                .collect(),
        }
    }

    /// Where its weights are, unless they are sharded.
    pub fn weights(&self) -> Option<RemoteFile> {
        self.basic_files().pop()
    }

    pub fn can_change(&self) -> bool {
        self.weights().is_some_and(|file| file.can_change())
    }
}

#[cfg(test)]
mod tests;
