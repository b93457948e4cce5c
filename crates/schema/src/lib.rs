//! Says which tokens keep an answer within a JSON Schema. llguidance does the parsing.

use std::cell::RefCell;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory, token_bytes_from_tokenizer_json};
use photofinish_protocol::{Grammar, SchemaCompiler};
use serde_json::{Value, json};

/// What may stand between two parts of the JSON. With no bound, a small model can write blank lines for ever.
const WHITE_SPACE: &str = r" |\n[ \t]{0,20}";

pub struct Compiler {
    factory: ParserFactory,
    /// The latest schema, at its start. Its copies share what they work out, so each answer is quicker than the last.
    latest: RefCell<Option<(String, Matcher)>>,
}

impl Compiler {
    /// `tokenizer` has the decoder and the tokens of a `tokenizer.json`, and `rows` is the length of a row of logits.
    pub fn new(tokenizer: &str, rows: usize) -> Result<Self, String> {
        let unfit = |cause: &dyn ToString| {
            format!(
                "This model's tokens cannot be held to a schema ({}). Use choices, or another model.",
                cause.to_string()
            )
        };
        let mut tokenizer: Value = serde_json::from_str(tokenizer).map_err(|cause| unfit(&cause))?;
        if let Some(tokens) = tokenizer.pointer_mut("/model/vocab").and_then(Value::as_object_mut) {
            // The library panics on a token that only begins like a byte's.
            let is_byte = |rest: &str| {
                rest.len() == 3 && rest.strip_suffix('>').is_some_and(|hex| u8::from_str_radix(hex, 16).is_ok())
            };
            tokens.retain(|token, _| token.strip_prefix("<0x").is_none_or(is_byte));
        }
        let mut tokens = token_bytes_from_tokenizer_json(&tokenizer).map_err(|cause| unfit(&cause))?;
        tokens.resize(rows, Vec::new());
        // It stands for all of the model's end tokens, which differ between a text and a chat.
        tokens.push([&[TokTrie::SPECIAL_TOKEN_MARKER], &b"<end>"[..]].concat());
        let trie = TokTrie::from(&TokRxInfo::new(rows as u32 + 1, rows as u32), &tokens);
        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&environment).map_err(|cause| unfit(&cause))?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self { factory, latest: RefCell::default() })
    }

    fn start(&self, schema: &str) -> Result<Matcher, String> {
        let mut schema = match serde_json::from_str(schema) {
            Ok(Value::Bool(true)) => json!({}),
            Ok(object @ Value::Object(_)) => object,
            _ => return Err(r#"The schema must be a JSON object, such as {"type": "object"}."#.into()),
        };
        // The library's own options could let through what does not validate, so these replace any.
        schema["x-guidance"] = json!({"whitespace_pattern": WHITE_SPACE});
        // After `JSON:`, a model's own first token has a space.
        let grammar = TopLevelGrammar::from_lark(format!("start: /[ \\n]/? value\nvalue: %json {schema}"));
        let mut matcher = Matcher::new(self.factory.create_parser(grammar));
        matcher.compute_mask().map_err(|cause| refusal(&cause.to_string()))?;
        Ok(matcher)
    }
}

/// The library's first line, in a user's words where it names an option of its own.
fn refusal(cause: &str) -> String {
    let line = cause.lines().next().unwrap_or_default();
    let line = line.strip_prefix("at ").and_then(|placed| Some(placed.split_once("): ")?.1)).unwrap_or(line);
    if let Some((_, keywords)) = line.split_once("Unimplemented keys: ") {
        format!("The schema uses {}, which is not supported. Remove that.", keywords.trim_matches(['[', ']']))
    } else if line.contains("oneOf constraints") {
        r#"The schema uses "oneOf" with branches that overlap, which is not supported. Use "anyOf"."#.into()
    } else {
        format!(
            "The schema cannot be followed ({}). Correct or simplify it.",
            line.trim_start_matches("failed to compile JSON schema: ")
        )
    }
}

impl SchemaCompiler for Compiler {
    fn compile(&self, schema: &str) -> Result<Box<dyn Grammar>, String> {
        let mut latest = self.latest.borrow_mut();
        let known = latest.take().filter(|latest| latest.0 == schema);
        let known = known.map_or_else(|| self.start(schema).map(|matcher| (schema.to_owned(), matcher)), Ok)?;
        Ok(Box::new(Position(latest.insert(known).1.clone())))
    }
}

struct Position(Matcher);

impl Grammar for Position {
    fn allowed(&mut self) -> Result<Vec<u32>, String> {
        Ok(self.0.compute_mask_or_eos().map_err(|cause| refusal(&cause.to_string()))?.as_slice().to_vec())
    }

    fn advance(&mut self, id: u32) -> Result<(), String> {
        self.0.consume_token(id).map_err(|cause| refusal(&cause.to_string()))
    }

    fn fork(&self) -> Box<dyn Grammar> {
        Box::new(Self(self.0.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A token for each byte, as SentencePiece spells them, and two that are neither bytes nor text.
    fn compiler() -> Compiler {
        let mut vocab: Value = (0..=255).map(|byte| (format!("<0x{byte:02X}>"), byte)).collect();
        vocab["<0xfade"] = json!(256);
        let added = json!([{"id": 257, "content": "{}", "special": true}]);
        let decoder = json!({"type": "Sequence", "decoders": [{"type": "ByteFallback"}]});
        Compiler::new(&json!({"decoder": decoder, "added_tokens": added, "model": {"vocab": vocab}}).to_string(), 260)
            .unwrap()
    }

    fn allows(grammar: &mut dyn Grammar, id: u32) -> bool {
        grammar.allowed().unwrap()[id as usize / 32] >> (id % 32) & 1 == 1
    }

    fn fits(schema: &str, text: &str) -> bool {
        let mut grammar = compiler().compile(schema).unwrap();
        assert!(!(256..260).any(|id| allows(&mut *grammar, id)));
        text.bytes().all(|byte| allows(&mut *grammar, byte.into()) && grammar.advance(byte.into()).is_ok())
            && allows(&mut *grammar, 260)
    }

    #[test]
    fn only_a_whole_text_that_validates_may_end() {
        let schema = r##"{"type": "object", "required": ["z", "a"], "additionalProperties": false, "x-guidance": {"lenient": true},
            "properties": {"z": {"enum": ["é", null]}, "a": {"$ref": "#/$defs/small"}}, "$defs": {"small": {"type": "integer", "maximum": 12}}}"##;
        for text in [r#"{"z":"é","a":12}"#, r#" {"z": null, "a": -3}"#, "{\n  \"z\": null,\n  \"a\": 0\n}"] {
            assert!(fits(schema, text), "{text}");
        }
        for text in [
            r#"{"z":"e","a":1}"#,
            r#"{"z":null,"a":13}"#,
            r#"{"z":null}"#,
            r#"{"z":null,"a":1"#,
            "{\n\n\"z\":null,\"a\":1}",
            "",
        ] {
            assert!(!fits(schema, text), "{text}");
        }
        assert!(fits("true", "[1]") && fits(r#"{"type": "integer"}"#, "7"));
    }

    #[test]
    fn what_is_not_supported_is_refused_by_name() {
        let long = format!(r#"{{"minimum": "a{}"}}"#, "é".repeat(80));
        for (schema, cause) in [
            (r#"{"items": {"uniqueItems": true}, "x-guidance": {"lenient": true}}"#, r#"uses "uniqueItems", which"#),
            (r#"{"not": {}}"#, r#"uses "not", which"#),
            (r#"{"oneOf": [{"type": "number"}, {"minimum": 2}]}"#, "Use \"anyOf\""),
            (r#"{"type": "string", "format": "colour"}"#, "format: colour"),
            (r#"{"type": "strin"}"#, "type: strin"),
            (r#"{"$ref": "https://example.org/schema"}"#, "https://example.org/schema"),
            (r#"{"type": "integer", "minimum": 2, "maximum": 1}"#, "Unsatisfiable"),
            ("[]", "must be a JSON object"),
            (&long, "cannot be followed"),
        ] {
            let message = compiler().compile(schema).err().unwrap();
            assert!(message.contains(cause), "{message}");
        }
    }
}
