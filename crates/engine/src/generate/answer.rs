//! An answer as it is written: its streamed text, its timing and the reason that it stops.

use photofinish_protocol::{Completion, CompletionRequest, StopReason, StreamedToken, Timing, TokenId, Work};
use web_time::Instant;

use crate::sampler::Sampler;
use crate::text::tokenizer::TextStream;
use crate::{Error, Listener, TokenSink};

/// What every sequence of one answer goes by.
#[derive(Clone)]
pub(crate) struct TokenizedRequest<'a> {
    pub request: &'a CompletionRequest,
    pub prompt_ids: Vec<TokenId>,
    pub end_tokens: Vec<TokenId>,
    /// The most new tokens that the request and the context allow.
    pub limit: usize,
    pub vocabulary: usize,
}

impl TokenizedRequest<'_> {
    pub fn sampler(&self) -> Sampler {
        Sampler::new(self.request.sampling, self.vocabulary, &self.prompt_ids)
    }

    /// The most tokens that its cache can come to hold.
    pub fn capacity(&self) -> usize {
        self.prompt_ids.len() + self.limit
    }

    /// Makes it fit a second model's context too.
    pub fn fit(&mut self, context: usize) -> Result<(), Error> {
        let tokens = self.prompt_ids.len();
        self.limit = self.limit.min(context.saturating_sub(tokens));
        if tokens < context { Ok(()) } else { Err(Error::PromptTooLong { tokens, context }) }
    }

    pub fn has_ended(&self, ids: &[TokenId]) -> bool {
        ids.last().is_some_and(|id| self.end_tokens.contains(id))
    }

    pub fn is_over(&self, ids: &[TokenId]) -> bool {
        self.has_ended(ids) || ids.len() == self.limit
    }
}

pub(crate) struct Answer<'a, L> {
    pub listener: &'a mut L,
    pub tokenized: TokenizedRequest<'a>,
    pub ids: Vec<TokenId>,
    pub work: Work,
    pub is_timed: bool,
    stream: TextStream<'a>,
    started: Instant,
    pieces: Vec<String>,
    first_ms: Option<f64>,
    last_ms: f64,
    rate: Option<f64>,
}

impl<'a, L> Answer<'a, L> {
    pub fn new(listener: &'a mut L, tokenized: TokenizedRequest<'a>, stream: TextStream<'a>, started: Instant) -> Self {
        let (ids, work, is_timed, pieces, first_ms, last_ms, rate) = Default::default();
        Self { listener, tokenized, ids, work, is_timed, stream, started, pieces, first_ms, last_ms, rate }
    }

    /// Counts tokens that were written side by side, given how many each sequence has.
    pub fn count(&mut self, lengths: impl IntoIterator<Item = usize> + Clone) {
        self.work.total_tokens += lengths.clone().into_iter().sum::<usize>();
        self.work.sequential_tokens += lengths.into_iter().max().unwrap_or(0);
    }

    pub fn finish(self) -> Completion {
        let Self { tokenized, ids, work, pieces, .. } = self;
        let stop = if tokenized.has_ended(&ids) || ids.len() < tokenized.limit {
            StopReason::End
        } else if tokenized.limit < tokenized.request.max_tokens {
            StopReason::Context
        } else {
            StopReason::Length
        };
        let seen = Timing::of(ids.len(), self.first_ms.unwrap_or(0.0), self.last_ms);
        Completion {
            timing: Timing { decode_tokens_per_s: self.rate.or(seen.decode_tokens_per_s), ..seen },
            work: (!tokenized.request.strategy.is_plain()).then_some(work),
            prompt_ids: tokenized.prompt_ids,
            ids,
            text: pieces.concat(),
            pieces,
            stop,
        }
    }
}

impl<L: Listener> TokenSink for Answer<'_, L> {
    async fn accept(&mut self, tokens: &[TokenId]) -> Result<bool, Error> {
        let at_ms = self.started.elapsed().as_secs_f64() * 1000.0;
        if !tokens.is_empty() {
            self.first_ms.get_or_insert(at_ms);
            self.last_ms = at_ms;
        }
        let mut streamed = Vec::new();
        for &id in tokens {
            if self.tokenized.is_over(&self.ids) {
                break;
            }
            self.ids.push(id);
            let text = self.stream.push(id, self.tokenized.is_over(&self.ids))?;
            self.pieces.push(text.clone());
            streamed.push(StreamedToken { id, text, at_ms });
        }
        self.listener.on_tokens(streamed).await?;
        Ok(!self.tokenized.is_over(&self.ids))
    }

    fn is_timed(&self) -> bool {
        self.is_timed
    }

    fn set_rate(&mut self, tokens_per_s: f64) {
        self.rate = Some(tokens_per_s);
    }
}
