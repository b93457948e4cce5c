//! The part of a tokenizer that turns a word into tokens, and how a `tokenizer.json` gives it.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use tokenizers::models::bpe::BpeTrainer;
use tokenizers::{Model, ModelWrapper, Token};

use super::byte_pairs::{BytePairs, Options};
use super::vocabulary::{Texts, Vocabulary};

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum TokenModel {
    BytePairs(Box<BytePairs>),
    /// WordPiece, Unigram or whole words, which are left to the library.
    Other(Box<ModelWrapper>),
}

impl TokenModel {
    pub fn largest_id(&self) -> Option<u32> {
        match self {
            Self::BytePairs(model) => model.vocabulary.iter().next_back().map(|(_, id)| id),
            Self::Other(model) => model.get_vocab().into_values().max(),
        }
    }
}

impl Model for TokenModel {
    type Trainer = BpeTrainer;

    fn tokenize(&self, word: &str) -> tokenizers::Result<Vec<Token>> {
        match self {
            Self::BytePairs(model) => model.tokenize(word),
            Self::Other(model) => model.tokenize(word),
        }
    }

    fn token_to_id(&self, token: &str) -> Option<u32> {
        match self {
            Self::BytePairs(model) => model.vocabulary.id(token),
            Self::Other(model) => model.token_to_id(token),
        }
    }

    fn id_to_token(&self, id: u32) -> Option<String> {
        match self {
            Self::BytePairs(model) => model.vocabulary.token(id).map(str::to_owned),
            Self::Other(model) => model.id_to_token(id),
        }
    }

    fn get_vocab(&self) -> HashMap<String, u32> {
        let owned = |(token, id): (&str, u32)| (token.to_owned(), id);
        match self {
            Self::BytePairs(model) => model.vocabulary.iter().map(owned).collect(),
            Self::Other(model) => model.get_vocab(),
        }
    }

    fn get_vocab_size(&self) -> usize {
        match self {
            Self::BytePairs(model) => model.vocabulary.len(),
            Self::Other(model) => model.get_vocab_size(),
        }
    }

    fn save(&self, _: &Path, _: Option<&str>) -> tokenizers::Result<Vec<PathBuf>> {
        Err("the engine writes no files".into())
    }

    fn get_trainer(&self) -> BpeTrainer {
        BpeTrainer::default()
    }
}

impl<'de> Deserialize<'de> for TokenModel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = deserializer.deserialize_map(Fields::default())?;
        fields.into_model().map_err(de::Error::custom)
    }
}

/// Those of a file's `model`.
#[derive(Default)]
struct Fields {
    vocabulary: Option<Vocabulary>,
    merges: Option<Texts>,
    others: Map<String, Value>,
}

impl Fields {
    fn into_model(mut self) -> Result<TokenModel, String> {
        let describe = |cause: serde_json::Error| cause.to_string();
        let is_byte_pairs = match self.others.get("type") {
            Some(kind) => kind == "BPE",
            None => self.merges.is_some(),
        };
        if is_byte_pairs {
            let vocabulary = self.vocabulary.ok_or("its model has no vocab")?;
            let merges = self.merges.ok_or("its model has no merges")?;
            let options = Options::deserialize(&self.others).map_err(describe)?;
            let model = BytePairs::new(vocabulary, &merges, options)?;
            return Ok(TokenModel::BytePairs(model.into()));
        }
        if let Some(vocabulary) = self.vocabulary {
            self.others
                .insert("vocab".into(), vocabulary.iter().collect());
        }
        let model = ModelWrapper::deserialize(Value::Object(self.others)).map_err(describe)?;
        Ok(TokenModel::Other(model.into()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a tokenizer's model")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match &name[..] {
                "vocab" => fields.next_value_seed(Vocab(&mut self))?,
                "merges" => fields.next_value_seed(Merges(self.merges.insert(Texts::default())))?,
                _ => _ = self.others.insert(name, fields.next_value()?),
            }
        }
        Ok(self)
    }
}

/// Each of these reads a value of any shape into what it borrows.
macro_rules! seeds {
    ($($seed:ident: $target:ty),*) => {$(
        struct $seed<'a>(&'a mut $target);

        impl<'de> DeserializeSeed<'de> for $seed<'_> {
            type Value = ();

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
                deserializer.deserialize_any(self)
            }
        }
    )*};
}

seeds!(Vocab: Fields, Merges: Texts, Merge: Texts, Text: Texts);

impl<'de> Visitor<'de> for Vocab<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("tokens with their ids or their scores")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut texts = Texts::default();
        let mut ids = Vec::new();
        while entries.next_key_seed(Text(&mut texts))?.is_some() {
            ids.push(entries.next_value()?);
        }
        self.0.vocabulary = Some(Vocabulary::new(texts, &ids));
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, scored: A) -> Result<(), A::Error> {
        let scored = Value::deserialize(de::value::SeqAccessDeserializer::new(scored))?;
        self.0.others.insert("vocab".into(), scored);
        Ok(())
    }
}

impl<'de> Visitor<'de> for Merges<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of merges")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut merges: A) -> Result<(), A::Error> {
        while merges.next_element_seed(Merge(self.0))?.is_some() {}
        Ok(())
    }
}

impl<'de> Visitor<'de> for Merge<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a merge of two tokens")
    }

    fn visit_str<E: de::Error>(self, line: &str) -> Result<(), E> {
        // That is the heading of a `merges.txt`.
        if line.starts_with("#version") {
            return Ok(());
        }
        let wrong = || E::invalid_value(de::Unexpected::Str(line), &self);
        let (left, right) = line.split_once(' ').ok_or_else(wrong)?;
        self.0.push(left);
        self.0.push(right);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sides: A) -> Result<(), A::Error> {
        for count in 0..2 {
            let side = sides.next_element_seed(Text(self.0))?;
            side.ok_or_else(|| de::Error::invalid_length(count, &self))?;
        }
        Ok(())
    }
}

impl Visitor<'_> for Text<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a token")
    }

    fn visit_str<E>(self, token: &str) -> Result<(), E> {
        self.0.push(token);
        Ok(())
    }
}
