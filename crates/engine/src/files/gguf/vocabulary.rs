//! A tokenizer as GGUF metadata, in both directions.
//!
//! GGUF lists a byte-level BPE's tokens and merges, and gives only a name for the way that text is
//! split before them.

use photofinish_protocol::TokenId;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::metadata::{Entries, Metadata};
use super::sentence_piece;
use super::splitting::{self, Splitting, byte_level};
use crate::text::chat::Template;
use crate::text::word_piece;
use crate::{Error, Spec, Tokenizer};

const MODEL: &str = "tokenizer.ggml.model";
const SPLITTING: &str = "tokenizer.ggml.pre";
const TOKENS: &str = "tokenizer.ggml.tokens";
const KINDS: &str = "tokenizer.ggml.token_type";
const MERGES: &str = "tokenizer.ggml.merges";
const SCORES: &str = "tokenizer.ggml.scores";
const ADDS_SPACE: &str = "tokenizer.ggml.add_space_prefix";
const START: &str = "tokenizer.ggml.bos_token_id";
const END: &str = "tokenizer.ggml.eos_token_id";
const ADDS_START: &str = "tokenizer.ggml.add_bos_token";
const ADDS_END: &str = "tokenizer.ggml.add_eos_token";
const TEMPLATE: &str = "tokenizer.chat_template";
/// A whole `tokenizer.json`, for a tokenizer that the other keys cannot describe exactly.
const WHOLE: &str = "tokenizer.huggingface.json";
const TOKEN_TYPES: &str = "tokenizer.ggml.token_type_count";
/// The `MODEL` of BERT's tokenizer.
const WORD_PIECES: &str = "bert";

// The kinds of token.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;
const BYTE: i32 = 6;

/// Many chat files name only the end of a text as their end token, so llama.cpp also knows these by
/// their spelling.
const TURN_ENDS: [&str; 9] = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
    "<end_of_turn>",
    "<EOT>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<｜end▁of▁sentence｜>",
];
/// What a template calls a special token, and the middle of its key.
const NAMED_TOKENS: [(&str, &str); 6] = [
    ("bos", "bos"),
    ("eos", "eos"),
    ("unk", "unknown"),
    ("pad", "padding"),
    ("sep", "seperator"),
    ("mask", "mask"),
];

pub fn token_key(kind: &str) -> String {
    format!("tokenizer.ggml.{kind}_token_id")
}

pub fn turn_ends(metadata: &Metadata) -> Result<Vec<TokenId>, Error> {
    let tokens: Vec<&str> = metadata.optional(TOKENS)?.unwrap_or_default();
    Ok((0..)
        .zip(tokens)
        .filter(|token| TURN_ENDS.contains(&token.1))
        .map(|token| TokenId(token.0))
        .collect())
}

pub fn read(metadata: &Metadata) -> Result<Tokenizer, Error> {
    let tokens: Vec<&str> = metadata.optional(TOKENS)?.unwrap_or_default();
    let json = match metadata.optional::<String>(WHOLE)? {
        Some(json) => json,
        None if tokens.is_empty() => {
            return Err(Error::bad_file(metadata.file, "it has no tokenizer"));
        }
        None if metadata.optional(MODEL)? == Some(WORD_PIECES) => word_pieces(&tokens).to_string(),
        None => assemble(metadata, &tokens)?,
    };
    let mut tokenizer = Tokenizer::from_json(json.as_bytes()).map_err(|error| match error {
        Error::BadFile { cause, .. } => {
            Error::bad_file(metadata.file, format!("its tokenizer is damaged ({cause})"))
        }
        other => other,
    })?;
    if let Some(source) = metadata.optional(TEMPLATE)? {
        let mut template = Template {
            source,
            tokens: Vec::new(),
        };
        for (name, kind) in NAMED_TOKENS {
            let token = metadata
                .optional(&token_key(kind))?
                .and_then(|id: usize| tokens.get(id));
            template
                .tokens
                .extend(token.map(|&token| (format!("{name}_token"), token.to_owned())));
        }
        tokenizer.template = Some(template);
    }
    Ok(tokenizer)
}

fn is_bracketed(token: &str) -> bool {
    token.len() > 2 && token.starts_with('[') && token.ends_with(']')
}

/// GGUF marks the start of a word, where WordPiece marks a piece that goes on one.
fn word_pieces(tokens: &[&str]) -> Value {
    let spelled = |token: &&str| match token.strip_prefix('▁') {
        _ if is_bracketed(token) => token.to_string(),
        Some(start) => start.to_owned(),
        None => format!("##{token}"),
    };
    let tokens: Vec<String> = tokens.iter().map(spelled).collect();
    let has_capitals = |token: &String| {
        !is_bracketed(token) && token.contains(|letter: char| letter.is_ascii_uppercase())
    };
    word_piece::json(&tokens, !tokens.iter().any(has_capitals))
}

/// Its tokens as GGUF spells them, if that says all there is to say about it.
fn as_word_pieces(tokenizer: &Tokenizer, json: &Value) -> Option<Vec<String>> {
    let spelled = |token: String| match token.strip_prefix("##") {
        _ if is_bracketed(&token) => token,
        Some(rest) => rest.to_owned(),
        None => format!("▁{token}"),
    };
    if json["model"]["type"] != "WordPiece" {
        return None;
    }
    let tokens: Vec<String> = with_padding(tokenizer.tokens())
        .into_iter()
        .map(spelled)
        .collect();
    let borrowed: Vec<&str> = tokens.iter().map(String::as_str).collect();
    let again = Tokenizer::from_json(word_pieces(&borrowed).to_string().as_bytes()).ok()?;
    (again.fingerprint() == tokenizer.fingerprint()).then_some(tokens)
}

fn write_word_pieces(
    tokenizer: &Tokenizer,
    mut tokens: Vec<String>,
    rows: usize,
    entries: &mut Entries,
) {
    tokens.extend((tokens.len()..rows).map(|id| format!("[PAD{id}]")));
    let kind = |token: &String| if is_bracketed(token) { CONTROL } else { NORMAL };
    entries.add(MODEL, WORD_PIECES);
    entries.add(TOKEN_TYPES, 2u32);
    entries.add(KINDS, tokens.iter().map(kind).collect::<Vec<_>>());
    entries.add(TOKENS, tokens);
    for (kind, token) in ["bos", "seperator", "unknown", "padding", "mask"]
        .into_iter()
        .zip(word_piece::SPECIAL)
    {
        if let (_, Some(id)) = tokenizer.special_tokens(token) {
            entries.add(&token_key(kind), id.0);
        }
    }
}

/// A `tokenizer.json`. Its long lists are only borrowed, since copying them would slow each start.
#[derive(Serialize)]
struct File<'a> {
    #[serde(flatten)]
    steps: Value,
    model: Lists<'a>,
}

#[derive(Serialize)]
struct Lists<'a> {
    #[serde(flatten)]
    options: Value,
    #[serde(serialize_with = "as_map")]
    vocab: Vec<(&'a str, usize)>,
    merges: Vec<[&'a str; 2]>,
}

fn as_map<S: Serializer>(entries: &[(&str, usize)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(entries.iter().copied())
}

/// The `tokenizer.json` that the metadata describes.
fn assemble<'a>(metadata: &'a Metadata, tokens: &[&'a str]) -> Result<String, Error> {
    let model = metadata.required(MODEL)?;
    let (mut json, merges) = match model {
        "gpt2" => (byte_level_parts(metadata)?, listed_merges(metadata)?),
        "llama" => {
            let scores: Vec<f32> = metadata.required(SCORES)?;
            let adds_space = metadata.optional(ADDS_SPACE)?.unwrap_or(true);
            (
                sentence_piece::parts(adds_space),
                sentence_piece::merges(tokens, &scores),
            )
        }
        other => return Err(Error::Unsupported(format!("the “{other}” tokenizer"))),
    };
    if metadata.optional(ADDS_END)? == Some(true) {
        return Err(Error::Unsupported(format!("the option {ADDS_END}")));
    }
    let kinds: Vec<i32> = metadata.optional(KINDS)?.unwrap_or_default();
    let vocab = list_tokens(&mut json, tokens, &kinds);
    let usually_adds_start = model == "llama" || json["model"]["ignore_merges"] == true;
    if metadata.optional(ADDS_START)?.unwrap_or(usually_adds_start) {
        json["post_processor"] = adding_start(metadata.required(START)?);
    }
    let options = json.as_object_mut().and_then(|steps| steps.remove("model"));
    let model = Lists {
        options: options.unwrap_or_default(),
        vocab,
        merges,
    };
    serde_json::to_string(&File { steps: json, model })
        .map_err(|cause| Error::bad_file(metadata.file, cause))
}

fn listed_merges<'a>(metadata: &'a Metadata) -> Result<Vec<[&'a str; 2]>, Error> {
    let damaged = || Error::bad_file(metadata.file, "one of its merges is no pair of tokens");
    let lines: Vec<&str> = metadata.required(MERGES)?;
    let merges = lines.iter().filter(|line| !line.starts_with("#version"));
    merges
        .map(|line| line.split_once(' ').map(Into::into).ok_or_else(damaged))
        .collect()
}

fn byte_level_parts(metadata: &Metadata) -> Result<Value, Error> {
    // Files from before the key existed were split as GPT-2 splits.
    let name = metadata.optional(SPLITTING)?.unwrap_or("gpt-2");
    let splitting = splitting::all()
        .into_iter()
        .find(|known| known.names.contains(&name))
        .ok_or_else(|| Error::Unsupported(format!("the “{name}” pre-tokenizer")))?;
    Ok(json!({
        "pre_tokenizer": splitting.pre_tokenizer,
        "decoder": byte_level(true),
        "model": {"type": "BPE", "ignore_merges": splitting.is_llama3},
    }))
}

/// Gives `json` the added tokens, and returns all that are in use with their ids.
fn list_tokens<'a>(json: &mut Value, tokens: &[&'a str], kinds: &[i32]) -> Vec<(&'a str, usize)> {
    let mut vocabulary = Vec::new();
    let mut added = Vec::new();
    for (id, &token) in tokens.iter().enumerate() {
        let kind = kinds.get(id).copied().unwrap_or(NORMAL);
        if kind != UNUSED {
            vocabulary.push((token, id));
        }
        if matches!(kind, UNKNOWN | CONTROL | USER_DEFINED) {
            added.push(json!({
                "id": id, "content": token, "special": kind != USER_DEFINED,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            }));
        }
    }
    json["added_tokens"] = added.into();
    vocabulary
}

/// A post-processor that puts this token before every text.
fn adding_start(id: u32) -> Value {
    let template = json!([
        {"SpecialToken": {"id": "start", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]);
    json!({
        "type": "TemplateProcessing",
        "single": template,
        "pair": template,
        "special_tokens": {"start": {"id": "start", "ids": [id], "tokens": ["start"]}},
    })
}

/// The name of the tokenizer's splitting, if that and its lists say all there is to say about it
/// but for its normalizer.
fn splitting_of(tokenizer: &Tokenizer, json: &Value) -> Option<&'static str> {
    let model = &json["model"];
    let is_off = |value: &Value| value.is_null() || *value == json!(false) || value == "";
    let options = [
        "dropout",
        "continuing_subword_prefix",
        "end_of_word_suffix",
        "byte_fallback",
    ];
    let is_plain_token = |token: &Value| {
        ["single_word", "lstrip", "rstrip"]
            .iter()
            .all(|flag| is_off(&token[flag]))
    };
    let framed = tokenizer.encode_framed("a", true).ok()?;
    let bare = tokenizer.encode("a").ok()?;
    // llama.cpp leaves out Qwen's NFC, which changes only text with accents as separate characters
    // and the like.
    let is_plain = model["type"] == "BPE"
        && (json["normalizer"].is_null() || json["normalizer"]["type"] == "NFC")
        && options.iter().all(|option| is_off(&model[option]))
        && json["added_tokens"].as_array()?.iter().all(is_plain_token)
        && framed
            .strip_suffix(&bare[..])
            .is_some_and(|start| start.len() <= 1);
    Splitting::of(json)
        .filter(|_| is_plain)
        .map(|known| known.names[0])
}

/// Whether llama.cpp can read this tokenizer from a file of ours.
pub fn is_portable(tokenizer: &Tokenizer) -> bool {
    let json = tokenizer.to_json();
    splitting_of(tokenizer, &json).is_some()
        || sentence_piece::describes(&json)
        || as_word_pieces(tokenizer, &json).is_some()
}

pub fn write(tokenizer: &Tokenizer, spec: &Spec, entries: &mut Entries) -> Result<(), Error> {
    let json = tokenizer.to_json();
    if let Some(tokens) = as_word_pieces(tokenizer, &json) {
        write_word_pieces(tokenizer, tokens, spec.sizes.vocabulary, entries);
        return Ok(());
    }
    let is_sentence_piece = sentence_piece::describes(&json);
    let mut listed = tokenizer.tokens();
    let mut kinds = kinds_of(&listed, &json, is_sentence_piece);
    listed.resize(spec.sizes.vocabulary, None);
    kinds.resize(spec.sizes.vocabulary, UNUSED);
    let tokens = with_padding(listed);
    let mut spelled = tokens.clone();
    for (token, &kind) in spelled.iter_mut().zip(&kinds) {
        // llama.cpp looks for these in the text before that has its `▁`.
        if is_sentence_piece && kind == USER_DEFINED {
            *token = token.replace('▁', " ");
        }
    }
    entries.add(TOKENS, spelled);
    entries.add(KINDS, kinds);
    write_special_tokens(tokenizer, spec, entries)?;

    let merges = merges_of(&json);
    if let Some(splitting) = splitting_of(tokenizer, &json) {
        let merges: Vec<_> = merges.iter().map(|pair| pair.join(" ")).collect();
        entries.add(MODEL, "gpt2");
        entries.add(SPLITTING, splitting);
        entries.add(MERGES, merges);
        if json["normalizer"].is_null() {
            return Ok(());
        }
    }
    // SentencePiece tokenizers differ in where they add a space, which the keys below say only
    // roughly.
    entries.add(WHOLE, json.to_string());
    if is_sentence_piece {
        entries.add(MODEL, "llama");
        entries.add(SCORES, sentence_piece::scores(&tokens, &merges));
        entries.add(ADDS_SPACE, adds_space(tokenizer)?);
    }
    Ok(())
}

fn kinds_of(listed: &[Option<String>], json: &Value, is_sentence_piece: bool) -> Vec<i32> {
    let kind = |token: &Option<String>| match token {
        Some(token) if is_sentence_piece && sentence_piece::is_byte(token) => BYTE,
        Some(_) => NORMAL,
        None => UNUSED,
    };
    let mut kinds: Vec<i32> = listed.iter().map(kind).collect();
    for token in json["added_tokens"].as_array().into_iter().flatten() {
        let is_special = token["special"] == true;
        if let Some(id) = token["id"].as_u64()
            && let Some(kind) = kinds.get_mut(id as usize)
        {
            *kind = if is_special { CONTROL } else { USER_DEFINED };
        }
    }
    kinds
}

/// GGUF wants a spelling for every row of the token table.
fn with_padding(listed: Vec<Option<String>>) -> Vec<String> {
    listed
        .into_iter()
        .enumerate()
        .map(|(id, token)| token.unwrap_or_else(|| format!("[PAD{id}]")))
        .collect()
}

/// Their ids, and the template that writes them.
fn write_special_tokens(
    tokenizer: &Tokenizer,
    spec: &Spec,
    entries: &mut Entries,
) -> Result<(), Error> {
    let added_start = tokenizer.start_token()?;
    let end = tokenizer.turn_end().or(spec.end_tokens.first().copied());
    if let Some(start) = added_start.or_else(|| tokenizer.named("bos")).or(end) {
        entries.add(START, start.0);
    }
    if let Some(end) = end {
        entries.add(END, end.0);
    }
    for (name, kind) in &NAMED_TOKENS[2..] {
        if let Some(id) = tokenizer.named(name) {
            entries.add(&token_key(kind), id.0);
        }
    }
    if let Some(template) = &tokenizer.template {
        entries.add(TEMPLATE, &template.source[..]);
    }
    entries.add(ADDS_START, added_start.is_some());
    Ok(())
}

fn merges_of(json: &Value) -> Vec<[&str; 2]> {
    let merges = json["model"]["merges"].as_array().into_iter().flatten();
    merges
        .map(|merge| [0, 1].map(|side| merge[side].as_str().unwrap_or_default()))
        .collect()
}

fn adds_space(tokenizer: &Tokenizer) -> Result<bool, Error> {
    let first = tokenizer.encode("a")?.first().copied();
    Ok(first.is_some_and(|id| tokenizer.spell(id).starts_with(' ')))
}
