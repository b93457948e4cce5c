//! Finds the bytes of each token.

use llguidance::token_bytes_from_tokenizer_json;
use serde::Deserialize;
use serde_json::{Value, json};

/// The library reads a tree of JSON values, which takes hundreds of bytes for a token. So it gets
/// only this many at a time.
const AT_ONCE: usize = 4096;

#[derive(Deserialize)]
struct Vocabulary {
    decoder: Value,
    added_tokens: Value,
    /// By id. An id that has none is empty.
    tokens: Vec<String>,
}

/// The library panics on a token that only begins like a byte's.
fn is_readable(token: &str) -> bool {
    let is_byte = |rest: &str| {
        let hex = rest.strip_suffix('>').filter(|hex| hex.len() == 2);
        hex.is_some_and(|hex| u8::from_str_radix(hex, 16).is_ok())
    };
    !token.is_empty() && token.strip_prefix("<0x").is_none_or(is_byte)
}

pub fn token_bytes(json: &str) -> Result<Vec<Vec<u8>>, String> {
    let vocabulary: Vocabulary = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
    let read = |added: &Value, vocab: Value| {
        let decoder = &vocabulary.decoder;
        let part = json!({"decoder": decoder, "added_tokens": added, "model": {"vocab": vocab}});
        token_bytes_from_tokenizer_json(&part).map_err(|cause| cause.to_string())
    };
    let mut all = read(&vocabulary.added_tokens, json!({}))?;
    all.resize(all.len().max(vocabulary.tokens.len()), Vec::new());
    for (tokens, slots) in vocabulary
        .tokens
        .chunks(AT_ONCE)
        .zip(all.chunks_mut(AT_ONCE))
    {
        let readable = tokens
            .iter()
            .zip(0..)
            .filter(|(token, _)| is_readable(token));
        let found = read(&json!([]), readable.collect())?;
        // An added token keeps its own.
        for (slot, bytes) in slots
            .iter_mut()
            .zip(found)
            .filter(|(slot, _)| slot.is_empty())
        {
            *slot = bytes;
        }
    }
    Ok(all)
}
