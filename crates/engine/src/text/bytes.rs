//! Tokens that stand for bytes, which need not be whole characters.

use tokenizers::Decoder;

use super::tokenizer::Pipeline;

/// SentencePiece spells a byte as `<0xE2>`.
fn fallback_byte(token: &str) -> Option<u8> {
    u8::from_str_radix(token.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}

/// A byte-level vocabulary spells a printable byte as itself, and numbers the rest from U+0100.
pub(super) fn spelled(token: &str) -> Option<Vec<u8>> {
    let unprintable = || (0..=b' ').chain(0x7f..=0xa0).chain([0xad]);
    let byte = |sign: char| {
        u8::try_from(sign)
            .ok()
            .or_else(|| unprintable().nth(sign as usize - 0x100))
    };
    fallback_byte(token).map_or_else(
        || token.chars().map(byte).collect(),
        |byte| Some(vec![byte]),
    )
}

/// The library replaces all of a run of SentencePiece's bytes if any is no UTF-8. This keeps the
/// run's good characters.
pub(super) fn decode_lossy(tokenizer: &Pipeline, ids: &[u32]) -> tokenizers::Result<String> {
    let Some(decoder) = tokenizer.get_decoder() else {
        return tokenizer.decode(ids, true);
    };
    let is_text = |token: &String| !tokenizer.get_added_vocabulary().is_special_token(token);
    let tokens: Vec<_> = ids
        .iter()
        .filter_map(|&id| tokenizer.id_to_token(id))
        .filter(is_text)
        .collect();
    let runs =
        tokens.chunk_by(|one, next| fallback_byte(one).is_some() && fallback_byte(next).is_some());
    let joined = |run: &[String]| match run
        .iter()
        .map(|token| fallback_byte(token))
        .collect::<Option<Vec<u8>>>()
    {
        Some(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        None => run.concat(),
    };
    decoder.decode(runs.map(joined).collect())
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::TokenId;
    use serde_json::{Value, json};

    #[test]
    fn a_stray_byte_spoils_no_character_beside_it() {
        let vocab: Value = (0..=255)
            .map(|byte| (format!("<0x{byte:02X}>"), byte))
            .collect();
        let decoder =
            json!({"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]});
        let json = json!({"decoder": decoder, "model": {"type": "BPE", "byte_fallback": true, "vocab": vocab, "merges": []}});
        let tokenizer = crate::Tokenizer::from_json(json.to_string().as_bytes()).unwrap();
        let ids = b"a\xff\xc3\xa9b".map(|byte| TokenId(byte.into()));
        assert_eq!(
            [
                tokenizer.decode(&ids).unwrap(),
                tokenizer.pieces(&ids).unwrap().concat()
            ],
            ["a\u{fffd}éb"; 2]
        );
        assert_eq!(tokenizer.bytes(ids[2]), [0xc3]);
    }
}
