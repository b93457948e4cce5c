//! Byte-pair encoding: a word starts as its characters, and neighbours merge in a learned order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize, Serializer};
use tokenizers::Token;

use super::vocabulary::{Texts, Vocabulary};

/// Those of a `tokenizer.json`'s model. Its `dropout` is only for training.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Options {
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
    ignore_merges: Option<bool>,
}

#[derive(Clone, Copy)]
struct Merge {
    /// The lowest comes first.
    rank: u32,
    id: u32,
}

#[derive(Clone)]
pub struct BytePairs {
    pub vocabulary: Vocabulary,
    merges: FxHashMap<[u32; 2], Merge>,
    options: Options,
}

/// A token of a word, and where its bytes start.
#[derive(Clone, Copy)]
struct Symbol {
    id: u32,
    start: usize,
}

impl BytePairs {
    /// `sides` has two texts for each merge. The error is its cause in words.
    pub fn new(vocabulary: Vocabulary, sides: &Texts, options: Options) -> Result<Self, String> {
        let prefix = options.continuing_subword_prefix.as_deref();
        if prefix.is_some_and(|prefix| !prefix.is_empty()) {
            return Err("it has a continuing_subword_prefix, which is not supported".into());
        }
        let count = sides.len() / 2;
        let mut merges = FxHashMap::with_capacity_and_hasher(count, FxBuildHasher);
        for rank in 0..count {
            let id_of = |first: usize, last: usize| {
                let token = sides.span(2 * rank + first, 2 * rank + last);
                let lack = "one of its merges takes or makes a token that it lacks";
                vocabulary.id(token).ok_or(lack)
            };
            let merge = Merge {
                rank: rank as u32,
                id: id_of(0, 1)?,
            };
            merges.insert([id_of(0, 0)?, id_of(1, 1)?], merge);
        }
        Ok(Self {
            vocabulary,
            merges,
            options,
        })
    }

    pub fn tokenize(&self, word: &str) -> tokenizers::Result<Vec<Token>> {
        let takes_whole_words = self.options.ignore_merges == Some(true) && !word.is_empty();
        let symbols = match self.vocabulary.id(word).filter(|_| takes_whole_words) {
            Some(id) => vec![Symbol { id, start: 0 }],
            None => self.merge(self.characters(word)?),
        };
        let ends = symbols.iter().skip(1).map(|next| next.start);
        let token = |(&Symbol { id, start }, end)| {
            let text = self.vocabulary.token(id).unwrap_or_default();
            Token::new(id, text.to_owned(), (start, end))
        };
        let tokens = symbols.iter().zip(ends.chain([word.len()]));
        Ok(tokens.map(token).collect())
    }

    /// One that the vocabulary lacks becomes its bytes or the unknown token, or else is left out.
    fn characters(&self, word: &str) -> Result<Vec<Symbol>, String> {
        let mut symbols = Vec::with_capacity(word.len());
        let mut was_unknown = false;
        for (start, character) in word.char_indices() {
            let end = start + character.len_utf8();
            let text = &word[start..end];
            let id = match &self.options.end_of_word_suffix {
                Some(suffix) if end == word.len() => self.vocabulary.id(&[text, suffix].concat()),
                _ => self.vocabulary.id(text),
            };
            let follows_unknown = std::mem::take(&mut was_unknown);
            if let Some(id) = id {
                symbols.push(Symbol { id, start });
            } else if let Some(ids) = self.byte_ids(text) {
                symbols.extend((start..).zip(ids).map(|(start, id)| Symbol { id, start }));
            } else if let Some(unknown) = &self.options.unk_token {
                was_unknown = true;
                let lack = || format!("it lacks its unknown token {unknown}");
                let id = self.vocabulary.id(unknown).ok_or_else(lack)?;
                if !(follows_unknown && self.options.fuse_unk == Some(true)) {
                    symbols.push(Symbol { id, start });
                }
            }
        }
        Ok(symbols)
    }

    fn byte_ids(&self, text: &str) -> Option<Vec<u32>> {
        self.options.byte_fallback.filter(|&is_on| is_on)?;
        let id_of = |byte| self.vocabulary.id(&format!("<{byte:#04X}>"));
        text.bytes().map(id_of).collect()
    }

    /// A word can be a whole text, so the symbols form a linked list and their merges a heap.
    fn merge(&self, symbols: Vec<Symbol>) -> Vec<Symbol> {
        let count = symbols.len();
        let mut symbols: Vec<Option<Symbol>> = symbols.into_iter().map(Some).collect();
        let mut next: Vec<usize> = (1..=count).collect();
        let mut previous: Vec<usize> = (0..count).map(|at| at.wrapping_sub(1)).collect();
        let merge_at = |symbols: &[Option<Symbol>], next: &[usize], at: usize| {
            let left = (*symbols.get(at)?)?;
            let right = (*symbols.get(next[at])?)?;
            self.merges.get(&[left.id, right.id]).copied()
        };
        let mut heap = BinaryHeap::new();
        for at in 0..count {
            heap.extend(merge_at(&symbols, &next, at).map(|merge| Reverse((merge.rank, at))));
        }
        while let Some(Reverse((rank, at))) = heap.pop() {
            // Its symbols may have merged with others since.
            let Some(Merge { id, .. }) =
                merge_at(&symbols, &next, at).filter(|merge| merge.rank == rank)
            else {
                continue;
            };
            symbols[at] = symbols[at].map(|symbol| Symbol { id, ..symbol });
            symbols[next[at]] = None;
            next[at] = next[next[at]];
            if let Some(link) = previous.get_mut(next[at]) {
                *link = at;
            }
            for at in [previous[at], at] {
                heap.extend(merge_at(&symbols, &next, at).map(|merge| Reverse((merge.rank, at))));
            }
        }
        symbols.into_iter().flatten().collect()
    }
}

impl Serialize for BytePairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut merges: Vec<_> = self.merges.iter().collect();
        merges.sort_unstable_by_key(|(_, merge)| merge.rank);
        let sides = |(pair, _): (&[u32; 2], _)| pair.map(|id| self.vocabulary.token(id));
        let mut json = serde_json::json!(self.options);
        json["type"] = "BPE".into();
        json["vocab"] = self.vocabulary.iter().collect();
        json["merges"] = serde_json::json!(merges.into_iter().map(sides).collect::<Vec<_>>());
        json.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokenizers::Model;
    use tokenizers::models::bpe::BPE;

    use crate::text::tokenizer::model::TokenModel;

    #[test]
    fn it_splits_as_the_library_does() {
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..200 {
            let mut tokens: Vec<String> = ["a", "b", "é", "?", "<0x63>"].map(String::from).into();
            let mut merges = Vec::new();
            for _ in 0..random.usize(..20) {
                let [left, right] = [(); 2].map(|()| tokens[random.usize(..tokens.len())].clone());
                let joined = format!("{left}{right}");
                if !tokens.contains(&joined) {
                    tokens.push(joined);
                    merges.push([left, right]);
                }
            }
            random.shuffle(&mut merges);
            let byte_fallback = round % 2 == 0;
            let json = json!({
                "type": "BPE",
                "vocab": tokens.iter().zip(0..).collect::<serde_json::Value>(),
                "merges": merges,
                "unk_token": "?",
                "fuse_unk": random.bool(),
                "byte_fallback": byte_fallback,
                "ignore_merges": random.bool(),
            })
            .to_string();
            let known: BPE = serde_json::from_str(&json).unwrap();
            let read: TokenModel = serde_json::from_str(&json).unwrap();
            let again: TokenModel = serde_json::from_value(json!(read)).unwrap();
            for _ in 0..20 {
                let letter = |_| ['a', 'a', 'b', 'é', 'c'][random.usize(..5)];
                let word: String = (0..round % 30).map(letter).collect();
                let expected = known.tokenize(&word).unwrap();
                assert_eq!(read.tokenize(&word).unwrap(), expected, "{word} in {json}");
                assert_eq!(again.tokenize(&word).unwrap(), expected);
            }
        }
    }
}
