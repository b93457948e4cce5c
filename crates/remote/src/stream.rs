//! An answer as it arrives: in server-sent events, or whole from an endpoint that does not stream.

use std::num::NonZeroUsize;

use photofinish_protocol::{
    Completion, CompletionRequest, News, Prompt, Sampling, StopReason, StreamedToken, Timing,
    TokenId, ToolCall,
};
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};
use web_time::Instant;

/// An event is a few hundred bytes.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(1 << 20).unwrap();
/// How long an endpoint may send only signs of life.
pub const MAX_IDLE_MINUTES: u64 = 10;

/// A network can take this long to deliver what was sent at once.
const BURST_MS: f64 = 50.0;

/// Null is nothing.
fn as_json(value: &Value) -> String {
    if value.is_null() {
        String::new()
    } else {
        value.to_string()
    }
}

pub enum Flaw {
    NotJson,
    /// It sent this error.
    Said(Value),
    Unfinished,
    Empty,
    TooLong,
    Idle,
}

pub struct Stream {
    /// Whether an event has come.
    pub has_begun: bool,
    pub is_done: bool,
    decoder: SseDecoder,
    /// More tokens than this are no honest count.
    most: usize,
    started: Instant,
    /// It has a piece for each event with text or reasoning. A stream has no ids.
    answer: Completion,
    last_ms: f64,
    stop: Option<StopReason>,
    usage: Value,
    /// The pieces that came in one read with the first. When those were written, nobody can tell.
    first_burst: usize,
    is_ollama: bool,
}

impl Stream {
    pub fn new(max_tokens: usize) -> Self {
        let decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
        let most = max_tokens.saturating_mul(2).saturating_add(16);
        Self {
            has_begun: Default::default(),
            is_done: Default::default(),
            decoder,
            most,
            started: Instant::now(),
            answer: Default::default(),
            last_ms: Default::default(),
            stop: Default::default(),
            usage: Default::default(),
            first_burst: Default::default(),
            is_ollama: Default::default(),
        }
    }

    pub fn pieces(&self) -> usize {
        self.answer.pieces.len()
    }

    fn now_ms(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1000.0
    }

    pub fn feed(&mut self, mut bytes: &[u8], tell: &dyn Fn(News)) -> Result<(), Flaw> {
        while let Some(event) = self.decoder.next(&mut bytes).filter(|_| !self.is_done) {
            let SseEvent::Message(event) = event.map_err(|_| Flaw::NotJson)? else {
                continue;
            };
            self.has_begun = true;
            if event.data.trim() == "[DONE]" {
                self.is_done = true;
                self.stop = self.stop.or(Some(StopReason::End));
            } else if !event.data.trim().is_empty() {
                let data: Value = serde_json::from_str(&event.data).map_err(|_| Flaw::NotJson)?;
                if !data["error"].is_null() || event.event == "error" {
                    return Err(Flaw::Said(data));
                }
                self.take(&data, "delta", tell);
            }
            if self.pieces() > self.most {
                return Err(Flaw::TooLong);
            }
        }
        if self.first_burst == 0 {
            self.first_burst = self.pieces();
        }
        if self.now_ms() - self.last_ms > MAX_IDLE_MINUTES as f64 * 60_000.0 {
            Err(Flaw::Idle)
        } else {
            Ok(())
        }
    }

    /// Whether it is an answer.
    pub fn take_whole(&mut self, reply: &Value, tell: &dyn Fn(News)) -> bool {
        self.take(reply, "message", tell);
        self.stop.get_or_insert(StopReason::End);
        reply["choices"][0].is_object()
    }

    /// `part` is where a chat has its text.
    fn take(&mut self, data: &Value, part: &str, tell: &dyn Fn(News)) {
        let choice = &data["choices"][0];
        let at_ms = self.now_ms();
        let [text, reasoning] = [
            [&choice["text"], &choice[part]["content"]],
            [
                &choice[part]["reasoning_content"],
                &choice[part]["reasoning"],
            ],
        ]
        .map(|places| {
            places
                .iter()
                .filter_map(|place| place.as_str())
                .find(|text| !text.is_empty())
                .unwrap_or_default()
        });
        let calls = choice[part]["tool_calls"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        for call in calls {
            self.take_call(call);
        }
        if !text.is_empty() || !reasoning.is_empty() || !calls.is_empty() {
            if self.answer.pieces.is_empty() {
                self.answer.timing.ttft_ms = at_ms;
            }
            self.last_ms = at_ms;
            self.answer.pieces.push(text.into());
            self.answer.reasoning += reasoning;
            tell(News::Tokens(vec![StreamedToken {
                id: TokenId(0),
                text: text.into(),
                spoken: None,
                at_ms,
            }]));
        }
        self.is_ollama |= data["system_fingerprint"] == "fp_ollama";
        if data["usage"].is_object() {
            self.usage = data["usage"].clone();
        }
        let stop = |reason| {
            if reason == "length" {
                StopReason::Length
            } else {
                StopReason::End
            }
        };
        self.stop = choice["finish_reason"].as_str().map(stop).or(self.stop);
    }

    /// A stream has a call's name first, and then its arguments in pieces.
    fn take_call(&mut self, piece: &Value) {
        let calls = &mut self.answer.tool_calls;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let name = text(&piece["function"]["name"]);
        if !name.is_empty() {
            calls.push(ToolCall {
                id: text(&piece["id"]),
                name,
                arguments: String::new(),
            });
        }
        let last = calls.len().saturating_sub(1);
        let index = piece["index"].as_u64().map_or(last, |index| index as usize);
        // Some servers give every whole call the index 0.
        let place = if piece["function"]["name"].is_string() {
            last
        } else {
            index.min(last)
        };
        if let (Some(call), Some(arguments)) =
            (calls.get_mut(place), piece["function"].get("arguments"))
        {
            call.arguments += &arguments
                .as_str()
                .map_or_else(|| as_json(arguments), Into::into);
        }
    }

    /// Once nothing more comes. An answer that comes whole may be empty.
    pub fn check(&self) -> Result<(), Flaw> {
        match self.stop {
            None => Err(Flaw::Unfinished),
            Some(_) if self.pieces() == 0 && self.has_begun => Err(Flaw::Empty),
            Some(_) => Ok(()),
        }
    }

    /// What shows that the endpoint did not do as it was asked.
    pub fn passed_over(&self, request: &CompletionRequest) -> impl Iterator<Item = &'static str> {
        let Sampling {
            temperature,
            top_k,
            repetition_penalty,
            ..
        } = request.sampling;
        let skips_thinking = matches!(
            request.prompt,
            Prompt::Chat {
                skips_thinking: true,
                ..
            }
        );
        [
            (
                self.is_ollama && ((temperature > 0.0 && top_k > 0) || repetition_penalty != 1.0),
                "Ollama takes neither top-k nor a repetition penalty from a request, so it used \
                 its model’s own.",
            ),
            (
                skips_thinking && !self.answer.reasoning.is_empty(),
                "The endpoint thought first, though it was asked not to.",
            ),
        ]
        .into_iter()
        .filter_map(|(is_so, notice)| is_so.then_some(notice))
    }

    /// `None` if it came in one burst, as through a proxy that holds a stream back.
    fn decode_rate(&self, tokens: usize) -> Option<f64> {
        let span_ms = self.last_ms - self.answer.timing.ttft_ms;
        let later = self.pieces() - self.first_burst.max(1).min(self.pieces());
        let is_burst = 2 * later < self.pieces()
            || span_ms <= (self.answer.timing.ttft_ms / 10.0).min(BURST_MS);
        (!is_burst).then(|| tokens as f64 * later as f64 / self.pieces() as f64 * 1000.0 / span_ms)
    }

    pub fn finish(self, notify: &dyn Fn(&str)) -> Completion {
        let pieces = self.pieces();
        let count = |value: &Value| usize::try_from(value.as_u64()?).ok();
        // Reasoning that an endpoint keeps to itself was written before the first piece.
        let hidden = count(&self.usage["completion_tokens_details"]["reasoning_tokens"])
            .filter(|_| self.answer.reasoning.is_empty());
        let all = count(&self.usage["completion_tokens"]);
        let mut counts = [all.and_then(|all| all.checked_sub(hidden?)), all]
            .into_iter()
            .flatten();
        let counted = counts.find(|count| (pieces..=self.most).contains(count));
        if counted.is_none() {
            notify(
                "The endpoint did not count its tokens, so its speed is an estimate that takes \
                 each piece of the stream as one.",
            );
        }
        let tokens = counted.unwrap_or(pieces);
        let text = self.answer.pieces.concat();
        let ttft_ms = self.answer.timing.ttft_ms;
        if text.is_empty() && self.answer.tool_calls.is_empty() && !self.answer.reasoning.is_empty()
        {
            notify(
                "The endpoint spent all of its tokens on reasoning. Raise Max tokens to see its \
                 answer.",
            );
        }
        let decode_tokens_per_s = self.decode_rate(tokens);
        if decode_tokens_per_s.is_none() && pieces > 2 {
            notify("The endpoint’s stream came in one burst, so it has no speed of decoding.");
        }
        let timing = Timing {
            ttft_ms,
            decode_tokens_per_s,
        };
        Completion {
            ids: vec![TokenId(0); tokens],
            text,
            stop: self.stop.unwrap_or_default(),
            timing,
            billed_prompt: count(&self.usage["prompt_tokens"]),
            billed_answer: all,
            ..self.answer
        }
    }
}
