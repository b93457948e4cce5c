//! Tells whether two tokenizers are the same: their ids spell the same, and they split text alike.

use crate::{Tokenizer, sha256};

/// What the steps before the merges treat differently: letter case, digits, runs of white space,
/// code and other scripts.
const SAMPLE: &str = "The keeper's log, 12345 nights in 2024: WE'LL see!?\n\n\tif (tide >= 3.5) \
                      {\n    ring();\n}\nÜber café, маяк, 灯台の光 👍";
/// They are spread over the vocabulary, so that merges which are lost from any part of it show.
const SAMPLED_WORDS: usize = 1000;

pub(super) fn fingerprint(tokenizer: &Tokenizer) -> String {
    let mut spellings = String::new();
    let tokens = tokenizer.tokens();
    for token in &tokens {
        spellings += token.as_deref().unwrap_or_default();
        spellings.push('\0');
    }
    // llama.cpp's files spell some of SentencePiece's `▁` as spaces.
    let spellings = spellings.replace('▁', " ");
    let sampled = tokens
        .iter()
        .step_by(tokens.len().div_ceil(SAMPLED_WORDS).max(1));
    let words = sampled
        .filter_map(|token| Some(token.as_ref()?.replace(['Ġ', '▁'], " ")))
        .filter(|token| is_word(token));
    let text = [SAMPLE.to_owned()]
        .into_iter()
        .chain(words)
        .collect::<Vec<_>>()
        .join("\n");
    let split: Vec<u32> = tokenizer
        .encode(&text)
        .unwrap_or_default()
        .iter()
        .map(|id| id.0)
        .collect();
    sha256(
        &[
            spellings.trim_end_matches('\0').as_bytes(),
            bytemuck::cast_slice(&split),
        ]
        .concat(),
    )
}

fn is_word(token: &str) -> bool {
    let letters = token.strip_prefix(' ').unwrap_or(token);
    !letters.is_empty() && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
}
