//! Tokens and their ids in a few allocations. The library makes several for each token, which
//! takes most of a model's start, and over 100 MB for a large vocabulary.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Strings that lie end to end.
#[derive(Clone, Default)]
pub struct Texts {
    joined: String,
    ends: Vec<u32>,
}

impl Texts {
    pub fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> &str {
        self.span(index, index)
    }

    /// From the start of one to the end of another.
    pub fn span(&self, first: usize, last: usize) -> &str {
        let start = first.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.joined[start as usize..self.ends[last] as usize]
    }
}

#[derive(Clone, Copy)]
struct Entry {
    id: u32,
    /// Among the texts.
    index: u32,
}

#[derive(Clone)]
pub struct Vocabulary {
    texts: Texts,
    by_text: HashTable<Entry>,
    /// In the order of their ids, which can have gaps.
    by_id: Vec<Entry>,
}

impl Vocabulary {
    /// A token that is listed twice has its last id.
    pub fn new(texts: Texts, ids: &[u32]) -> Self {
        let text_of = |entry: &Entry| texts.get(entry.index as usize);
        let hash_of = |entry: &Entry| FxBuildHasher.hash_one(text_of(entry));
        let mut by_text = HashTable::with_capacity(ids.len());
        let mut by_id = Vec::with_capacity(ids.len());
        for (index, &id) in ids.iter().enumerate().rev() {
            let entry = Entry {
                id,
                index: index as u32,
            };
            let is_same = |other: &Entry| text_of(other) == text_of(&entry);
            by_text
                .entry(hash_of(&entry), is_same, hash_of)
                .or_insert_with(|| {
                    by_id.push(entry);
                    entry
                });
        }
        by_id.sort_unstable_by_key(|entry| entry.id);
        Self {
            texts,
            by_text,
            by_id,
        }
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        let is_it = |entry: &Entry| self.texts.get(entry.index as usize) == token;
        let entry = self.by_text.find(FxBuildHasher.hash_one(token), is_it)?;
        Some(entry.id)
    }

    pub fn token(&self, id: u32) -> Option<&str> {
        let place = self.by_id.binary_search_by_key(&id, |entry| entry.id);
        Some(self.texts.get(self.by_id[place.ok()?].index as usize))
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, u32)> {
        let pair = |entry: &Entry| (self.texts.get(entry.index as usize), entry.id);
        self.by_id.iter().map(pair)
    }
}
