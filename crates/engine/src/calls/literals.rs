//! Values as Python writes them, and as FunctionGemma does.

use photofinish_protocol::ToolCall;
use serde_json::{Map, Value, json};

/// It stands on both sides of a text.
pub const GEMMA_QUOTE: &str = "<escape>";
/// Of lists and objects within each other.
const MAX_DEPTH: usize = 32;

/// `[name(key="value"), …]`
pub fn python_calls(text: &str) -> Option<Value> {
    let mut cursor = Cursor::new(text);
    let call = |cursor: &mut Cursor| {
        let name = cursor.word()?.to_owned();
        cursor.expect("(")?;
        Some(json!({"name": name, "arguments": cursor.fields("=", ")")?}))
    };
    let calls = match cursor.expect("[") {
        Some(()) => cursor.items("]", call)?.into(),
        None => call(&mut cursor)?,
    };
    cursor.end(calls)
}

/// `call:name{key:value}`
pub fn gemma_call(text: &str) -> Option<Value> {
    let mut cursor = Cursor::new(text);
    cursor.expect("call:")?;
    let name = cursor.word()?;
    let arguments = cursor.value()?;
    cursor.end(json!({"name": name, "arguments": arguments}))
}

/// JSON is read too.
pub fn python_value(text: &str) -> Option<Value> {
    let mut cursor = Cursor::new(text);
    let value = cursor.value()?;
    cursor.end(value)
}

pub fn python_call(call: &ToolCall) -> String {
    let arguments = call.parsed_arguments();
    let argument = |(key, value)| format!("{key}={}", spaced(value, ["True", "False", "None"]));
    let each = arguments.as_object().into_iter().flatten().map(argument);
    format!("{}({})", call.name, Vec::from_iter(each).join(", "))
}

/// With a space after each comma and colon, and with these words for true, false and null.
pub fn spaced(value: &Value, words: [&str; 3]) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Bool(true) => words[0].into(),
        Value::Bool(false) => words[1].into(),
        Value::Null => words[2].into(),
        Value::Array(all) => {
            format!(
                "[{}]",
                joined(all.iter().map(|one| spaced(one, words)).collect())
            )
        }
        Value::Object(fields) => {
            let field = |(key, value)| format!("{}: {}", json!(key), spaced(value, words));
            format!("{{{}}}", joined(fields.iter().map(field).collect()))
        }
        _ => value.to_string(),
    }
}

struct Cursor<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Cursor<'a> {
    fn new(rest: &'a str) -> Self {
        Self { rest, depth: 0 }
    }

    fn end(self, value: Value) -> Option<Value> {
        self.rest.trim().is_empty().then_some(value)
    }

    fn expect(&mut self, sign: &str) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(sign)?;
        Some(())
    }

    /// A name or a number.
    fn word(&mut self) -> Option<&'a str> {
        let start = self.rest.trim_start();
        let is_part = |sign: char| sign.is_alphanumeric() || "_-+.".contains(sign);
        self.rest = start.trim_start_matches(is_part);
        Some(&start[..start.len() - self.rest.len()]).filter(|word| !word.is_empty())
    }

    /// Up to `closing`, with commas between them.
    fn items<T>(&mut self, closing: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let mut items = Vec::new();
        while self.expect(closing).is_none() {
            items.push(item(self)?);
            if self.expect(",").is_none() {
                self.expect(closing)?;
                break;
            }
        }
        self.depth -= 1;
        Some(items)
    }

    fn fields(&mut self, separator: &str, closing: &str) -> Option<Value> {
        let field = |cursor: &mut Self| {
            let key = cursor.text().or_else(|| cursor.word().map(Into::into))?;
            cursor.expect(separator)?;
            Some((key, cursor.value()?))
        };
        Some(Map::from_iter(self.items(closing, field)?).into())
    }

    fn value(&mut self) -> Option<Value> {
        if self.expect("{").is_some() {
            return self.fields(":", "}");
        }
        for [opening, closing] in [["[", "]"], ["(", ")"]] {
            if self.expect(opening).is_some() {
                return self.items(closing, Self::value).map(Into::into);
            }
        }
        if let Some(text) = self.text() {
            return Some(text.into());
        }
        match self.word()? {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" => Some(Value::Null),
            json => serde_json::from_str(json).ok(),
        }
    }

    fn text(&mut self) -> Option<String> {
        if self.expect(GEMMA_QUOTE).is_some() {
            let (text, rest) = self.rest.split_once(GEMMA_QUOTE)?;
            self.rest = rest;
            return Some(text.into());
        }
        let mut signs = self.rest.trim_start().chars();
        let quote = signs.next().filter(|sign| ['"', '\''].contains(sign))?;
        // It is made into JSON, which has the other escapes.
        let mut json = String::from('"');
        loop {
            match signs.next()? {
                sign if sign == quote => break,
                '"' => json += "\\\"",
                '\n' => json += "\\n",
                '\t' => json += "\\t",
                '\\' => match signs.next()? {
                    '\'' => json.push('\''),
                    'x' => json += "\\u00",
                    known if "\"\\/bfnrtu".contains(known) => json.extend(['\\', known]),
                    other => json.extend(['\\', '\\', other]),
                },
                sign => json.push(sign),
            }
        }
        self.rest = signs.as_str();
        serde_json::from_str(&(json + "\"")).ok()
    }
}
