//! The tools that a chat offers, and a model's calls of them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::as_text;

const EXAMPLE: &str = r#"[{"type": "function", "function": {"name": "add", "parameters": {…}}}]"#;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tools {
    /// A JSON list in OpenAI's form. It stays text, since a prompt has its fields in their written
    /// order.
    pub list: String,
    pub choice: ToolChoice,
    /// Whether a turn can have more than one call.
    pub allows_several: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// What its result is sent back under. It can be empty.
    #[serde(default)]
    pub id: String,
    pub name: String,
    /// A JSON object.
    pub arguments: String,
}

/// One of a list, as a lane reads it.
pub struct Tool {
    pub name: String,
    /// A JSON Schema.
    pub parameters: Value,
}

impl ToolChoice {
    /// Any other word is a tool's name.
    pub fn from_word(word: &str) -> Self {
        match word {
            "auto" => Self::Auto,
            "none" => Self::None,
            "required" => Self::Required,
            name => Self::Named(name.into()),
        }
    }

    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }

    /// In OpenAI's form.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Auto => "auto".into(),
            Self::None => "none".into(),
            Self::Required => "required".into(),
            Self::Named(name) => json!({"type": "function", "function": {"name": name}}),
        }
    }
}

impl Tools {
    const MAX_TOOLS: usize = 128;
    const MAX_BYTES: usize = 200_000;

    pub fn of(list: String) -> Self {
        Self {
            list,
            choice: ToolChoice::Auto,
            allows_several: true,
        }
    }

    /// In OpenAI's form, also where a tool was given as its function alone. The error is a
    /// sentence.
    pub fn definitions(&self) -> Result<Vec<Value>, String> {
        if self.list.len() > Self::MAX_BYTES {
            let most = Self::MAX_BYTES / 1000;
            return Err(format!("The tools are over {most} kB. Offer fewer."));
        }
        let list: Vec<Value> = serde_json::from_str(&self.list).map_err(|cause| {
            format!("The tools are not a JSON list ({cause}). Write them like {EXAMPLE}.")
        })?;
        if !(1..=Self::MAX_TOOLS).contains(&list.len()) {
            let [count, most] = [list.len(), Self::MAX_TOOLS];
            return Err(format!("There are {count} tools. Give from 1 to {most}."));
        }
        Ok(list.into_iter().map(wrapped).collect())
    }

    /// Those that may be called, if the list is sound.
    pub fn callable(&self) -> Result<Vec<Tool>, String> {
        let mut names = HashSet::new();
        let mut tools = Vec::new();
        for (number, definition) in (1..).zip(self.definitions()?) {
            let tool = Tool::read(definition).map_err(|fault| format!("Tool {number} {fault}"))?;
            if !names.insert(tool.name.clone()) {
                return Err(format!("Two tools are called “{}”. Rename one.", tool.name));
            }
            tools.push(tool);
        }
        if let ToolChoice::Named(name) = &self.choice {
            tools.retain(|tool| tool.name == *name);
            if tools.is_empty() {
                return Err(format!(
                    "No tool is called “{name}”. Choose one of the tools, or auto, required or none."
                ));
            }
        }
        Ok(tools)
    }

    /// A choice by name asks for just one call.
    pub fn takes_one_call(&self) -> bool {
        !self.allows_several || matches!(self.choice, ToolChoice::Named(_))
    }
}

fn wrapped(mut tool: Value) -> Value {
    if !tool["name"].is_string() || !(tool["type"].is_null() || tool["type"] == "function") {
        return tool;
    }
    if let Some(fields) = tool.as_object_mut() {
        fields.retain(|name, _| name != "type");
    }
    json!({"type": "function", "function": tool})
}

impl Tool {
    fn read(definition: Value) -> Result<Self, String> {
        let function = &definition["function"];
        let is_plain = |sign: char| sign.is_alphanumeric() || "_-.".contains(sign);
        let Some(name) = function["name"].as_str() else {
            return Err(format!(
                "is not a function with a name. Write the tools like {EXAMPLE}."
            ));
        };
        if name.is_empty() || !name.chars().all(is_plain) {
            return Err(format!(
                "is called “{name}”. Use only letters, digits, dots, _ and -."
            ));
        }
        let parameters = match &function["parameters"] {
            Value::Null => json!({"type": "object", "properties": {}}),
            schema @ Value::Object(_) => schema.clone(),
            _ => return Err("has parameters that are no JSON Schema. Give an object.".into()),
        };
        Ok(Self {
            name: name.into(),
            parameters,
        })
    }
}

impl ToolCall {
    /// In OpenAI's form, or as `name` and `arguments` alone. Those can be an object or its JSON.
    pub fn read(call: &Value) -> Option<Self> {
        let function = call.get("function").unwrap_or(call);
        let given = function.get("arguments").or(function.get("parameters"));
        let arguments = match given {
            None | Some(Value::Null) => json!({}),
            Some(Value::String(text)) if text.trim().is_empty() => json!({}),
            Some(Value::String(text)) => serde_json::from_str(text).ok()?,
            Some(object) => object.clone(),
        };
        Some(Self {
            id: call
                .get("id")
                .filter(|id| !id.is_null())
                .map(as_text)
                .unwrap_or_default(),
            name: function["name"].as_str()?.into(),
            arguments: arguments.is_object().then(|| arguments.to_string())?,
        })
    }

    /// One call, or a list of them.
    pub fn read_all(calls: &Value) -> Option<Vec<Self>> {
        let listed = calls
            .as_array()
            .map_or(std::slice::from_ref(calls), Vec::as_slice);
        listed.iter().map(Self::read).collect()
    }

    pub fn parsed_arguments(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }

    /// Its name, and its arguments as an object.
    pub fn to_json(&self) -> Value {
        json!({"name": self.name, "arguments": self.parsed_arguments()})
    }

    pub fn to_openai(&self) -> Value {
        let function = json!({"name": self.name, "arguments": self.arguments});
        json!({"id": self.id, "type": "function", "function": function})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_list_is_refused_with_its_cause() {
        let add = r#"{"name": "add"}"#;
        for (list, choice, cause) in [
            ("{}", "auto", "not a JSON list"),
            ("[]", "auto", "There are 0 tools"),
            (
                r#"[{"type": "web_search"}]"#,
                "auto",
                "Tool 1 is not a function",
            ),
            (r#"[{"name": "a b"}]"#, "auto", "Use only letters"),
            (
                r#"[{"name": "a", "parameters": 1}]"#,
                "auto",
                "no JSON Schema",
            ),
            (
                &format!("[{add}, {add}]"),
                "auto",
                "Two tools are called “add”",
            ),
            (&format!("[{add}]"), "sum", "No tool is called “sum”"),
        ] {
            let tools = Tools {
                choice: ToolChoice::from_word(choice),
                ..Tools::of(list.into())
            };
            let message = tools.callable().err().unwrap();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_call_reads_the_same_in_each_of_its_forms() {
        let known = ToolCall::read(&json!({"name": "add", "arguments": {"a": 1}})).unwrap();
        assert_eq!(ToolCall::read(&known.to_openai()).unwrap(), known);
        assert_eq!(ToolCall::read(&known.to_json()).unwrap(), known);
        assert_eq!(
            ToolCall::read(&json!({"name": "add", "arguments": "[1]"})),
            None
        );
    }
}
