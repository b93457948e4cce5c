//! Text to tokens and back, streaming only whole characters.

mod byte_pairs;
mod chats;
mod message;
mod model;
mod pruning;
mod vocabulary;

use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use photofinish_protocol::{ModelFile, Prompt, SchemaCompiler, TokenId};
use tokenizers::{
    DecoderWrapper, Model, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper,
    TokenizerImpl,
};

pub use self::message::TokenizedMessage;
use self::model::TokenModel;
use crate::text::chat::{Renderer, Template};
use crate::text::settings::Settings;
use crate::text::validation::validate;
use crate::text::{bytes, likeness};
use crate::{Error, Sizes};

/// No vocabulary has tokens so long that a prompt with more bytes per token of context could fit.
const MAX_BYTES_PER_TOKEN: usize = 256;

/// The library's steps around a model of ours.
pub(super) type Pipeline = TokenizerImpl<
    TokenModel,
    NormalizerWrapper,
    PreTokenizerWrapper,
    PostProcessorWrapper,
    DecoderWrapper,
>;

#[derive(Clone)]
pub struct Tokenizer {
    inner: Arc<Pipeline>,
    vocabulary: usize,
    /// Of the model's table.
    rows: usize,
    fingerprint: OnceLock<String>,
    pub(crate) template: Option<Template>,
    pub(crate) renderer: Option<Renderer>,
    pub(crate) schemas: Option<Rc<dyn SchemaCompiler>>,
}

fn failed(cause: tokenizers::Error) -> Error {
    Error::bad_file(ModelFile::Tokenizer, cause)
}

/// Refuses a text that cannot fit, before it is encoded.
fn within(text: &str, context: usize) -> Result<&str, Error> {
    match text.len() {
        0 => Err(Error::EmptyPrompt),
        bytes if bytes > context * MAX_BYTES_PER_TOKEN => {
            Err(Error::PromptTooLarge { bytes, context })
        }
        _ => Ok(text),
    }
}

impl Tokenizer {
    /// Reads a Hugging Face `tokenizer.json`.
    pub fn from_json(bytes: &[u8]) -> Result<Self, Error> {
        Self::with_settings(bytes, &Settings::default())
    }

    pub(crate) fn with_settings(bytes: &[u8], settings: &Settings) -> Result<Self, Error> {
        let unparsed =
            |cause: &dyn ToString| Error::unparsed(ModelFile::Tokenizer, bytes, cause.to_string());
        validate(bytes).map_err(|cause| unparsed(&cause))?;
        let mut inner: Pipeline =
            serde_json::from_slice(bytes).map_err(|cause| unparsed(&cause))?;
        // A tokenizer that was saved after training may still cut or pad every text.
        inner
            .with_padding(None)
            .with_truncation(None)
            .map_err(failed)?;
        let known: Vec<_> = inner.get_added_tokens_decoder().into_values().collect();
        inner
            .add_tokens(settings.more_tokens(&known))
            .map_err(failed)?;
        inner.set_encode_special_tokens(settings.config["split_special_tokens"] == true);
        // transformers builds GPT-2's splitting anew from this setting.
        let is_gpt2 = settings.config["tokenizer_class"]
            .as_str()
            .is_some_and(|class| class.starts_with("GPT2Tokenizer"));
        if let (Some(&PreTokenizerWrapper::ByteLevel(split)), Some(adds), true) = (
            inner.get_pre_tokenizer(),
            settings.config["add_prefix_space"].as_bool(),
            is_gpt2,
        ) {
            inner.with_pre_tokenizer(Some(split.add_prefix_space(adds)));
        }
        let vocabulary = inner
            .get_added_tokens_decoder()
            .into_keys()
            .chain(inner.get_model().largest_id())
            .max()
            .map_or(0, |id| (id as usize).saturating_add(1));
        Ok(Self {
            inner: Arc::new(inner),
            vocabulary,
            rows: usize::MAX,
            fingerprint: OnceLock::new(),
            template: None,
            renderer: None,
            schemas: None,
        })
    }

    /// Fails if an ordinary text can give an id that the model lacks. `file` is where it came from.
    ///
    /// Fine-tunes often add a padding token and no row for it. Only a text with that token fails.
    pub(crate) fn fitting(self, sizes: Sizes, file: &str) -> Result<Self, Error> {
        let rows = sizes.vocabulary;
        let mut needed = self
            .inner
            .encode_fast("", true)
            .map_err(failed)?
            .get_ids()
            .to_vec();
        if self.vocabulary > rows {
            let added = self.inner.get_added_tokens_decoder();
            needed.extend(
                self.inner
                    .get_vocab(false)
                    .into_values()
                    .filter(|id| !added.contains_key(id)),
            );
        }
        let tokens = needed
            .into_iter()
            .max()
            .map_or(0, |id| (id as usize).saturating_add(1));
        if tokens > rows {
            let cause = format!(
                "it belongs to another model, as it has {tokens} tokens and this model {rows}"
            );
            return Err(Error::bad_file(file, cause));
        }
        Ok(Self {
            vocabulary: self.vocabulary.min(rows),
            rows,
            ..self
        })
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(&*self.inner).unwrap_or_default()
    }

    /// What tells each token's bytes, as an `OpenCompiler` takes it.
    pub(crate) fn spellings(&self) -> String {
        let added = self.inner.get_added_tokens_decoder();
        let added = added.iter().map(|(id, token)| {
            serde_json::json!({"id": id, "content": token.content, "special": token.special})
        });
        let added: serde_json::Value = added.collect();
        let decoder = serde_json::json!(self.inner.get_decoder());
        let mut json = format!(r#"{{"decoder": {decoder}, "added_tokens": {added}, "tokens": ["#);
        for id in 0..self.vocabulary as u32 {
            let token = self.inner.get_model().id_to_token(id).unwrap_or_default();
            json += if id == 0 { "" } else { "," };
            json += &serde_json::Value::from(token).to_string();
        }
        json + "]}"
    }

    /// The vocabulary's own spelling of each id.
    pub(crate) fn tokens(&self) -> Vec<Option<String>> {
        (0..self.vocabulary as u32)
            .map(|id| self.inner.id_to_token(id))
            .collect()
    }

    /// Once it has been read.
    pub fn has_template(&self) -> bool {
        self.template.is_some()
    }

    /// A special token of the chat template, such as `eos`.
    pub(crate) fn named(&self, name: &str) -> Option<TokenId> {
        let token = self
            .template
            .as_ref()?
            .tokens
            .iter()
            .find(|token| token.0.strip_suffix("_token") == Some(name))?;
        self.inner
            .token_to_id(&token.1)
            .map(TokenId)
            .filter(|id| id.index() < self.rows)
    }

    /// The ids of its special tokens, and that of this one among them.
    pub(crate) fn special_tokens(&self, wanted: &str) -> (Vec<TokenId>, Option<TokenId>) {
        let added = self.inner.get_added_tokens_decoder();
        let special = added
            .iter()
            .filter(|(id, token)| token.special && (**id as usize) < self.rows);
        let found = special.clone().find(|(_, token)| token.content == wanted);
        (
            special.map(|(&id, _)| TokenId(id)).collect(),
            found.map(|(&id, _)| TokenId(id)),
        )
    }

    /// What the model expects before any text, if anything.
    pub fn start_token(&self) -> Result<Option<TokenId>, Error> {
        let framed = self.encode_framed("a", true)?;
        let bare = self.encode("a")?;
        Ok(framed
            .first()
            .copied()
            .filter(|first| bare.first() != Some(first)))
    }

    /// Equal for tokenizers whose ids mean the same, and that split text alike.
    pub(crate) fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| likeness::fingerprint(self))
    }

    /// The token that ends a turn of a chat.
    pub fn turn_end(&self) -> Option<TokenId> {
        self.named("eos")
    }

    pub fn encode(&self, text: &str) -> Result<Vec<TokenId>, Error> {
        self.encode_framed(text, false)
    }

    /// `is_framed` adds what the model expects around a text, such as a start token.
    pub fn encode_framed(&self, text: &str, is_framed: bool) -> Result<Vec<TokenId>, Error> {
        self.inner
            .encode_fast(text, is_framed)
            .map_err(failed)?
            .get_ids()
            .iter()
            .map(|&id| self.with_row(id))
            .collect()
    }

    fn with_row(&self, id: u32) -> Result<TokenId, Error> {
        let without = || Error::TokenWithoutRow(self.inner.id_to_token(id).unwrap_or_default());
        if (id as usize) < self.rows {
            Ok(TokenId(id))
        } else {
            Err(without())
        }
    }

    /// Like `encode`, a stretch at a time, since the library takes 200 bytes for each byte of a
    /// text.
    pub fn encode_long(&self, text: &str) -> Result<Vec<TokenId>, Error> {
        self.encode_in_stretches(text, 64 << 10, 2 << 10)
    }

    /// A stretch is encoded with a `margin` of bytes on both sides, whose tokens are dropped. So
    /// only a word, or a run of digits or spaces, that is longer than that can come out
    /// otherwise than in one call.
    fn encode_in_stretches(
        &self,
        text: &str,
        bytes: usize,
        margin: usize,
    ) -> Result<Vec<TokenId>, Error> {
        let mut ids = Vec::new();
        let mut start = 0;
        let mut done = 0;
        while done < text.len() {
            let first = start;
            let cut = done + bytes;
            let encoding = self
                .inner
                .encode(&text[first..text.floor_char_boundary(cut + margin)], false)
                .map_err(failed)?;
            start = text.floor_char_boundary(cut);
            for (&id, at) in encoding
                .get_ids()
                .iter()
                .zip(encoding.get_offsets().iter().map(|span| first + span.0))
            {
                if at >= done && (at < cut || cut >= text.len()) {
                    ids.push(self.with_row(id)?);
                }
                // The next margin starts where a token does.
                if at + margin >= cut {
                    start = start.min(text.floor_char_boundary(at));
                }
            }
            done = cut;
        }
        Ok(ids)
    }

    /// Encodes a prompt that leaves room for at least one more token in `context`.
    pub fn encode_prompt(&self, prompt: &Prompt, context: usize) -> Result<Vec<TokenId>, Error> {
        let ids = match prompt {
            Prompt::Text(text) => self.encode_framed(within(text, context)?, true)?,
            Prompt::Chat {
                messages,
                begun,
                skips_thinking,
                tools,
            } => {
                let chat = self.chat(messages, tools.as_ref(), *skips_thinking)?;
                self.encode_chat(chat, begun, context)?
            }
            Prompt::Tokens(ids) => ids.clone(),
        };
        match ids {
            ids if ids.is_empty() => Err(Error::EmptyPrompt),
            ids if ids.len() >= context => Err(Error::PromptTooLong {
                tokens: ids.len(),
                context,
            }),
            ids => Ok(ids),
        }
    }

    /// A token's own bytes, which can be part of a character.
    pub(crate) fn bytes(&self, id: TokenId) -> Vec<u8> {
        let text = self.spell(id);
        let token = self
            .inner
            .id_to_token(id.0)
            .filter(|_| text.contains(char::REPLACEMENT_CHARACTER));
        token
            .and_then(|token| bytes::spelled(&token))
            .unwrap_or_else(|| text.into_bytes())
    }

    /// One token as it reads in the middle of a text. A special token is spelled out.
    pub fn spell(&self, id: TokenId) -> String {
        let [once, twice] = [1, 2].map(|count| {
            self.inner
                .decode(&vec![id.0; count], false)
                .unwrap_or_default()
        });
        twice
            .strip_prefix(&once)
            .filter(|second| !second.is_empty())
            .unwrap_or(&once)
            .to_owned()
    }

    /// The last of `ids` that have not yet come out as text, because they end inside a character.
    pub(crate) fn unfinished<'a>(&self, ids: &'a [TokenId]) -> &'a [TokenId] {
        // A character has at most four bytes, and so at most four tokens.
        let is_whole = |&end: &usize| {
            let tail = |length| self.decode(&ids[end - length..end]).unwrap_or_default();
            (1..=end.min(4)).any(|length| !tail(length).ends_with(char::REPLACEMENT_CHARACTER))
        };
        &ids[(1..=ids.len()).rev().find(is_whole).unwrap_or(0)..]
    }

    /// The whole characters that `id` would complete after the `unfinished` tokens. A special token
    /// is spelled out.
    pub(crate) fn spell_after(&self, unfinished: &[TokenId], id: TokenId) -> Result<String, Error> {
        let text = if unfinished.is_empty() {
            self.spell(id)
        } else {
            self.stream(unfinished)?.push(id, false)?
        };
        Ok(if text.ends_with(char::REPLACEMENT_CHARACTER) {
            String::new()
        } else {
            text
        })
    }

    /// The whole characters that each token completes.
    pub fn pieces(&self, ids: &[TokenId]) -> Result<Vec<String>, Error> {
        let mut stream = self.stream(&[])?;
        ids.iter()
            .enumerate()
            .map(|(index, &id)| stream.push(id, index + 1 == ids.len()))
            .collect()
    }

    /// Leaves out special tokens.
    pub fn decode(&self, ids: &[TokenId]) -> Result<String, Error> {
        let ids: Vec<u32> = ids.iter().map(|id| id.0).collect();
        let text = self.inner.decode(&ids, true).map_err(failed)?;
        if text.contains(char::REPLACEMENT_CHARACTER) {
            bytes::decode_lossy(&self.inner, &ids).map_err(failed)
        } else {
            Ok(text)
        }
    }

    /// Encodes what follows another text. SentencePiece would put a space before a text of its own.
    pub fn encode_sequel(&self, text: &str) -> Result<Vec<TokenId>, Error> {
        let joined = self.encode(&format!("\n{text}"))?;
        joined
            .strip_prefix(&self.encode("\n")?[..])
            .map_or_else(|| self.encode(text), |sequel| Ok(sequel.to_vec()))
    }

    pub(crate) fn stream_after(&self, prompt: &Prompt) -> Result<TextStream<'_>, Error> {
        match prompt {
            Prompt::Tokens(ids) => self.stream(self.unfinished(ids)),
            _ => self.stream(&[]),
        }
    }

    /// For tokens that follow a prompt, which may end in `unfinished` ones. SentencePiece would
    /// drop the space before a first word.
    pub(crate) fn stream(&self, unfinished: &[TokenId]) -> Result<TextStream<'_>, Error> {
        let before = self.encode("a")?;
        Ok(TextStream {
            tokenizer: self,
            held: unfinished.to_vec(),
            anchor: (before.clone(), self.decode(&before)?),
        })
    }
}

/// Decodes token by token. A token can end in the middle of a character, which is then held back.
pub(crate) struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    held: Vec<TokenId>,
    /// The last tokens given out, and their text. Some decoders treat the start of a text
    /// specially.
    anchor: (Vec<TokenId>, String),
}

impl TextStream<'_> {
    /// The text that `id` completes. The last token also releases an unfinished character, as
    /// U+FFFD.
    pub fn push(&mut self, id: TokenId, is_last: bool) -> Result<String, Error> {
        self.held.push(id);
        let (before, prefix) = &self.anchor;
        let text = self.tokenizer.decode(&[&before[..], &self.held].concat())?;
        if text.ends_with(char::REPLACEMENT_CHARACTER) && !is_last {
            return Ok(String::new());
        }
        let fresh = text.strip_prefix(prefix).unwrap_or(&text).to_owned();
        let ids = std::mem::take(&mut self.held);
        let text = self.tokenizer.decode(&ids)?;
        if !text.is_empty() {
            self.anchor = (ids, text);
        }
        Ok(fresh)
    }
}

#[cfg(test)]
mod tests;
