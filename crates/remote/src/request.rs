//! A request in OpenAI's words.

use photofinish_protocol::{
    CompletionRequest, Constraints, Endpoint, Message, Prompt, Sampling, Tools,
};
use serde_json::{Value, json};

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
    let is_chat = request.prompt.is_chat() || url.ends_with("/chat/completions");
    let mut body = json!({
        "max_tokens": request.max_tokens,
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    if !model.is_empty() {
        body["model"] = json!(model);
    }
    if refused.contains(&"max_tokens") {
        body["max_completion_tokens"] = json!(request.max_tokens);
    }
    if !endpoint.tier.trim().is_empty() {
        body["service_tier"] = json!(endpoint.tier.trim());
    }
    add_prompt(&mut body, &request.prompt, is_chat);
    add_sampling(&mut body, request.sampling);
    add_constraints(&mut body, &request.constraints);
    if let Value::Object(settings) = &mut body {
        settings.retain(|name, _| !refused.contains(&name.as_str()));
    }
    (address(url, endpoint, is_chat), body)
}

fn address(url: &str, endpoint: &Endpoint, is_chat: bool) -> String {
    let base = match url.strip_suffix("/completions") {
        Some(base) => base.strip_suffix("/chat").unwrap_or(base),
        None => url,
    };
    let has_path = Some(base) != endpoint.origin();
    let version = if has_path { "" } else { "/v1" };
    let kind = if is_chat { "/chat" } else { "" };
    format!("{base}{version}{kind}/completions")
}

fn add_prompt(body: &mut Value, prompt: &Prompt, is_chat: bool) {
    match prompt {
        Prompt::Chat {
            messages,
            skips_thinking,
            tools,
            ..
        } => {
            body["messages"] = messages.iter().map(Message::to_openai).collect();
            if let Some(tools) = tools {
                add_tools(body, tools);
            }
            if *skips_thinking {
                body["chat_template_kwargs"] = json!({"enable_thinking": false});
                body["reasoning_effort"] = json!("none");
            }
        }
        Prompt::Text(text) if is_chat => {
            body["messages"] = json!([{"role": "user", "content": text}])
        }
        Prompt::Text(text) => body["prompt"] = json!(text),
        Prompt::Tokens(ids) => body["prompt"] = json!(ids),
    }
}

fn add_tools(body: &mut Value, tools: &Tools) {
    body["tools"] = tools.definitions().unwrap_or_default().into();
    body["tool_choice"] = tools.choice.to_json();
    if !tools.allows_several {
        body["parallel_tool_calls"] = json!(false);
    }
}

fn add_sampling(body: &mut Value, sampling: Sampling) {
    body["temperature"] = number(sampling.temperature);
    if sampling.temperature > 0.0 {
        body["top_p"] = number(sampling.top_p);
        body["top_k"] = json!(sampling.top_k);
        body["seed"] = json!(sampling.seed);
        body["min_p"] = json!(0);
        body["samplers"] = json!(SAMPLERS);
    }
    if sampling.repetition_penalty != 1.0 {
        body["repetition_penalty"] = number(sampling.repetition_penalty);
        body["repeat_penalty"] = number(sampling.repetition_penalty);
        body["repeat_last_n"] = json!(-1);
    }
}

fn add_constraints(body: &mut Value, constraints: &Constraints) {
    if !constraints.stop.is_empty() {
        body["stop"] = json!(constraints.stop);
    }
    if let Some(text) = &constraints.schema
        && let Ok(schema) = serde_json::from_str::<Value>(text)
    {
        let named = json!({"name": "answer", "schema": schema});
        body["response_format"] = json!({"type": "json_schema", "json_schema": named});
    }
}

/// A setting's shortest spelling, and not its f32's many digits.
fn number(value: f32) -> Value {
    value.to_string().parse().unwrap_or_default()
}
