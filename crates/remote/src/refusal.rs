//! What an endpoint says when it refuses, what that hints at, and what the user is told.

use std::net::Ipv4Addr;

use serde_json::Value;

use crate::request::{ONLY_FOR_SOME, SHAPES_THE_ANSWER};
use crate::stream::{Flaw, MAX_IDLE_MINUTES, Stream};
use crate::{Caller, Client, Error, Fault, PATIENCE_SECONDS};

const QUOTED_CHARACTERS: usize = 400;
/// A shorter key can also be a part of any word.
const TELLING_KEY_BYTES: usize = 12;

/// The JSON or the plain text of a reply. A web page says nothing that is worth quoting.
pub fn contents(bytes: &[u8]) -> Value {
    let text = String::from_utf8_lossy(bytes);
    serde_json::from_str(&text).unwrap_or_else(|_| {
        if text.trim_start().starts_with('<') {
            Value::Null
        } else {
            text.into()
        }
    })
}

fn reason(reply: &Value) -> String {
    match reply {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(all) => all
            .iter()
            .map(reason)
            .filter(|one| !one.is_empty())
            .collect::<Vec<_>>()
            .join("; "),
        _ => {
            let inner = ["error", "detail", "message", "msg"]
                .iter()
                .map(|name| &reply[name])
                .find(|inner| !inner.is_null());
            let said = inner.map(reason).unwrap_or_default();
            // OpenAI and FastAPI name the field apart.
            let field = reply["param"]
                .as_str()
                .or_else(|| reply["loc"].as_array()?.last()?.as_str());
            field
                .filter(|field| !said.contains(field))
                .map_or(said.clone(), |field| format!("{field}: {said}"))
        }
    }
}

/// The settings of `body` that the refusal names, and that the request can go without.
pub fn hinted_settings(status: u16, reply: &Value, body: &Value) -> Vec<&'static str> {
    let said = if matches!(status, 400 | 422) {
        reason(reply)
    } else {
        String::new()
    };
    let renamed = said
        .contains("max_completion_tokens")
        .then_some("max_tokens");
    let named = SHAPES_THE_ANSWER
        .into_iter()
        .chain(ONLY_FOR_SOME)
        .filter(|name| said.contains(name));
    renamed
        .into_iter()
        .chain(named)
        .filter(|&name| !body[name].is_null())
        .collect()
}

/// Some endpoints repeat a key that they refuse.
fn without_key(text: &str, key: &str) -> String {
    let mut clean = String::new();
    let mut from = 0;
    let is_in_word = |character: char| character.is_alphanumeric() || "_-".contains(character);
    for (at, _) in text.match_indices(key).filter(|_| !key.is_empty()) {
        let end = at + key.len();
        if key.len() >= TELLING_KEY_BYTES
            || !(text[..at].ends_with(is_in_word) || text[end..].starts_with(is_in_word))
        {
            clean.extend([&text[from..at], "[key]"]);
            from = end;
        }
    }
    clean + &text[from..]
}

fn is_local(origin: &str) -> bool {
    let place = origin
        .split_once("://")
        .map_or(origin, |parts| parts.1)
        .to_ascii_lowercase();
    let host = place.split(':').next().unwrap_or_default();
    let is_named_so =
        host == "localhost" || host.ends_with(".localhost") || host.ends_with(".local");
    is_named_so
        || place.starts_with("[::1]")
        || host
            .parse()
            .is_ok_and(|ip: Ipv4Addr| ip.is_loopback() || ip.is_private())
}

impl Client {
    pub(crate) fn failed(&self, how: &str) -> Error {
        Error::Failed(format!("{} {how}", self.endpoint.url))
    }

    pub(crate) fn quote(&self, reply: &Value) -> String {
        let words: String = without_key(&reason(reply), &self.endpoint.key)
            .chars()
            .take(QUOTED_CHARACTERS)
            .collect();
        if words.is_empty() {
            words
        } else {
            format!(" It said: “{words}”")
        }
    }

    pub(crate) fn way_out(&self, status: u16) -> &'static str {
        match (status, self.caller) {
            (401 | 403, Caller::Command) => "Set PHOTOFINISH_KEY to a key that it accepts.",
            (401, Caller::Page) => {
                "It needs a key, or did not accept this one. Check the lane’s key."
            }
            (403, Caller::Page) => "The key has no access to this model. Check both.",
            (300..=399, _) => {
                "That is a redirect, which is not followed. Give the address that it leads to."
            }
            (404, _) => {
                "Check the model’s name, and the address, which mostly ends in /v1. An endpoint \
                 that only chats needs a chat."
            }
            (429, _) => {
                "It is limiting requests, or the key’s quota is used up. Wait, then try again."
            }
            (500.., _) => "Try again later.",
            _ => "Check the model’s name and the settings.",
        }
    }

    pub(crate) fn unreachable(&self, cause: &str) -> String {
        const LOCAL: &str = " A local server also needs the browser’s permission for the local \
                             network, and Ollama needs this page’s origin in OLLAMA_ORIGINS.";
        match self.caller {
            Caller::Command => format!("could not be reached ({cause}). Check the address."),
            Caller::Page => {
                let more = if self.endpoint.origin().is_some_and(is_local) {
                    LOCAL
                } else {
                    ""
                };
                format!(
                    "could not be reached. Check the address. It must send CORS headers, and must \
                     not redirect.{more}"
                )
            }
        }
    }

    /// `broken` words any fault but a silence, given its cause.
    pub(crate) fn interrupted(
        &self,
        fault: Fault,
        when: &str,
        broken: impl FnOnce(&str) -> String,
    ) -> Error {
        match fault {
            Fault::Stopped => Error::Stopped,
            Fault::Silence => self.failed(&format!(
                "was silent for {PATIENCE_SECONDS} s {when}. It may be loading its model, or \
                 overloaded. Try again."
            )),
            Fault::Broken(cause) => self.failed(&broken(&cause)),
        }
    }

    pub(crate) fn flawed(&self, flaw: Flaw, stream: &Stream) -> Error {
        self.failed(&match flaw {
            Flaw::NotJson => broken_off(stream) + " An event was not JSON.",
            Flaw::Said(error) => broken_off(stream) + &self.quote(&error),
            Flaw::Unfinished => broken_off(stream),
            Flaw::Empty => "wrote nothing. Try another prompt, or more tokens.".into(),
            Flaw::TooLong => "wrote far past Max tokens. Use an endpoint that keeps to it.".into(),
            Flaw::Idle => format!("wrote nothing for {MAX_IDLE_MINUTES} minutes. Try again."),
        })
    }
}

pub fn broken_off(stream: &Stream) -> String {
    format!(
        "broke off its answer after piece {}. Try again.",
        stream.pieces()
    )
}
