//! Asks an OpenAI-compatible endpoint for an answer. The page and the command differ only in their
//! `Transport`.

// A transport is driven from one thread, so its futures need no `Send` bound.
#![allow(async_fn_in_trait)]

mod choices;
mod refusal;
mod request;
mod stream;

use std::cell::RefCell;

use photofinish_protocol::{Completion, CompletionRequest, Endpoint, News, StreamedToken, TokenId};
use serde_json::Value;

use crate::stream::Stream;

/// The longest silence, before a reply and within it.
pub const PATIENCE_SECONDS: u64 = 30;
/// Of a reply that is no stream.
const MAX_BODY_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Silence,
    Stopped,
    Broken(String),
}

pub trait Transport {
    /// Gives the reply's status. It follows no redirect, which would take the prompt to a place
    /// that was not named.
    async fn post(&mut self, url: &str, key: &str, body: String) -> Result<u16, Fault>;

    /// `None` at the reply's end.
    async fn read(&mut self) -> Result<Option<Vec<u8>>, Fault>;
}

/// Whose ways out a message gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Page,
    Command,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    Stopped,
    Failed(String),
}

pub struct Client {
    model: String,
    endpoint: Endpoint,
    caller: Caller,
    /// The settings that the endpoint has refused. They are not sent again.
    refused: RefCell<Vec<&'static str>>,
}

impl Client {
    pub fn new(model: &str, endpoint: &Endpoint, caller: Caller) -> Self {
        let key = endpoint.key.trim();
        let key = key
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or(key, |parts| parts.1);
        let endpoint = Endpoint {
            key: key.trim().into(),
            ..endpoint.clone()
        };
        Self {
            model: model.into(),
            endpoint,
            caller,
            refused: RefCell::default(),
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        if !self
            .endpoint
            .key
            .bytes()
            .all(|byte| byte == b' ' || byte.is_ascii_graphic())
        {
            return Err(self.failed(
                "cannot be sent this key, which has a character that no key has. Paste it again.",
            ));
        }
        Ok(())
    }

    /// A lane's answer. `tell` gets tokens and notices.
    pub async fn complete(
        &self,
        transport: &mut impl Transport,
        request: &CompletionRequest,
        tell: &dyn Fn(News),
    ) -> Result<Completion, Error> {
        let notify = |notice: &str| tell(News::Notice(notice.into()));
        self.answer(transport, request, tell, &notify).await
    }

    /// `notify` hears what limits the measuring of its speed.
    pub async fn answer(
        &self,
        transport: &mut impl Transport,
        request: &CompletionRequest,
        tell: &dyn Fn(News),
        notify: &dyn Fn(&str),
    ) -> Result<Completion, Error> {
        let choices = &request.constraints.choices;
        if choices.is_empty() {
            return Ok(self.ask(transport, request, tell).await?.finish(notify));
        }
        let unless_tokens = |news| {
            if !matches!(news, News::Tokens(_)) {
                tell(news);
            }
        };
        let mut answer = self
            .ask(transport, &choices::as_schema(request), &unless_tokens)
            .await?
            .finish(notify);
        choices::settle(&mut answer, choices);
        let at_ms = answer.timing.last_ms(answer.ids.len());
        tell(News::Tokens(vec![StreamedToken {
            spoken: None,
            id: TokenId(0),
            text: answer.text.clone(),
            at_ms,
        }]));
        Ok(answer)
    }

    /// A partner's text.
    pub async fn consult(
        &self,
        transport: &mut impl Transport,
        request: &CompletionRequest,
        notify: &dyn Fn(String),
    ) -> Result<String, Error> {
        let tell = |news| {
            if let News::Notice(notice) = news {
                notify(notice)
            }
        };
        let Completion {
            text, reasoning, ..
        } = self.answer(transport, request, &tell, &|_| ()).await?;
        if text.is_empty() && !reasoning.is_empty() {
            return Err(self.failed(
                "spent all of its tokens on reasoning. Allow more tokens, or switch its thinking \
                 off.",
            ));
        }
        Ok(text)
    }

    async fn ask(
        &self,
        transport: &mut impl Transport,
        request: &CompletionRequest,
        tell: &dyn Fn(News),
    ) -> Result<Stream, Error> {
        self.check()?;
        // Each round that does not end it leaves out one more setting, of which there are few.
        loop {
            let (url, body) =
                request::compose(&self.model, &self.endpoint, request, &self.refused.borrow());
            let stream = Stream::new(request.max_tokens);
            let status = transport
                .post(&url, &self.endpoint.key, body.to_string())
                .await;
            let status = status.map_err(|fault| {
                self.interrupted(fault, "before its answer", |cause| self.unreachable(cause))
            })?;
            if (200..300).contains(&status) {
                let stream = self.receive(transport, stream, tell).await?;
                for notice in stream.passed_over(request) {
                    tell(News::Notice(notice.into()));
                }
                return Ok(stream);
            }
            let reply = self.read_whole(transport).await?;
            let settings = refusal::hinted_settings(status, &reply, &body);
            if settings.is_empty() {
                return Err(self.failed(&format!(
                    "answered with HTTP {status}. {}{}",
                    self.way_out(status),
                    self.quote(&reply)
                )));
            }
            self.refused.borrow_mut().extend(&settings);
            for setting in settings
                .iter()
                .filter(|setting| request::SHAPES_THE_ANSWER.contains(setting))
            {
                tell(News::Notice(format!(
                    "{} refused the setting {setting}, so it answers without that.",
                    self.endpoint.url
                )));
            }
        }
    }

    async fn receive(
        &self,
        transport: &mut impl Transport,
        mut stream: Stream,
        tell: &dyn Fn(News),
    ) -> Result<Stream, Error> {
        // All that has come before the first event, which may turn out to be no stream.
        let mut start = Vec::new();
        while !stream.is_done {
            let read = transport.read().await.map_err(|fault| {
                self.interrupted(fault, "within its answer", |_| refusal::broken_off(&stream))
            })?;
            let Some(bytes) = read else { break };
            if !stream.has_begun && start.len() < MAX_BODY_BYTES {
                start.extend(&bytes);
            }
            stream
                .feed(&bytes, tell)
                .map_err(|flaw| self.flawed(flaw, &stream))?;
        }
        if !stream.has_begun {
            let reply = refusal::contents(&start);
            if !stream.take_whole(&reply, tell) {
                let way_out = "Check that the address is an OpenAI-compatible endpoint’s.";
                return Err(self.failed(&format!(
                    "did not answer with a stream, and sent no whole answer. {way_out}{}",
                    self.quote(&reply)
                )));
            }
        }
        stream.check().map_err(|flaw| self.flawed(flaw, &stream))?;
        Ok(stream)
    }

    /// What it can read of a refusal.
    async fn read_whole(&self, transport: &mut impl Transport) -> Result<Value, Error> {
        let mut bytes = Vec::new();
        while bytes.len() < MAX_BODY_BYTES {
            match transport.read().await {
                Ok(Some(more)) => bytes.extend(more),
                Err(Fault::Stopped) => return Err(Error::Stopped),
                Ok(None) | Err(_) => break,
            }
        }
        Ok(refusal::contents(&bytes))
    }
}

#[cfg(test)]
mod tests;
