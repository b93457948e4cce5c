//! What a folder says of its tokenizer outside `tokenizer.json`, put together as transformers puts
//! it.

use std::collections::{BTreeMap, HashSet};

use photofinish_protocol::ModelFile;
use serde_json::{Map, Value};
use tokenizers::AddedToken;

use crate::files::source::{optional, read_extra, read_whole};
use crate::{Error, Files};

const LISTED: &str = "added_tokens_decoder";
/// In the order in which transformers gives new ones their ids.
const STANDARD: [&str; 7] = [
    "bos_token",
    "eos_token",
    "unk_token",
    "sep_token",
    "pad_token",
    "cls_token",
    "mask_token",
];
const EXTRA: [&str; 2] = ["extra_special_tokens", "additional_special_tokens"];

/// `tokenizer_config.json`, with what the older files beside it add.
#[derive(Default)]
pub struct Settings {
    pub config: Value,
    /// `added_tokens.json`: the id of each.
    older_tokens: Map<String, Value>,
}

fn object(file: ModelFile) -> impl Fn(&[u8]) -> Result<Map<String, Value>, Error> {
    move |bytes| serde_json::from_slice(bytes).map_err(|cause| Error::unparsed(file, bytes, cause))
}

/// A token is spelled as its text, or as an object with its options.
fn token(spelled: &Value, is_special: bool) -> Option<AddedToken> {
    let content = spelled
        .as_str()
        .or(spelled["content"].as_str())
        .filter(|content| !content.is_empty())?;
    let special = is_special || spelled["special"] == true;
    let is_on = |option: &str| spelled[option] == true;
    let token = AddedToken::from(content, special)
        .normalized(spelled["normalized"].as_bool().unwrap_or(!special));
    Some(
        token
            .single_word(is_on("single_word"))
            .lstrip(is_on("lstrip"))
            .rstrip(is_on("rstrip")),
    )
}

impl Settings {
    /// If they are `needed`, as for a chat, a config that cannot be read is an error, and a stored
    /// model that lacks it asks its hub.
    pub async fn read(files: &mut impl Files, are_needed: bool) -> Result<Self, Error> {
        let file = ModelFile::TokenizerConfig;
        let mut config = if are_needed {
            optional(read_whole(files, file, object(file)).await)?
        } else {
            None
        };
        let mut extra = async |file| {
            read_extra(files, (file, ModelFile::Tokenizer), object(file))
                .await
                .map(Option::unwrap_or_default)
        };
        let config = if are_needed {
            config.get_or_insert_default()
        } else {
            config.insert(extra(file).await?)
        };
        let mut older_tokens = Map::new();
        if !config.contains_key(LISTED) {
            config.extend(extra(ModelFile::SpecialTokens).await?);
            older_tokens = extra(ModelFile::AddedTokens).await?;
        }
        Ok(Self {
            config: std::mem::take(config).into(),
            older_tokens,
        })
    }

    fn named(&self) -> impl Iterator<Item = (&str, AddedToken)> {
        let own = [&self.config, &self.config[EXTRA[0]]]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten();
        let own = own
            .map(|(name, spelled)| (&name[..], spelled))
            .filter(|(name, _)| name.ends_with("_token") && !STANDARD.contains(name));
        STANDARD
            .map(|name| (name, &self.config[name]))
            .into_iter()
            .chain(own)
            .filter_map(|(name, spelled)| Some((name, token(spelled, true)?)))
    }

    /// The special tokens that a chat template can name, with their texts.
    pub fn named_tokens(&self) -> Vec<(String, String)> {
        self.named()
            .map(|(name, token)| (name.to_owned(), token.content))
            .collect()
    }

    /// The tokens to add to those that `tokenizer.json` has added, in the order of their ids.
    pub fn more_tokens(&self, known: &[AddedToken]) -> Vec<AddedToken> {
        let extra = EXTRA
            .iter()
            .filter_map(|key| self.config[key].as_array())
            .flatten()
            .filter_map(|spelled| token(spelled, true));
        let special: Vec<_> = self.named().map(|named| named.1).chain(extra).collect();
        let is_among = |tokens: &[AddedToken], content: &str| {
            tokens.iter().any(|token| token.content == content)
        };
        let listed = self.config[LISTED]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(id, spelled)| Some((id.parse().ok()?, token(spelled, false)?)));
        let older = self
            .older_tokens
            .iter()
            .filter(|(content, _)| !content.is_empty() && !is_among(known, content));
        let older = older.filter_map(|(content, id)| {
            Some((
                id.as_u64()?,
                AddedToken::from(content, is_among(&special, content)),
            ))
        });
        let by_id: BTreeMap<u64, AddedToken> = listed.chain(older).collect();
        let known_set: HashSet<_> = known.iter().collect();
        let mut more: Vec<_> = by_id
            .into_values()
            .filter(|token| !known_set.contains(token))
            .collect();
        for token in special {
            more.extend(
                (!is_among(known, &token.content) && !is_among(&more, &token.content))
                    .then_some(token),
            );
        }
        more
    }
}
