//! Text to tokens and back, streaming only whole characters.

use photofinish_protocol::{ModelFile, TokenId};

use crate::Error;

/// No vocabulary has tokens so long that a prompt with more bytes per token of context could fit.
const MAX_BYTES_PER_TOKEN: usize = 256;

#[derive(Clone)]
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    vocabulary: usize,
}

fn failed(cause: tokenizers::Error) -> Error {
    Error::bad_file(ModelFile::Tokenizer, cause)
}

impl Tokenizer {
    /// Reads a Hugging Face `tokenizer.json`.
    pub fn from_json(bytes: &[u8]) -> Result<Self, Error> {
        let unparsed = |cause: &dyn ToString| Error::unparsed(ModelFile::Tokenizer, bytes, cause.to_string());
        // `tokenizers` panics on some broken JSON, a cut inside the decoder section for one.
        serde_json::from_slice::<serde::de::IgnoredAny>(bytes).map_err(|cause| unparsed(&cause))?;
        let mut inner = tokenizers::Tokenizer::from_bytes(bytes).map_err(|cause| unparsed(&cause))?;
        // A tokenizer that was saved after training may still cut or pad every text.
        inner.with_padding(None).with_truncation(None).map_err(failed)?;
        let vocabulary = inner.get_vocab(true).into_values().max().map_or(0, |id| (id as usize).saturating_add(1));
        Ok(Self { inner, vocabulary })
    }

    /// One more than the largest token id.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    pub fn encode(&self, text: &str) -> Result<Vec<TokenId>, Error> {
        self.encode_framed(text, false)
    }

    /// `is_framed` adds what the model expects around a text, such as a start token.
    fn encode_framed(&self, text: &str, is_framed: bool) -> Result<Vec<TokenId>, Error> {
        let encoding = self.inner.encode_fast(text, is_framed).map_err(failed)?;
        Ok(encoding.get_ids().iter().copied().map(TokenId).collect())
    }

    /// Encodes a prompt that leaves room for at least one more token in `context`.
    pub fn encode_prompt(&self, prompt: &str, context: usize) -> Result<Vec<TokenId>, Error> {
        if prompt.len() > context * MAX_BYTES_PER_TOKEN {
            return Err(Error::PromptTooLarge { bytes: prompt.len(), context });
        }
        match self.encode_framed(prompt, true)? {
            ids if ids.is_empty() || prompt.is_empty() => Err(Error::EmptyPrompt),
            ids if ids.len() >= context => Err(Error::PromptTooLong { tokens: ids.len(), context }),
            ids => Ok(ids),
        }
    }

    /// Leaves out special tokens.
    pub fn decode(&self, ids: &[TokenId]) -> Result<String, Error> {
        self.inner.decode(&ids.iter().map(|id| id.0).collect::<Vec<_>>(), true).map_err(failed)
    }

    pub(crate) fn stream(&self) -> TextStream<'_> {
        TextStream { tokenizer: self, held: Vec::new(), anchor: None }
    }
}

/// Decodes token by token. A token can end in the middle of a character, which is then held back.
pub(crate) struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    held: Vec<TokenId>,
    /// The last tokens given out, and their text. Some decoders treat the start of a text specially.
    anchor: Option<(Vec<TokenId>, String)>,
}

impl TextStream<'_> {
    /// The text that `id` completes. The last token also releases an unfinished character, as U+FFFD.
    pub fn push(&mut self, id: TokenId, is_last: bool) -> Result<String, Error> {
        self.held.push(id);
        let (before, prefix) = self.anchor.as_ref().map_or((&[][..], ""), |(ids, text)| (ids, text));
        let text = self.tokenizer.decode(&[before, &self.held].concat())?;
        if text.ends_with(char::REPLACEMENT_CHARACTER) && !is_last {
            return Ok(String::new());
        }
        let fresh = text.strip_prefix(prefix).unwrap_or(&text).to_owned();
        let ids = std::mem::take(&mut self.held);
        let text = self.tokenizer.decode(&ids)?;
        self.anchor = Some((ids, text));
        Ok(fresh)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TINY: &[u8] = include_bytes!("../../../tests/fixtures/tiny-gpt2/tokenizer.json");

    fn pieces(tokenizer: &Tokenizer, ids: &[TokenId]) -> Vec<String> {
        let mut stream = tokenizer.stream();
        ids.iter().enumerate().map(|(index, &id)| stream.push(id, index + 1 == ids.len()).unwrap()).collect()
    }

    #[test]
    fn a_character_split_over_tokens_comes_out_whole() {
        let tokenizer = Tokenizer::from_json(TINY).unwrap();
        let ids = tokenizer.encode("é👍").unwrap();
        assert_eq!(pieces(&tokenizer, &ids), ["", "é", "", "", "", "👍"]);
        assert_eq!(pieces(&tokenizer, &ids[..4]), ["", "é", "", "\u{fffd}"]);
    }

    #[test]
    fn streamed_text_equals_whole_text() {
        let tokenizer = Tokenizer::from_json(TINY).unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let ids: Vec<_> = (0..random.usize(1..30)).map(|_| TokenId(random.u32(..331))).collect();
            assert_eq!(pieces(&tokenizer, &ids).concat(), tokenizer.decode(&ids).unwrap());
        }
    }

    #[test]
    fn saved_truncation_is_ignored() {
        let mut json: serde_json::Value = serde_json::from_slice(TINY).unwrap();
        json["truncation"] =
            serde_json::json!({"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0});
        let tokenizer = Tokenizer::from_json(json.to_string().as_bytes()).unwrap();
        assert_eq!(tokenizer.encode("é👍").unwrap().len(), 6);
    }

    #[test]
    fn a_prompt_gets_the_start_token_that_the_tokenizer_asks_for() {
        let mut json: serde_json::Value = serde_json::from_slice(TINY).unwrap();
        let single = serde_json::json!([{"SpecialToken": {"id": "start", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]);
        let tokens = serde_json::json!({"start": {"id": "start", "ids": [0], "tokens": ["start"]}});
        json["post_processor"] = serde_json::json!({"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": tokens});
        let tokenizer = Tokenizer::from_json(json.to_string().as_bytes()).unwrap();
        assert_eq!(tokenizer.encode_prompt("a", 8).unwrap(), [TokenId(0), tokenizer.encode("a").unwrap()[0]]);
        assert_eq!(tokenizer.encode_prompt("", 8), Err(Error::EmptyPrompt));
    }

    #[test]
    fn a_cut_file_is_an_error() {
        for length in (0..TINY.len() - 2).step_by(13) {
            assert!(Tokenizer::from_json(&TINY[..length]).is_err());
        }
    }

    #[test]
    fn a_prompt_must_leave_room_for_an_answer() {
        let tokenizer = Tokenizer::from_json(TINY).unwrap();
        assert_eq!(tokenizer.encode_prompt("", 8), Err(Error::EmptyPrompt));
        assert_eq!(tokenizer.encode_prompt("é👍", 7).unwrap().len(), 6);
        assert_eq!(tokenizer.encode_prompt("é👍", 6), Err(Error::PromptTooLong { tokens: 6, context: 6 }));
        assert_eq!(tokenizer.encode_prompt(&"a".repeat(600), 2), Err(Error::PromptTooLarge { bytes: 600, context: 2 }));
    }
}
