//! What a lane is asked to continue.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

impl Message {
    /// A blank system prompt is none.
    pub fn system(content: &str) -> Option<Self> {
        (!content.trim().is_empty()).then(|| Self {
            role: Role::System,
            content: content.to_owned(),
        })
    }
}

/// Reads a list of `{role, content}` as OpenAI's API takes it. A mistake's text follows the name of
/// where the list is.
pub fn read_messages(list: &Value) -> Result<Vec<Message>, String> {
    let read = |message: &Value| {
        let role = match &message["role"].as_str()?.to_ascii_lowercase()[..] {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => return None,
        };
        let content = match &message["content"] {
            Value::Array(parts) => parts
                .iter()
                .map(|part| part["text"].as_str())
                .collect::<Option<_>>()?,
            text => text.as_str()?.to_owned(),
        };
        Some(Message { role, content })
    };
    let list = list.as_array().filter(|list| !list.is_empty());
    let list = list
        .ok_or(r#"has no messages. Give a list such as [{"role": "user", "content": "Hello"}]."#)?;
    let mistake = |number| {
        format!(
            "has a fault in message {number}. Give it a role of system, user or assistant, and \
             text as its content."
        )
    };
    (1..)
        .zip(list)
        .map(|(number, message)| read(message).ok_or_else(|| mistake(number)))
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
    },
    Tokens(Vec<TokenId>),
}

impl Prompt {
    /// A chat whose newest message is `user`. A blank system prompt leaves the template's own.
    pub fn chat(system: &str, earlier: &[Message], user: &str, skips_thinking: bool) -> Self {
        let newest = Message {
            role: Role::User,
            content: user.to_owned(),
        };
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
