//! Which models the files in a browser's storage make up. Two models can share a file, as GPT-2 and
//! DistilGPT2 do their tokenizer.

use crate::store::{BY_HASH, BY_URL, STAGED, without_query};
use crate::{CatalogEntry, ModelSource, catalog, is_gguf};

/// One file's cache.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredFile {
    pub cache: String,
    /// Of the model that it was downloaded for, if its manifest says.
    pub title: String,
    /// With any weights that were prepared from it.
    pub bytes: u64,
    pub is_whole: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredModel {
    /// As `stored_name` gives it.
    pub name: String,
    pub title: String,
    pub files: Vec<StoredFile>,
}

/// What a model goes by in storage: its id if it is pinned, and otherwise the address of its folder
/// or its first file.
pub fn stored_name(source: &ModelSource) -> String {
    match (&source.folder, source.files.first()) {
        (Some(folder), _) => folder.clone(),
        (None, Some(file)) if file.pin.is_none() => file.url.clone(),
        _ => source.id.clone(),
    }
}

impl StoredFile {
    fn url(&self) -> Option<&str> {
        self.cache
            .strip_prefix(BY_URL)
            .or(self.cache.strip_prefix(STAGED))
    }

    fn is_pinned_by(&self, entry: &CatalogEntry) -> bool {
        let for_chats = entry.template.iter().chain(&entry.template_file);
        let mut pins = [&entry.config, &entry.tokenizer, &entry.weights]
            .into_iter()
            .chain(for_chats);
        pins.any(|pin| self.cache.strip_prefix(BY_HASH) == Some(&pin.sha256))
    }

    fn has_weights(&self) -> bool {
        match self.url().map(without_query) {
            Some(path) => is_gguf(path) || path.ends_with(".safetensors"),
            None => catalog().all(|entry| {
                !self.is_pinned_by(entry) || self.cache.ends_with(&entry.weights.sha256)
            }),
        }
    }

    /// The name of each model that has this file, with the one that it was downloaded for first.
    fn owners(&self) -> Vec<String> {
        if let Some(url) = self.url() {
            let folder = without_query(url).rsplit_once('/').unwrap_or_default().0;
            let is_alone = is_gguf(without_query(url));
            return vec![if is_alone {
                stored_name(&ModelSource::at(url, url))
            } else {
                format!("{folder}/")
            }];
        }
        let named = catalog().filter(|entry| entry.title == self.title);
        let pinning =
            catalog().filter(|entry| entry.title != self.title && self.is_pinned_by(entry));
        let owners: Vec<_> = named.chain(pinning).map(|entry| entry.id.clone()).collect();
        let own = if self.title.is_empty() {
            &self.cache
        } else {
            &self.title
        };
        if owners.is_empty() {
            vec![own.clone()]
        } else {
            owners
        }
    }
}

impl StoredModel {
    /// By title. A shared file is among those of each model that has a file of its own here.
    pub fn group(files: &[StoredFile]) -> Vec<Self> {
        let mut models: Vec<Self> = Vec::new();
        let mut by_sharing: Vec<_> = files.iter().map(|file| (file.owners(), file)).collect();
        by_sharing.sort_by_key(|(owners, _)| owners.len());
        for (owners, file) in by_sharing {
            if models.iter().all(|model| !owners.contains(&model.name)) {
                models.push(Self::named(&owners[0], &file.title));
            }
            for model in models
                .iter_mut()
                .filter(|model| owners.contains(&model.name))
            {
                model.files.push(file.clone());
            }
        }
        models.sort_by(|one, other| one.title.cmp(&other.title));
        models
    }

    fn named(name: &str, stored_title: &str) -> Self {
        let listed = catalog()
            .find(|entry| entry.id == name)
            .map(|entry| &entry.title[..]);
        let title = listed
            .or(Some(stored_title).filter(|title| !title.is_empty()))
            .unwrap_or(without_query(name));
        Self {
            name: name.to_owned(),
            title: title.to_owned(),
            files: Vec::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    /// A next version that is on its way does not count.
    pub fn is_whole(&self) -> bool {
        let current = || {
            self.files
                .iter()
                .filter(|file| !file.cache.starts_with(STAGED))
        };
        current().all(|file| file.is_whole) && current().any(StoredFile::has_weights)
    }

    pub fn has_cache(&self, cache: &str) -> bool {
        self.files.iter().any(|file| file.cache == cache)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{cache_name, staging_name};

    fn files_of(model: &str) -> Vec<StoredFile> {
        let source = ModelSource::resolve(model, "http://hub").unwrap();
        let stored = |file| StoredFile {
            cache: cache_name(file),
            title: source.title.clone(),
            bytes: 1,
            is_whole: true,
        };
        source.basic_files().iter().map(stored).collect()
    }

    fn listing(files: &[StoredFile]) -> Vec<(String, u64, bool)> {
        StoredModel::group(files)
            .iter()
            .map(|model| (model.name.clone(), model.bytes(), model.is_whole()))
            .collect()
    }

    #[test]
    fn a_shared_file_belongs_to_each_stored_model_that_needs_it() {
        let student = files_of("distilgpt2");
        let mut teacher = files_of("gpt2");
        let tokenizer = &student[1..2];
        assert_eq!(teacher.remove(1).cache, tokenizer[0].cache);
        let both = listing(&[&student[..], &teacher].concat());
        assert_eq!(
            both,
            [("distilgpt2".into(), 3, true), ("gpt2".into(), 3, true)]
        );
        assert_eq!(
            listing(&[tokenizer, &teacher].concat()),
            [("gpt2".into(), 3, true)]
        );
        assert_eq!(listing(tokenizer), [("distilgpt2".into(), 1, false)]);
    }

    #[test]
    fn models_at_other_addresses_stay_apart_whatever_they_are_called() {
        let names = [
            "a/b",
            "http://h/1/m.gguf",
            "http://h/2/m.gguf?v=a/b",
            "http://h/3/m-00002-of-00002.gguf",
        ];
        let mut files: Vec<_> = names.into_iter().flat_map(files_of).collect();
        let source = ModelSource::resolve(names[1], "").unwrap();
        files.push(StoredFile {
            cache: staging_name(&source.files[0]),
            is_whole: false,
            ..files[3].clone()
        });
        let found = listing(&files);
        for (name, bytes) in names.into_iter().zip([3, 2, 1, 2]) {
            let name = stored_name(&ModelSource::resolve(name, "http://hub").unwrap());
            assert!(found.contains(&(name, bytes, true)), "{found:?}");
        }
        assert_eq!(found.len(), names.len());
    }
}
