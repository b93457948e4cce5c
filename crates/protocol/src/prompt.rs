//! What a lane is asked to continue.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{TokenId, ToolCall, Tools};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    /// What a call has given.
    Tool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub role: Role,
    pub content: String,
    /// An assistant's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The id of the call that a tool's message answers. It can be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tool_call_id: String,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            tool_calls: Vec::new(),
            reasoning: String::new(),
            tool_call_id: String::new(),
        }
    }

    /// A blank system prompt is none.
    pub fn system(content: &str) -> Option<Self> {
        (!content.trim().is_empty()).then(|| Self::new(Role::System, content))
    }

    pub fn involves_tools(&self) -> bool {
        self.role == Role::Tool || !self.tool_calls.is_empty()
    }

    /// In OpenAI's words, or in those of `lane.generate`.
    fn read(message: &Value) -> Option<Self> {
        let field = |names: [&str; 2]| {
            let mut given = names.into_iter().map(|name| &message[name]);
            given.find(|value| !value.is_null())
        };
        let text = |names| field(names).map(as_text).unwrap_or_default();
        let role = match &message["role"].as_str()?.to_ascii_lowercase()[..] {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            "tool" => Role::Tool,
            _ => return None,
        };
        let calls = field(["tool_calls", "toolCalls"]).map_or(Some(Vec::new()), ToolCall::read_all);
        let tool_calls = calls.filter(|calls| calls.is_empty() || role == Role::Assistant)?;
        let content = match &message["content"] {
            Value::Array(parts) => parts
                .iter()
                .map(|part| part["text"].as_str())
                .collect::<Option<_>>()?,
            Value::Null if !tool_calls.is_empty() => String::new(),
            text => text.as_str()?.to_owned(),
        };
        Some(Self {
            role,
            content,
            tool_calls,
            reasoning: text(["reasoning_content", "reasoning"]),
            tool_call_id: text(["tool_call_id", "toolCallId"]),
        })
    }

    pub fn to_openai(&self) -> Value {
        let mut message = json!({"role": self.role, "content": self.content});
        if !self.tool_calls.is_empty() {
            message["tool_calls"] = self.tool_calls.iter().map(ToolCall::to_openai).collect();
        }
        if self.role == Role::Tool {
            message["tool_call_id"] = json!(self.tool_call_id);
        }
        message
    }
}

/// Reads a list of `{role, content}` as OpenAI's API takes it. A mistake's text follows the name of
/// where the list is.
pub fn read_messages(list: &Value) -> Result<Vec<Message>, String> {
    let list = list.as_array().filter(|list| !list.is_empty());
    let list = list
        .ok_or(r#"has no messages. Give a list such as [{"role": "user", "content": "Hello"}]."#)?;
    let mistake = |number| {
        format!(
            "has a fault in message {number}. Give it a role of system, user, assistant or tool, \
             and text as its content. An assistant’s call needs a name, and an object as its \
             arguments."
        )
    };
    (1..)
        .zip(list)
        .map(|(number, message)| Message::read(message).ok_or_else(|| mistake(number)))
        .collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Prompt {
    Text(String),
    /// Goes through the model's chat template. The answer has begun with `begun`.
    Chat {
        messages: Vec<Message>,
        begun: String,
        /// Whether the template is asked to have the model answer at once.
        #[serde(default)]
        skips_thinking: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tools: Option<Tools>,
    },
    Tokens(Vec<TokenId>),
}

impl Prompt {
    /// A chat whose newest message is `user`. A blank system prompt leaves the template's own.
    pub fn chat(system: &str, earlier: &[Message], user: &str, skips_thinking: bool) -> Self {
        let newest = Message::new(Role::User, user);
        Self::of_messages(
            Message::system(system)
                .into_iter()
                .chain(earlier.to_vec())
                .chain([newest])
                .collect(),
            skips_thinking,
        )
    }

    pub fn of_messages(messages: Vec<Message>, skips_thinking: bool) -> Self {
        Self::Chat {
            messages,
            begun: String::new(),
            skips_thinking,
            tools: None,
        }
    }

    /// Only a chat can have them.
    pub fn with_tools(mut self, offered: Option<Tools>) -> Self {
        if let Self::Chat { tools, .. } = &mut self {
            *tools = offered;
        }
        self
    }

    pub fn tools(&self) -> Option<&Tools> {
        match self {
            Self::Chat { tools, .. } => tools.as_ref(),
            _ => None,
        }
    }

    pub fn is_chat(&self) -> bool {
        matches!(self, Self::Chat { .. })
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// A text as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
