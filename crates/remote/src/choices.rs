//! Choices at an endpoint. It shows no probabilities, so it writes one under a schema that allows
//! no other.

use photofinish_protocol::{Completion, CompletionRequest, Constraints, StopReason};
use serde_json::{Value, json};

/// OpenAI takes only the schema of an object.
const FIELD: &str = "answer";
/// For the JSON around a choice, however it is spaced.
const FRAME_TOKENS: usize = 24;

pub fn as_schema(request: &CompletionRequest) -> CompletionRequest {
    let choices: Vec<&str> = request
        .constraints
        .choices
        .iter()
        .map(|choice| choice.trim())
        .collect();
    let longest = choices.iter().map(|choice| choice.len()).max().unwrap_or(0);
    let schema = json!({
        "type": "object",
        "properties": {FIELD: {"type": "string", "enum": choices}},
        "required": [FIELD],
        "additionalProperties": false,
    });
    CompletionRequest {
        max_tokens: request.max_tokens.max(longest + FRAME_TOKENS),
        constraints: Constraints {
            schema: Some(schema.to_string()),
            ..Constraints::default()
        },
        ..request.clone()
    }
}

/// Makes the choice that it names its text. An endpoint that passes over schemas may write it bare.
pub fn settle(answer: &mut Completion, choices: &[String]) {
    let json: Value = serde_json::from_str(&answer.text).unwrap_or_default();
    let named = json[FIELD]
        .as_str()
        .or(json.as_str())
        .unwrap_or(&answer.text)
        .trim();
    let exact = choices.iter().find(|choice| choice.trim() == named);
    let chosen = exact.or_else(|| {
        choices
            .iter()
            .find(|choice| choice.trim().eq_ignore_ascii_case(named))
    });
    if let Some(choice) = chosen {
        answer.text.clone_from(choice);
        answer.stop = StopReason::End;
    } else if answer.stop == StopReason::End {
        answer.stop = StopReason::Invalid;
        answer.fault = Some("The endpoint’s answer is none of the choices.".into());
    }
    answer.pieces = vec![answer.text.clone()];
}
