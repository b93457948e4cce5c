//! The ways in which models write a call.

use photofinish_protocol::{Tool, ToolCall};
use serde_json::{Map, Value};

use super::literals;
use crate::Template;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `<tool_call>{"name": …, "arguments": {…}}</tool_call>`, in Granite 4, Qwen and SmolLM3.
    Tagged,
    /// `<|tool_call|>[{"name": …, "arguments": {…}}]`, in Granite 3.
    Listed,
    /// `{"name": …, "parameters": {…}}` as the whole answer, in Llama 3.
    Bare,
    /// `<tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>`, in
    /// Qwen3.5.
    Nested,
    /// `<|tool_call_start|>[name(key="value")]<|tool_call_end|>`, in LFM.
    Python,
    /// `<start_function_call>call:name{key:<escape>value<escape>}<end_function_call>`, in
    /// FunctionGemma.
    Gemma,
}

impl Dialect {
    /// `has_token` tells whether the vocabulary has a token.
    pub fn of(template: &Template, has_token: impl Fn(&str) -> bool) -> Option<Self> {
        let writes = |text| template.source.contains(text);
        let knows = |dialect: Self| writes(dialect.opening()) || has_token(dialect.opening());
        Some(if !template.names("tools") {
            return None;
        } else if writes("<parameter=") {
            Self::Nested
        } else if writes(Self::Tagged.opening()) && !writes("<arg_key>") {
            Self::Tagged
        } else if knows(Self::Gemma) {
            Self::Gemma
        } else if knows(Self::Python) {
            Self::Python
        } else if writes(Self::Listed.opening()) {
            Self::Listed
        } else if writes("ipython") {
            Self::Bare
        } else {
            return None;
        })
    }

    pub fn opening(self) -> &'static str {
        match self {
            Self::Tagged | Self::Nested => "<tool_call>",
            Self::Listed => "<|tool_call|>",
            Self::Bare => "<|python_tag|>",
            Self::Python => "<|tool_call_start|>",
            Self::Gemma => "<start_function_call>",
        }
    }

    /// Without one, the calls end with the answer.
    pub fn closing(self) -> Option<&'static str> {
        match self {
            Self::Tagged | Self::Nested => Some("</tool_call>"),
            Self::Listed | Self::Bare => None,
            Self::Python => Some("<|tool_call_end|>"),
            Self::Gemma => Some("<end_function_call>"),
        }
    }

    /// All that it writes which can be a special token.
    pub fn marks(self) -> impl Iterator<Item = &'static str> {
        let quote = (self == Self::Gemma).then_some(literals::GEMMA_QUOTE);
        [Some(self.opening()), self.closing(), quote]
            .into_iter()
            .flatten()
    }

    /// What its JSON calls the arguments, if it writes JSON.
    pub fn arguments_key(self) -> Option<&'static str> {
        match self {
            Self::Tagged | Self::Listed => Some("arguments"),
            Self::Bare => Some("parameters"),
            Self::Nested | Self::Python | Self::Gemma => None,
        }
    }

    /// What a call that is demanded starts with. JSON gets its name from a schema.
    pub fn forced_start(self, name: Option<&str>) -> String {
        let (before, after) = match self {
            Self::Bare => return String::new(),
            Self::Tagged | Self::Listed => return self.opening().into(),
            Self::Nested => ("\n<function", ">\n"),
            Self::Python => ("[", ""),
            Self::Gemma => ("call:", ""),
        };
        // A model writes the sign before a name in one token with it.
        let joint = if self == Self::Nested { "=" } else { "" };
        let named = name.map_or(String::new(), |name| format!("{joint}{name}{after}"));
        format!("{}{before}{named}", self.opening())
    }

    /// What stands between an opening and its closing.
    pub fn read(self, text: &str, tools: &[Tool]) -> Option<Vec<ToolCall>> {
        let calls = match self {
            Self::Tagged | Self::Listed | Self::Bare => serde_json::from_str(text).ok()?,
            Self::Nested => read_nested(text, tools)?,
            Self::Python => literals::python_calls(text)?,
            Self::Gemma => literals::gemma_call(text)?,
        };
        ToolCall::read_all(&calls)
    }

    /// For a template that has no place for an earlier turn's calls.
    pub fn write(self, calls: &[ToolCall]) -> String {
        let each = calls.iter().map(|call| match self {
            Self::Python => literals::python_call(call),
            _ => format!(
                r#"{{"name": {}, "{}": {}}}"#,
                Value::from(&call.name[..]),
                self.arguments_key().unwrap_or("arguments"),
                literals::spaced(&call.parsed_arguments(), ["true", "false", "null"])
            ),
        });
        let opening = self.opening();
        let closing = self.closing().unwrap_or_default();
        match self {
            _ if calls.is_empty() => String::new(),
            Self::Listed | Self::Python => {
                format!("{opening}[{}]{closing}", Vec::from_iter(each).join(", "))
            }
            _ => {
                Vec::from_iter(each.map(|call| format!("{opening}\n{call}\n{closing}"))).join("\n")
            }
        }
    }
}

fn read_nested(text: &str, tools: &[Tool]) -> Option<Value> {
    let inside = text
        .trim()
        .strip_prefix("<function=")?
        .strip_suffix("</function>")?;
    let (name, mut rest) = inside.split_once('>')?;
    let tool = tools.iter().find(|tool| tool.name == name);
    let mut arguments = Map::new();
    while !rest.trim().is_empty() {
        let (key, after) = rest
            .trim_start()
            .strip_prefix("<parameter=")?
            .split_once('>')?;
        let (text, after) = after.split_once("</parameter>")?;
        let text = text.strip_prefix('\n').unwrap_or(text);
        let text = text.strip_suffix('\n').unwrap_or(text);
        let schema = tool.map_or(&Value::Null, |tool| &tool.parameters["properties"][key]);
        arguments.insert(key.into(), typed(text, schema));
        rest = after;
    }
    Some(serde_json::json!({"name": name, "arguments": arguments}))
}

/// A text has no quotes there, so only its schema tells it from a number.
fn typed(text: &str, schema: &Value) -> Value {
    match literals::python_value(text) {
        Some(Value::Null) if allows(schema, "null") => Value::Null,
        Some(value) if !allows(schema, "string") && !value.is_string() => value,
        _ => text.into(),
    }
}

/// Whether the schema names this type.
fn allows(schema: &Value, kind: &str) -> bool {
    let listed = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    schema["type"] == kind
        || listed("type").any(|one| one == kind)
        || (kind == "string" && listed("enum").any(Value::is_string))
        || listed("anyOf")
            .chain(listed("oneOf"))
            .any(|one| allows(one, kind))
}
