//! Asks an OpenAI-compatible endpoint for a whole answer, as a strategy's strong lane.

use std::time::Duration;

use photofinish_engine::{CompletionRequest, Error, Prompt, Remote};
use photofinish_protocol::Endpoint;
use serde_json::{Value, json};

use crate::network::{client, variable};

const PATIENCE: Duration = Duration::from_secs(600);

pub fn partner(model: &str, endpoint: &Endpoint) -> Remote {
    let model = model.to_owned();
    let endpoint = Endpoint { key: variable("PHOTOFINISH_KEY").unwrap_or_default(), ..endpoint.clone() };
    Box::new(move |request| {
        let answer =
            ask(&model, &endpoint, &request).map_err(|cause| Error::Remote(format!("{} {cause}", endpoint.url)));
        Box::pin(std::future::ready(answer))
    })
}

/// As `www/worker/remote.js` composes it, but not streamed.
fn compose(model: &str, endpoint: &Endpoint, request: &CompletionRequest) -> (String, Value) {
    let url = endpoint.url.trim().trim_end_matches('/');
    let base = url.strip_suffix("/completions").map_or(url, |base| base.strip_suffix("/chat").unwrap_or(base));
    let is_chat = request.prompt.is_chat() || url.ends_with("/chat/completions");
    // A setting's shortest spelling, and not its f32's many digits.
    let [temperature, top_p] =
        [request.sampling.temperature, request.sampling.top_p].map(|value| value.to_string().parse::<f64>().ok());
    let mut body = json!({"max_tokens": request.max_tokens, "temperature": temperature, "top_p": top_p, "seed": request.sampling.seed});
    match &request.prompt {
        Prompt::Chat { messages, skips_thinking, .. } => {
            body["messages"] = json!(messages);
            if *skips_thinking {
                body["chat_template_kwargs"] = json!({"enable_thinking": false});
            }
        }
        Prompt::Text(text) if is_chat => body["messages"] = json!([{"role": "user", "content": text}]),
        Prompt::Text(text) => body["prompt"] = json!(text),
        Prompt::Tokens(ids) => body["prompt"] = json!(ids),
    }
    for (name, value) in
        [("model", model), ("service_tier", &endpoint.tier)].into_iter().filter(|field| !field.1.is_empty())
    {
        body[name] = json!(value);
    }
    let version = if Some(base) == endpoint.origin() { "/v1" } else { "" };
    (format!("{base}{version}{}/completions", if is_chat { "/chat" } else { "" }), body)
}

fn ask(model: &str, endpoint: &Endpoint, request: &CompletionRequest) -> Result<String, String> {
    let (url, body) = compose(model, endpoint, request);
    // A redirect would take the prompt to a place that was not named.
    let agent = client().max_redirects(0).timeout_global(Some(PATIENCE)).build().new_agent();
    let mut request = agent.post(url).content_type("application/json");
    if !endpoint.key.is_empty() {
        request = request.header("authorization", format!("Bearer {}", endpoint.key.trim()));
    }
    let reply = request
        .send(body.to_string())
        .map_err(|cause| format!("could not be reached ({cause}). Check the address."))?;
    let way_out = match reply.status().as_u16() {
        200 => "",
        401 | 403 => "Set PHOTOFINISH_KEY to a key that it accepts.",
        429 | 500.. => "Try again later.",
        _ => "Check the model's name, and the address, which mostly ends in /v1.",
    };
    if !way_out.is_empty() {
        return Err(format!("answered with HTTP {}. {way_out}", reply.status().as_u16()));
    }
    let json: Option<Value> =
        reply.into_body().read_to_vec().ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let text = ["/choices/0/text", "/choices/0/message/content"]
        .iter()
        .find_map(|path| json.as_ref()?.pointer(path)?.as_str());
    text.map(str::to_owned)
        .ok_or_else(|| "sent no whole answer. Check that it is an OpenAI-compatible endpoint.".into())
}
