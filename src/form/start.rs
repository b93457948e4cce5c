//! What a race starts from.

use std::sync::Arc;

use photofinish_protocol::{Constraints, Message, Prompt, Role, Sampling, TokenId};

use super::Form;

#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    /// A text or a chat.
    pub prompt: Prompt,
    /// After a candidate was chosen: the very tokens, for the lanes with the reference's
    /// tokenizer.
    pub tokens: Option<Vec<TokenId>>,
    /// The tokens before those, which the context had no room for.
    pub dropped: usize,
    /// The form as it was typed when that candidate was chosen.
    pub forked_from: Option<Arc<Form>>,
    pub max_tokens: usize,
    pub sampling: Sampling,
    pub constraints: Constraints,
}

impl Default for Start {
    fn default() -> Self {
        Self {
            prompt: "".into(),
            tokens: None,
            dropped: 0,
            forked_from: None,
            max_tokens: 1,
            sampling: Sampling::READABLE,
            constraints: Constraints::default(),
        }
    }
}

impl Start {
    pub fn prompt_for(&self, has_reference_tokenizer: bool) -> Prompt {
        self.tokens
            .clone()
            .filter(|_| has_reference_tokenizer)
            .map_or_else(|| self.prompt.clone(), Prompt::Tokens)
    }

    /// The text, or the chat's newest message.
    pub fn asked(&self) -> &str {
        match &self.prompt {
            Prompt::Text(text) => text,
            Prompt::Chat { messages, .. } => messages.last().map_or("", |last| &last.content),
            Prompt::Tokens(_) => "",
        }
    }

    /// What is shown before an answer.
    pub fn given(&self) -> String {
        match &self.prompt {
            Prompt::Chat { begun, .. } => format!("{}\n\n{begun}", self.asked()),
            _ => self.asked().to_owned(),
        }
    }

    /// The turns of the chat once it has this answer, without the system prompt.
    pub fn turns_with(&self, answer: &str) -> Option<Vec<Message>> {
        let Prompt::Chat {
            messages, begun, ..
        } = &self.prompt
        else {
            return None;
        };
        let answer = Message::new(Role::Assistant, format!("{begun}{answer}"));
        Some(
            messages
                .iter()
                .filter(|message| message.role != Role::System)
                .cloned()
                .chain([answer])
                .collect(),
        )
    }
}
