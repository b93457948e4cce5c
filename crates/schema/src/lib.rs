//! Says which tokens keep an answer within a JSON Schema. llguidance does the parsing, and a
//! validator has the last word.

mod mask;
mod parts;
mod validator;
mod vocabulary;

use std::cell::Cell;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, InferenceCapabilities, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use photofinish_protocol::{Grammar, MAY_END_LINE, SchemaCompiler};
use serde_json::{Value, json};

pub use crate::validator::fault_in;

/// What may stand between two parts of the JSON. With no bound, a small model can write blank lines
/// for ever.
const WHITE_SPACE: &str = r" |\n[ \t]{0,20}";

/// The tokens that are allowed all at once within a string. Each such set takes three copies of the
/// vocabulary, so this one stands for llguidance's usual four.
const PLAIN_TEXT: &str = r#"[^"\\\x00-\x1F\x7F]{1,16}"#;

pub struct Compiler {
    factory: ParserFactory,
    /// The latest schema, at its start. Its copies share what they work out, so each answer is
    /// quicker than the last. It is taken out while in use, so that a trap in a browser leaves
    /// nothing borrowed.
    latest: Cell<Option<(String, Matcher)>>,
}

impl Compiler {
    /// `vocabulary` is JSON: a `tokenizer.json`'s `decoder` and `added_tokens`, and `tokens`, a
    /// list of spellings. `rows` is the length of a row of logits.
    pub fn new(vocabulary: &str, rows: usize) -> Result<Self, String> {
        let unfit = |cause: &dyn ToString| {
            format!(
                "This model's tokens cannot be held to a schema ({}). Use choices, or another \
                 model.",
                cause.to_string()
            )
        };
        let mut tokens = vocabulary::token_bytes(vocabulary).map_err(|cause| unfit(&cause))?;
        tokens.resize(rows, Vec::new());
        // It stands for all of the model's end tokens, which differ between a text and a chat.
        tokens.push([&[TokTrie::SPECIAL_TOKEN_MARKER], &b"<end>"[..]].concat());
        let trie = TokTrie::from(&TokRxInfo::new(rows as u32 + 1, rows as u32), &tokens);
        drop(tokens);
        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new(
            &environment,
            InferenceCapabilities::default(),
            &[PLAIN_TEXT.into()],
        )
        .map_err(|cause| unfit(&cause))?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self {
            factory,
            latest: Cell::default(),
        })
    }

    fn start(&self, text: &str) -> Result<Matcher, String> {
        validator::check_schema(text)?;
        let schema = mask::for_mask(validator::read(text)?, |part| self.follow(part).is_ok());
        self.follow(schema.clone()).map_err(|cause| {
            let (place, cause) = self.blame(&schema).unwrap_or((String::new(), cause));
            refusal(&place, &cause)
        })
    }

    fn follow(&self, mut schema: Value) -> Result<Matcher, String> {
        // Being lenient, it passes over the rules that no mask can hold.
        schema["x-guidance"] = json!({"whitespace_pattern": WHITE_SPACE, "lenient": true});
        // After `JSON:`, a model's own first token has a space.
        let end = if schema[MAY_END_LINE] == true {
            r#" "\n"?"#
        } else {
            ""
        };
        let rules = format!("start: /[ \\n]/? value{end}\nvalue: %json {schema}");
        let grammar = TopLevelGrammar::from_lark(rules);
        let mut matcher = Matcher::new(self.factory.create_parser(grammar));
        matcher.compute_mask().map_err(first_line)?;
        Ok(matcher)
    }

    /// The place of the first part whose own rules cannot be followed, and why.
    fn blame(&self, schema: &Value) -> Option<(String, String)> {
        parts::places(schema).into_iter().find_map(|place| {
            let mut own = schema.pointer(&place)?.as_object()?.clone();
            own.retain(|keyword, _| !parts::holds_schemas(keyword) && keyword != "$ref");
            Some((place, self.follow(own.into()).err()?))
        })
    }
}

fn first_line(cause: impl ToString) -> String {
    let cause = cause.to_string();
    let line = cause.lines().next().unwrap_or_default();
    let line = line
        .strip_prefix("at ")
        .and_then(|placed| Some(placed.split_once("): ")?.1))
        .unwrap_or(line);
    line.trim_start_matches("failed to compile JSON schema: ")
        .to_owned()
}

/// `place` is a JSON pointer into the schema.
fn refusal(place: &str, cause: &str) -> String {
    let field = parts::field_name(place);
    let subject = if field.is_empty() {
        "The schema".to_owned()
    } else {
        format!("The schema’s field “{field}”")
    };
    format!("{subject} cannot be followed ({cause}). Correct or simplify it.")
}

impl SchemaCompiler for Compiler {
    fn compile(&self, schema: &str) -> Result<Box<dyn Grammar>, String> {
        let start = match self.latest.take().filter(|(known, _)| known == schema) {
            Some((_, start)) => start,
            None => self.start(schema)?,
        };
        self.latest.set(Some((schema.to_owned(), start.clone())));
        Ok(Box::new(Position(start)))
    }

    fn fault_in(&self, schema: &str, answer: &str) -> Result<Option<String>, String> {
        fault_in(schema, answer)
    }
}

struct Position(Matcher);

impl Grammar for Position {
    fn allowed(&mut self) -> Result<Vec<u32>, String> {
        Ok(self
            .0
            .compute_mask_or_eos()
            .map_err(|cause| refusal("", &first_line(cause)))?
            .as_slice()
            .to_vec())
    }

    fn advance(&mut self, id: u32) -> Result<(), String> {
        self.0
            .consume_token(id)
            .map_err(|cause| refusal("", &first_line(cause)))
    }

    fn fork(&self) -> Box<dyn Grammar> {
        Box::new(Self(self.0.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A token for each byte, as SentencePiece spells them, and two that are neither bytes nor
    /// text.
    fn compiler() -> Compiler {
        let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
        let tokens: Vec<_> = bytes.chain(["<0xfade".into()]).collect();
        let added = json!([{"id": 257, "content": "{}", "special": true}]);
        let decoder = json!({"type": "Sequence", "decoders": [{"type": "ByteFallback"}]});
        Compiler::new(
            &json!({"decoder": decoder, "added_tokens": added, "tokens": tokens}).to_string(),
            260,
        )
        .unwrap()
    }

    fn allows(grammar: &mut dyn Grammar, id: u32) -> bool {
        grammar.allowed().unwrap()[id as usize / 32] >> (id % 32) & 1 == 1
    }

    fn fits(schema: &str, text: &str) -> bool {
        let mut grammar = compiler().compile(schema).unwrap();
        assert!(!(256..260).any(|id| allows(&mut *grammar, id)));
        text.bytes()
            .all(|byte| allows(&mut *grammar, byte.into()) && grammar.advance(byte.into()).is_ok())
            && allows(&mut *grammar, 260)
    }

    #[test]
    fn only_a_whole_text_that_validates_may_end() {
        let schema = r##"{"type": "object", "required": ["z", "a"], "additionalProperties": false,
            "properties": {"z": {"enum": ["é", null]}, "a": {"$ref": "#/$defs/small"}}, "$defs": {"small": {"type": "integer", "maximum": 12}}}"##;
        for text in [
            r#"{"z":"é","a":12}"#,
            r#" {"z": null, "a": -3}"#,
            "{\n  \"z\": null,\n  \"a\": 0\n}",
        ] {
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
    fn a_bound_that_is_left_out_is_masked() {
        for (bounds, left_out, within) in [
            (r#""exclusiveMinimum": 0, "maximum": 0.5"#, "0", "0.5"),
            (
                r#""exclusiveMinimum": 3, "exclusiveMaximum": 3.5"#,
                "3",
                "3.01",
            ),
            (r#""minimum": -0.5, "exclusiveMaximum": 0"#, "-0", "-0.25"),
        ] {
            let schema = format!(r#"{{"type": "number", {bounds}}}"#);
            assert_eq!(
                [fits(&schema, left_out), fits(&schema, within)],
                [false, true],
                "{schema}"
            );
        }
    }

    #[test]
    fn a_rule_that_no_mask_holds_is_checked_at_the_end() {
        for (rule, good, bad, keyword) in [
            (r#"{"uniqueItems": true}"#, "[1,2]", "[1,1]", "uniqueItems"),
            (r#"{"not": {"const": 1}}"#, "2", "1", "not"),
            (
                r#"{"oneOf": [{"type": "number"}, {"minimum": 2}]}"#,
                "1",
                "3",
                "oneOf",
            ),
            (
                r#"{"pattern": "^(?!.*\\.\\.)[a-z.]+$"}"#,
                r#""a.b""#,
                r#""a..b""#,
                "pattern",
            ),
            (
                r#"{"pattern": "^(a|b)\\1$"}"#,
                r#""aa""#,
                r#""ab""#,
                "pattern",
            ),
            (
                r#"{"pattern": "^[^\"]{2}$"}"#,
                r#""<>""#,
                r#""<\"""#,
                "pattern",
            ),
            (
                r#"{"oneOf": [{"const": 1}, {"const": 2.5}]}"#,
                "2.5",
                "2",
                "oneOf",
            ),
            (
                r#"{"propertyNames": {"enum": ["k"]}}"#,
                r#"{"k":1}"#,
                r#"{"l":1}"#,
                "propertyNames",
            ),
            (
                r#"{"items": [{"type": "null"}], "additionalItems": false}"#,
                "[null]",
                "[1]",
                "type",
            ),
            (
                r#"{"format": "uuid4"}"#,
                r#""12345678-1234-4234-8234-123456789012""#,
                r#""1""#,
                "pattern",
            ),
        ] {
            let schema = format!(r#"{{"properties": {{"a": {rule}}}}}"#);
            let [good, bad] = [good, bad].map(|value| format!(r#"{{"a":{value}}}"#));
            assert!(fits(&schema, &good), "{rule}");
            assert_eq!(fault_in(&schema, &good), Ok(None));
            let fault = fault_in(&schema, &bad).unwrap().unwrap();
            assert!(
                fault.contains("field “a") && fault.contains(&format!("rule {keyword}:")),
                "{fault}"
            );
        }
    }

    #[test]
    fn a_refusal_names_the_field_and_the_rule() {
        let long = format!(r#"{{"minimum": "a{}"}}"#, "é".repeat(80));
        let field = |rule: &str| {
            format!(r#"{{"type": "object", "required": ["n"], "properties": {{"n": {rule}}}}}"#)
        };
        for (schema, cause) in [
            (
                &field(r#"{"type": "strin"}"#)[..],
                "field “n” cannot be followed (type: ",
            ),
            (
                &field(r#"{"pattern": "("}"#),
                "field “n” cannot be followed (pattern: ",
            ),
            (
                &field(r#"{"type": "integer", "minimum": 2, "maximum": 1}"#),
                "“n” cannot be followed (Unsatisfiable schema: minimum",
            ),
            (
                r#"{"$ref": "https://example.org/schema"}"#,
                "https://example.org/schema",
            ),
            ("[]", "must be a JSON object"),
            (&long, "cannot be followed (minimum: "),
        ] {
            let message = compiler().compile(schema).err().unwrap();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_long_chain_of_references_is_refused_in_any_order_but_a_loop_is_not() {
        let chain = |links: &mut dyn Iterator<Item = usize>, last: usize| {
            let link = |at: usize| {
                (
                    format!("d{at}"),
                    json!({"$ref": format!("#/$defs/d{}", at + 1)}),
                )
            };
            let mut all: Value = links.map(link).collect();
            all[format!("d{last}")] = json!({"type": "array", "items": {"$ref": "#/$defs/d0"}});
            json!({"$defs": all, "$ref": "#/$defs/d0"}).to_string()
        };
        for schema in [chain(&mut (0..200), 200), chain(&mut (0..200).rev(), 200)] {
            assert!(
                compiler()
                    .compile(&schema)
                    .err()
                    .unwrap()
                    .contains("more than 64 levels")
            );
        }
        assert!(fits(&chain(&mut (0..20), 20), "[[],[[]]]"));
    }
}
