//! A request in OpenAI's words.

use photofinish_protocol::{CompletionRequest, Endpoint, Prompt};
use serde_json::{Map, Value, json};

/// The settings that an answer can do without, though the user should hear of it.
pub const SHAPES_THE_ANSWER: [&str; 6] = [
    "top_p",
    "top_k",
    "seed",
    "repetition_penalty",
    "temperature",
    "chat_template_kwargs",
];
/// Those that only some servers need, and whose refusal changes nothing.
pub const ONLY_FOR_SOME: [&str; 6] = [
    "stream_options",
    "repeat_penalty",
    "repeat_last_n",
    "min_p",
    "samplers",
    "reasoning_effort",
];
/// With its steps in this order, llama-server samples as a lane does.
const SAMPLERS: [&str; 4] = ["penalties", "temperature", "top_p", "top_k"];

/// The address and the body. Servers have defaults of their own, so each setting that can change
/// the answer is sent.
pub fn compose(
    model: &str,
    endpoint: &Endpoint,
    request: &CompletionRequest,
    refused: &[&str],
) -> (String, Value) {
    let url = endpoint.url.trim().trim_end_matches('/');
    let base = url
        .strip_suffix("/completions")
        .map_or(url, |base| base.strip_suffix("/chat").unwrap_or(base));
    let is_chat = request.prompt.is_chat() || url.ends_with("/chat/completions");
    let (name, prompt) = match &request.prompt {
        Prompt::Chat { messages, .. } => ("messages", json!(messages)),
        Prompt::Text(text) if is_chat => ("messages", json!([{"role": "user", "content": text}])),
        Prompt::Text(text) => ("prompt", json!(text)),
        Prompt::Tokens(ids) => ("prompt", json!(ids)),
    };
    let own = request.sampling;
    let samples = own.temperature > 0.0;
    let penalizes = own.repetition_penalty != 1.0;
    let constraints = &request.constraints;
    let tier = endpoint.tier.trim();
    // A setting's shortest spelling, and not its f32's many digits.
    let number = |value: f32| value.to_string().parse().unwrap_or_default();
    let schema = constraints
        .schema
        .as_ref()
        .and_then(|schema| serde_json::from_str::<Value>(schema).ok());
    let skips_thinking = matches!(
        request.prompt,
        Prompt::Chat {
            skips_thinking: true,
            ..
        }
    );
    let settings = [
        ("model", json!(model), !model.is_empty()),
        (name, prompt, true),
        ("max_tokens", json!(request.max_tokens), true),
        (
            "max_completion_tokens",
            json!(request.max_tokens),
            refused.contains(&"max_tokens"),
        ),
        ("temperature", number(own.temperature), true),
        ("top_p", number(own.top_p), samples),
        ("top_k", json!(own.top_k), samples),
        ("seed", json!(own.seed), samples),
        ("min_p", json!(0), samples),
        ("samplers", json!(SAMPLERS), samples),
        (
            "repetition_penalty",
            number(own.repetition_penalty),
            penalizes,
        ),
        ("repeat_penalty", number(own.repetition_penalty), penalizes),
        ("repeat_last_n", json!(-1), penalizes),
        (
            "stop",
            json!(constraints.stop),
            !constraints.stop.is_empty(),
        ),
        (
            "response_format",
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}),
            schema.is_some(),
        ),
        ("service_tier", json!(tier), !tier.is_empty()),
        (
            "chat_template_kwargs",
            json!({"enable_thinking": false}),
            skips_thinking,
        ),
        ("reasoning_effort", json!("none"), skips_thinking),
        ("stream", json!(true), true),
        ("stream_options", json!({"include_usage": true}), true),
    ];
    let sent = settings
        .into_iter()
        .filter(|(name, _, is_asked)| *is_asked && !refused.contains(name));
    let body: Map<_, _> = sent
        .map(|(name, value, _)| (name.to_owned(), value))
        .collect();
    let version = if Some(base) == endpoint.origin() {
        "/v1"
    } else {
        ""
    };
    (
        format!(
            "{base}{version}{}/completions",
            if is_chat { "/chat" } else { "" }
        ),
        body.into(),
    )
}
