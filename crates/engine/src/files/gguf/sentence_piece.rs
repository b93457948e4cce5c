//! SentencePiece's BPE, as Llama 2 and its kin use it. GGUF gives each token a score in place of a
//! list of merges.

use std::collections::HashMap;

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

const SPACE: &str = "▁";

/// Neighbours merge into the best-scoring token first.
pub fn merges<'a>(tokens: &[&'a str], scores: &[f32]) -> Vec<[&'a str; 2]> {
    let known: FxHashSet<&str> = tokens.iter().copied().collect();
    let mut merges = Vec::new();
    for (token, &score) in tokens.iter().zip(scores) {
        // No real token is near this long, and it keeps the work in proportion to the file.
        let halves = token
            .char_indices()
            .skip(1)
            .take(64)
            .map(|(at, _)| token.split_at(at));
        merges.extend(
            halves
                .filter(|(left, right)| known.contains(left) && known.contains(right))
                .map(|pair| (score, pair)),
        );
    }
    merges.sort_by(|one, other| other.0.total_cmp(&one.0));
    merges.into_iter().map(|(_, pair)| pair.into()).collect()
}

/// The parts of a `tokenizer.json` that make it SentencePiece, but for its lists.
pub fn parts(adds_space: bool) -> Value {
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let prepend = adds_space.then(|| json!({"type": "Prepend", "prepend": SPACE}));
    let strip = json!({"type": "Strip", "content": " ", "start": u8::from(adds_space), "stop": 0});
    json!({
        "normalizer": {"type": "Sequence", "normalizers": prepend.into_iter().chain([replace(" ", SPACE)]).collect::<Value>()},
        "decoder": {"type": "Sequence", "decoders": [replace(SPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
        "model": {"type": "BPE", "byte_fallback": true},
    })
}

/// Whether a `tokenizer.json` is of this kind.
pub fn describes(json: &Value) -> bool {
    let model = &json["model"];
    model["type"] == "BPE"
        && model["byte_fallback"] == json!(true)
        && !model["vocab"][SPACE].is_null()
}

pub fn is_byte(token: &str) -> bool {
    token.len() == 6 && token.starts_with("<0x") && token.ends_with('>')
}

/// A token scores by the first merge that makes it.
pub fn scores(tokens: &[String], merges: &[[&str; 2]]) -> Vec<f32> {
    let ranks: HashMap<String, usize> = merges
        .iter()
        .enumerate()
        .rev()
        .map(|(rank, pair)| (pair.concat(), rank))
        .collect();
    tokens
        .iter()
        .map(|token| -(ranks.get(token).copied().unwrap_or(merges.len()) as f32))
        .collect()
}
