//! Refuses a `tokenizer.json` that would make the `tokenizers` library panic, which WebAssembly
//! cannot recover from.

use serde::Deserialize;
use serde_json::Value;

/// The steps are read as whole values, since the library panics on some JSON that merely skipping
/// accepts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    normalizer: Value,
    pre_tokenizer: Value,
    post_processor: Value,
    decoder: Value,
}

/// The error is its cause in words.
pub(crate) fn validate(json: &[u8]) -> Result<(), String> {
    let File {
        normalizer,
        pre_tokenizer,
        post_processor,
        decoder,
    } = serde_json::from_slice(json).map_err(|cause| cause.to_string())?;
    [normalizer, pre_tokenizer, post_processor, decoder]
        .iter()
        .try_for_each(validate_step)
        .map_err(str::to_owned)
}

/// The library also takes a step without a type, by its fields.
fn validate_step(step: &Value) -> Result<(), &'static str> {
    let is_unknown = |piece: &Value| {
        let lacks = |name: &str| step["special_tokens"].get(name).is_none();
        piece["Sequence"]["id"] == "B" || piece["SpecialToken"]["id"].as_str().is_some_and(lacks)
    };
    match step {
        Value::Array(steps) => steps.iter().try_for_each(validate_step),
        _ if step["type"] == "Precompiled" || step.get("precompiled_charsmap").is_some() => {
            Err("it has a Precompiled normalizer, which is not supported")
        }
        _ if step["stop"].as_u64().is_some_and(|count| count > 0) => {
            Err("its decoder strips the ends of tokens, which is not supported")
        }
        _ if step["length"] == 0 => Err("it cuts a text into pieces of length 0"),
        _ if step["single"]
            .as_array()
            .is_some_and(|pieces| pieces.iter().any(is_unknown)) =>
        {
            Err("its post-processor names a token or a text that it lacks")
        }
        Value::Object(fields) => fields.values().try_for_each(validate_step),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::Tokenizer;

    #[test]
    fn what_the_library_would_panic_on_is_an_error() {
        let read = |model: &str, step: &str| {
            let json = format!(
                r#"{{"model": {{"type": "BPE", "vocab": {{"a": 0, "aa": 1}}, {model}}}{step}}}"#
            );
            Tokenizer::from_json(json.as_bytes())
                .map(drop)
                .map_err(|error| error.to_string())
        };
        let good = r#""merges": ["a a"]"#;
        assert_eq!(
            [good, r##""merges": ["#version: 0.2", "a a"]"##].map(|model| read(model, "")),
            [Ok(()), Ok(())]
        );
        for (model, cause) in [
            (r#""merges": ["aa aa"]"#, "makes a token that it lacks"),
            (r#""merges": [["aa", "a"]]"#, "makes a token that it lacks"),
            (
                r#""merges": ["a a"], "continuing_subword_prefix": "--""#,
                "continuing_subword_prefix",
            ),
        ] {
            assert!(read(model, "").unwrap_err().contains(cause), "{model}");
        }
        let framed = |piece: &str| {
            format!(
                r#""post_processor": {{"type": "TemplateProcessing", "single": [{piece}], "pair": [], "special_tokens": {{}}}}"#
            )
        };
        for (step, cause) in [
            (
                r#""decoder": {"type": "Fuse", "x": "\ud800"}"#,
                "hex escape",
            ),
            (
                r#""decoder": {"type": "Fuse", "x": "\udc00\udc00"}"#,
                "column",
            ),
            (r#""decoder": {"type": "Fuse", "x": 1e999}"#, "out of range"),
            (
                r#""decoder": {"type": "Sequence", "decoders": [{"content": "a", "start": 0, "stop": 2}]}"#,
                "strips",
            ),
            (r#""normalizer": {"type": "Precompiled"}"#, "Precompiled"),
            (
                r#""pre_tokenizer": {"type": "FixedLength", "length": 0}"#,
                "length 0",
            ),
            (
                &framed(r#"{"SpecialToken": {"id": "s", "type_id": 0}}"#),
                "post-processor",
            ),
            (
                &framed(r#"{"Sequence": {"id": "B", "type_id": 0}}"#),
                "post-processor",
            ),
        ] {
            assert!(
                read(good, &format!(", {step}"))
                    .unwrap_err()
                    .contains(cause),
                "{step}"
            );
        }
    }
}
