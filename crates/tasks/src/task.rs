//! One row of a test set.

use std::collections::HashSet;

use photofinish_protocol::{Message, Tools, as_text};
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// Where it starts in its file, from 1.
    pub line: usize,
    /// A text, or the newest of `messages`.
    pub prompt: String,
    /// A whole chat, if the row has one.
    pub messages: Vec<Message>,
    /// Null, a text, an object, or a list of answers that are all right.
    pub expected: Value,
    /// They take the place of the run's choices and schema.
    pub choices: Vec<String>,
    /// They take the place of the run's.
    pub tools: Option<Tools>,
}

/// Whether each asks and expects just what an earlier one does. It is then no new evidence.
pub fn copies(tasks: &[Task]) -> Vec<bool> {
    let mut seen = HashSet::new();
    let is_copy = |task: &Task| {
        !seen.insert(
            json!([
                task.prompt,
                task.messages,
                task.choices,
                task.tools,
                task.expected
            ])
            .to_string(),
        )
    };
    tasks.iter().map(is_copy).collect()
}

impl Task {
    pub fn is_graded(&self) -> bool {
        !self.expected.is_null()
    }

    /// Each answer that is right.
    pub fn answers(&self) -> &[Value] {
        match &self.expected {
            Value::Null => &[],
            Value::Array(all) => all,
            one => std::slice::from_ref(one),
        }
    }

    pub fn answer_texts(&self) -> Vec<String> {
        self.answers().iter().map(as_text).collect()
    }

    /// For a reader. It is empty if nothing is expected.
    pub fn expected_text(&self) -> String {
        let are_calls = |one: &Value| one.get("arguments").or(one.get("function")).is_some();
        let joint = if self.answers().iter().all(are_calls) {
            " and "
        } else {
            " or "
        };
        self.answer_texts().join(joint)
    }
}
