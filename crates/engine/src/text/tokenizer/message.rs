//! A message as an encoder reads it: all of it as text, and each token with its place.

use std::ops::Range;
use std::sync::Arc;

use photofinish_protocol::{ModelFile, TokenId};
use serde_json::{Value, json};
use tokenizers::processors::bert::BertProcessing;

use super::{Tokenizer, failed, within};
use crate::text::settings::Settings;
use crate::text::word_piece;
use crate::{Error, Spec};

#[derive(Clone, Debug, Default)]
pub struct TokenizedMessage {
    /// With the start token and the end token.
    pub ids: Vec<TokenId>,
    /// Each token's bytes in the message, without white space.
    pub places: Vec<Range<usize>>,
}

impl Tokenizer {
    /// As `fitting`. To a model that gives states, a message that spells a special token is text.
    pub fn for_model(mut self, spec: &Spec, file: &str) -> Result<Self, Error> {
        if spec.gives_states() {
            Arc::make_mut(&mut self.inner).set_encode_special_tokens(true);
            self.frame_messages(file)?;
        }
        self.fitting(spec.sizes, file)
    }

    /// Heads count on a start token and an end token. transformers adds BERT's where a file has
    /// none.
    fn frame_messages(&mut self, file: &str) -> Result<(), Error> {
        let inner = Arc::make_mut(&mut self.inner);
        let token = |text: &str| Some((text.to_owned(), inner.token_to_id(text)?));
        let [start, end, ..] = word_piece::SPECIAL.map(token);
        if let (None, Some(start), Some(end)) = (inner.get_post_processor(), start, end) {
            inner.with_post_processor(Some(BertProcessing::new(end, start)));
        }
        match inner.encode_fast("", true).map_err(failed)?.len() {
            2 => Ok(()),
            _ => Err(Error::bad_file(
                file,
                "it puts no start and end token around a message",
            )),
        }
    }

    /// For a model that is trained before it answers. SentencePiece's compiled normalizer, which
    /// `validate` refuses, gives way to the two that it is compiled from. They differ in rare
    /// signs.
    pub(crate) fn for_retraining(bytes: &[u8], settings: &Settings) -> Result<Self, Error> {
        let mut json: Value = serde_json::from_slice(bytes)
            .map_err(|cause| Error::unparsed(ModelFile::Tokenizer, bytes, cause))?;
        if json["normalizer"]["type"] != "Precompiled" {
            return Self::with_settings(bytes, settings);
        }
        json["normalizer"] =
            json!({"type": "Sequence", "normalizers": [{"type": "Nmt"}, {"type": "NFKC"}]});
        Self::with_settings(json.to_string().as_bytes(), settings)
    }

    /// It is never cut: one that does not fit the context is refused.
    pub fn read_message(&self, text: &str, context: usize) -> Result<TokenizedMessage, Error> {
        if text.trim().is_empty() {
            return Err(Error::EmptyPrompt);
        }
        let encoding = self
            .inner
            .encode(within(text, context)?, true)
            .map_err(failed)?;
        match encoding.len() {
            0 => return Err(Error::EmptyPrompt),
            tokens if tokens > context => return Err(Error::MessageTooLong { tokens, context }),
            _ => {}
        }
        let place = |&(start, end): &(usize, usize)| {
            let word = text.get(start..end).unwrap_or_default().trim_start();
            end - word.len()..end
        };
        Ok(TokenizedMessage {
            ids: encoding
                .get_ids()
                .iter()
                .map(|&id| self.with_row(id))
                .collect::<Result<_, _>>()?,
            places: encoding.get_offsets().iter().map(place).collect(),
        })
    }
}
