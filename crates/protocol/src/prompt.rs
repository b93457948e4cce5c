//! What a lane is asked to continue.

use serde::{Deserialize, Serialize};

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
        let message = |role, content: &str| Message { role, content: content.to_owned() };
        let system = (!system.trim().is_empty()).then(|| message(Role::System, system));
        let messages = system.into_iter().chain(earlier.iter().cloned()).chain([message(Role::User, user)]);
        Self::Chat { messages: messages.collect(), begun: String::new(), skips_thinking }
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
