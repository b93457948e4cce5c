//! BERT's tokenizer, from no more than the list of its tokens.

use photofinish_protocol::ModelFile;
use serde_json::{Map, Value, json};

use super::settings::Settings;
use crate::{Error, Tokenizer};

/// The start, the end, an unknown word, padding and a mask.
pub const SPECIAL: [&str; 5] = ["[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"];

/// Its `tokenizer.json`.
pub fn json(tokens: &[String], is_uncased: bool) -> Value {
    let [start, end, unknown, ..] = SPECIAL;
    let vocabulary: Map<String, Value> = (0..)
        .zip(tokens)
        .map(|(id, token)| (token.clone(), json!(id)))
        .collect();
    let added = |token: &&str| {
        Some(json!({
            "id": vocabulary.get(*token)?, "content": token, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }))
    };
    json!({
        "added_tokens": SPECIAL.iter().filter_map(added).collect::<Value>(),
        "normalizer": {
            "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
            "strip_accents": null, "lowercase": is_uncased,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": [start, vocabulary.get(start)],
            "sep": [end, vocabulary.get(end)],
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {
            "type": "WordPiece", "unk_token": unknown, "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary,
        },
    })
}

impl Tokenizer {
    /// Reads a `vocab.txt`, which has a token on each line.
    pub(crate) fn of_list(bytes: &[u8], settings: &Settings) -> Result<Self, Error> {
        let tokens: Vec<String> = String::from_utf8_lossy(bytes)
            .lines()
            .map(Into::into)
            .collect();
        if let Some(absent) = SPECIAL[..3]
            .iter()
            .find(|&&special| !tokens.iter().any(|token| token == special))
        {
            let cause = format!("it lacks the token {absent}");
            return Err(Error::unparsed(ModelFile::WordPieces, bytes, cause));
        }
        let config = &settings.config;
        let mut json = json(&tokens, config["do_lower_case"] != false);
        json["normalizer"]["strip_accents"] = config["strip_accents"].clone();
        json["normalizer"]["handle_chinese_chars"] =
            (config["tokenize_chinese_chars"] != false).into();
        Self::with_settings(json.to_string().as_bytes(), settings)
    }
}
