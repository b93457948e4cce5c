//! A task in words, for a model that writes its answer.

use std::borrow::Cow;

use photofinish_protocol::{CompletionRequest, Constraints, Prompt, Role, Sampling};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Field, FieldKind, Heads, Task};
use crate::{Error, Spec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Written {
    /// Whether a message goes through the chat template. Otherwise a line end follows it.
    pub is_chat: bool,
    /// Empty for the template's own.
    pub system: String,
    /// If every answer is one of these.
    pub labels: Vec<String>,
    pub is_json: bool,
    /// Enough for an answer.
    pub max_tokens: usize,
    pub temperature: f32,
}

impl Written {
    pub fn prompt(&self, message: &str) -> Prompt {
        match self.is_chat {
            true => Prompt::chat(&self.system, &[], message, true),
            false => Prompt::Text(format!("{message}\n")),
        }
    }
}

/// What an encoder reads of a prompt.
pub fn message_of(prompt: &Prompt) -> Result<&str, Error> {
    match prompt {
        Prompt::Text(text) => Ok(text),
        Prompt::Chat { messages, .. } => {
            let newest = messages.last().filter(|last| last.role == Role::User);
            newest
                .map(|message| &message.content[..])
                .ok_or(Error::EmptyPrompt)
        }
        Prompt::Tokens(_) => Err(Error::OnlyAnswers("go on from given tokens")),
    }
}

impl Spec {
    /// A decoder with a task gets a bare message as it was taught on it. Any other request stays.
    pub fn as_taught<'a>(&self, request: &'a CompletionRequest) -> Cow<'a, CompletionRequest> {
        let (Some(Task::Written(written)), Prompt::Text(message)) =
            (self.task.as_deref(), &request.prompt)
        else {
            return Cow::Borrowed(request);
        };
        let mut request = request.clone();
        if !message.is_empty() {
            request.prompt = written.prompt(message);
        }
        if request.constraints == Constraints::default() && request.strategy.is_token_by_token() {
            request.constraints.choices.clone_from(&written.labels);
        }
        Cow::Owned(request)
    }
}

impl Task {
    /// A system prompt that explains it to another model.
    pub fn instruction(&self) -> String {
        let labels = self.labels();
        match self {
            _ if !labels.is_empty() => format!(
                "Sort the user's message. Answer with exactly one of these labels, and nothing \
                 else: {}",
                labels.join(", ")
            ),
            Self::Heads(heads) => heads.instruction(),
            Self::Written(written) => written.system.clone(),
        }
    }

    fn labels(&self) -> Vec<String> {
        match self {
            Self::Heads(heads) => heads.labels(),
            Self::Written(written) => written.labels.clone(),
        }
    }

    /// What holds another model to its answers.
    pub fn constraints(&self) -> Constraints {
        let schema = match self {
            Self::Heads(heads) if heads.is_json() => Some(schema(&heads.fields, 0).to_string()),
            _ => None,
        };
        Constraints {
            choices: self.labels(),
            schema,
            ..Constraints::default()
        }
    }

    /// Enough for another model's answer.
    pub fn max_tokens(&self) -> usize {
        match self {
            Self::Heads(heads) => 64 + 32 * heads.fields.len(),
            Self::Written(written) => 2 * written.max_tokens,
        }
    }

    /// Asks another model for its answer to this message.
    pub fn request(&self, message: &str) -> CompletionRequest {
        let prompt = Prompt::chat(&self.instruction(), &[], message, true);
        CompletionRequest {
            constraints: self.constraints(),
            ..CompletionRequest::plain(prompt, self.max_tokens(), Sampling::GREEDY)
        }
    }
}

impl Heads {
    fn instruction(&self) -> String {
        if !self.is_json() {
            return "Answer with the part of the user's message that is asked for, and nothing \
                    else."
                .into();
        }
        let line = |field: &Field| match &field.kind {
            FieldKind::Label(labels) => format!("\n{}: one of {}", field.name(), json!(labels)),
            FieldKind::Span { absent, .. } => {
                format!(
                    "\n{}: copied from the message word for word, or {absent} if it has none",
                    field.name()
                )
            }
        };
        let lines: String = self.fields.iter().map(line).collect();
        format!(
            "Read the user's message. Answer with only a JSON object that has these fields:{lines}"
        )
    }
}

/// Of fields whose paths are alike up to `depth`. Those of one object follow each other.
fn schema(fields: &[Field], depth: usize) -> Value {
    if let [only] = fields
        && only.path.len() == depth
    {
        return match &only.kind {
            FieldKind::Label(labels) => json!({"enum": labels}),
            FieldKind::Span {
                is_number: true, ..
            } => json!({"type": ["number", "null"]}),
            FieldKind::Span { .. } => json!({"type": ["string", "null"]}),
        };
    }
    let mut properties = Map::new();
    for inner in fields.chunk_by(|one, next| one.path[depth] == next.path[depth]) {
        properties.insert(inner[0].path[depth].clone(), schema(inner, depth + 1));
    }
    let required: Vec<&String> = properties.keys().collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}
