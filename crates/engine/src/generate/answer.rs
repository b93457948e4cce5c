//! An answer as it is written: its streamed text, its timing and the reason that it stops.

use std::rc::Rc;

use photofinish_protocol::{
    Completion, CompletionRequest, Constraints, Sampling, ScoredChoice, StopReason, StreamedToken,
    Timing, TokenId, Work,
};
use web_time::Instant;

use super::guide::Guide;
use super::stop_texts::StopTexts;
use crate::calls::{Offer, ReplyReader};
use crate::sampler::Sampler;
use crate::text::tokenizer::TextStream;
use crate::{Error, Listener, TokenSink, Tokenizer};

/// What every sequence of one answer goes by.
#[derive(Clone)]
pub(crate) struct TokenizedRequest<'a> {
    pub request: &'a CompletionRequest,
    pub prompt_ids: Vec<TokenId>,
    pub end_tokens: Vec<TokenId>,
    /// The most new tokens that the request and the context allow.
    pub limit: usize,
    pub vocabulary: usize,
    /// At the start of the schema, if there is one.
    pub guide: Option<Guide>,
    pub offer: Option<Rc<Offer>>,
}

impl TokenizedRequest<'_> {
    pub fn sampler(&self) -> Sampler {
        self.sampler_with(self.request.sampling)
    }

    pub fn sampler_with(&self, sampling: Sampling) -> Sampler {
        Sampler::new(sampling, self.vocabulary, &self.prompt_ids).guided(self.guide.clone())
    }

    /// The most tokens that its cache can come to hold.
    pub fn capacity(&self) -> usize {
        self.prompt_ids.len() + self.limit
    }

    /// Makes it fit a second model's context too.
    pub fn fit(&mut self, context: usize) -> Result<(), Error> {
        let tokens = self.prompt_ids.len();
        self.limit = self.limit.min(context.saturating_sub(tokens));
        if tokens < context {
            Ok(())
        } else {
            Err(Error::PromptTooLong { tokens, context })
        }
    }

    pub fn has_ended(&self, ids: &[TokenId]) -> bool {
        ids.last().is_some_and(|id| self.end_tokens.contains(id))
    }

    pub fn is_over(&self, ids: &[TokenId]) -> bool {
        self.has_ended(ids) || ids.len() == self.limit
    }
}

pub(crate) struct AnswerWriter<'a, L> {
    pub listener: &'a mut L,
    pub tokenized: TokenizedRequest<'a>,
    pub ids: Vec<TokenId>,
    pub work: Work,
    pub is_timed: bool,
    /// Those whose stop texts end it. A timed run has none.
    constraints: Option<&'a Constraints>,
    /// In a chat.
    reader: Option<ReplyReader>,
    stops: StopTexts,
    choices: Vec<ScoredChoice>,
    stream: TextStream<'a>,
    started: Instant,
    pieces: Vec<String>,
    first_ms: Option<f64>,
    last_ms: f64,
    rate: Option<f64>,
}

impl<'a, L> AnswerWriter<'a, L> {
    pub fn new(
        listener: &'a mut L,
        tokenized: TokenizedRequest<'a>,
        stream: TextStream<'a>,
        started: Instant,
    ) -> Self {
        Self {
            listener,
            tokenized,
            ids: Default::default(),
            work: Default::default(),
            is_timed: Default::default(),
            constraints: Default::default(),
            reader: None,
            stops: Default::default(),
            choices: Default::default(),
            stream,
            started,
            pieces: Default::default(),
            first_ms: Default::default(),
            last_ms: Default::default(),
            rate: Default::default(),
        }
    }

    /// For an answer that is read, and not only timed.
    pub fn for_reading(mut self, tokenizer: &Tokenizer) -> Self {
        let TokenizedRequest {
            request,
            prompt_ids,
            offer,
            ..
        } = &self.tokenized;
        let Constraints {
            choices, schema, ..
        } = &request.constraints;
        let is_free = choices.is_empty() && schema.is_none();
        if offer.is_some() || (request.prompt.is_chat() && is_free) {
            self.reader = Some(ReplyReader::new(offer.clone(), tokenizer, prompt_ids));
        }
        self.constraints = Some(&request.constraints);
        self
    }

    /// Like `finish`, and an answer that is read must keep to its schema and its tools.
    pub fn finish_validated(self, tokenizer: &Tokenizer) -> Result<Completion, Error> {
        let schema = self.constraints.and_then(|given| given.schema.as_ref());
        let offer = self.tokenized.offer.clone();
        let mut answer = self.finish();
        if let Some(offer) = offer {
            offer.validate(&mut answer, tokenizer)?;
        }
        if let Some(schema) = schema {
            answer.validate(|text| tokenizer.fault_in(schema, text))?;
        }
        Ok(answer)
    }

    /// Counts tokens that were written side by side, given how many each sequence has.
    pub fn count(&mut self, lengths: impl IntoIterator<Item = usize> + Clone) {
        self.work.total_tokens += lengths.clone().into_iter().sum::<usize>();
        self.work.sequential_tokens += lengths.into_iter().max().unwrap_or(0);
    }

    pub fn finish(self) -> Completion {
        let Self {
            tokenized,
            ids,
            work,
            mut pieces,
            stops,
            choices,
            reader,
            ..
        } = self;
        let stop = if stops.is_found {
            let mut left = stops.released;
            for piece in &mut pieces {
                piece.truncate(left);
                left -= piece.len();
            }
            StopReason::Sequence
        } else if tokenized.has_ended(&ids) || ids.len() < tokenized.limit || !choices.is_empty() {
            StopReason::End
        } else if tokenized.limit < tokenized.request.max_tokens {
            StopReason::Context
        } else {
            StopReason::Length
        };
        let seen = Timing::of(ids.len(), self.first_ms.unwrap_or(0.0), self.last_ms);
        let mut answer = Completion {
            timing: Timing {
                decode_tokens_per_s: self.rate.or(seen.decode_tokens_per_s),
                ..seen
            },
            work: (!tokenized.request.strategy.is_plain()).then_some(work),
            prompt_ids: tokenized.prompt_ids,
            ids,
            text: pieces.concat(),
            pieces,
            stop,
            choices,
            ..Completion::default()
        };
        if let Some(reader) = reader {
            reader.finish(&mut answer);
        }
        answer
    }

    fn is_over(&self) -> bool {
        self.stops.is_found || self.tokenized.is_over(&self.ids)
    }
}

impl<L: Listener> AnswerWriter<'_, L> {
    /// Returns whether more are wanted. `are_last` says that no more will come, whatever the limit.
    pub async fn take(&mut self, tokens: &[TokenId], are_last: bool) -> Result<bool, Error> {
        let at_ms = self.started.elapsed().as_secs_f64() * 1000.0;
        if !tokens.is_empty() {
            self.first_ms.get_or_insert(at_ms);
            self.last_ms = at_ms;
        }
        let mut streamed = Vec::new();
        for (count, &id) in (1..).zip(tokens) {
            if self.is_over() {
                break;
            }
            self.ids.push(id);
            let is_last = self.is_over() || (are_last && count == tokens.len());
            let mark = self.reader.as_ref().map_or("", |reader| reader.mark(id));
            let piece = self.stream.push(id, is_last)? + mark;
            let text = self.constraints.map_or_else(
                || piece.clone(),
                |given| self.stops.release(given, &piece, is_last),
            );
            self.pieces.push(piece);
            let ends = is_last || self.stops.is_found;
            let spoken = self.reader.as_mut().map(|reader| reader.push(&text, ends));
            streamed.push(StreamedToken {
                id,
                text,
                spoken,
                at_ms,
            });
        }
        self.listener.on_tokens(streamed).await?;
        Ok(!self.is_over())
    }

    /// Makes a choice the whole answer, however long it is.
    pub async fn settle(
        &mut self,
        ids: &[TokenId],
        text: &str,
        choices: Vec<ScoredChoice>,
    ) -> Result<(), Error> {
        let at_ms = self.started.elapsed().as_secs_f64() * 1000.0;
        let pieces = (1..)
            .zip(ids)
            .map(|(count, &id)| self.stream.push(id, count == ids.len()));
        self.pieces = pieces.collect::<Result<_, _>>()?;
        // A tokenizer can normalize a text, or leave out a special token.
        if self.pieces.concat() != text {
            self.pieces.fill(String::new());
            self.pieces[0] = text.to_owned();
        }
        self.ids = ids.to_vec();
        self.choices = choices;
        self.first_ms = Some(at_ms);
        self.last_ms = at_ms;
        let streamed = ids
            .iter()
            .zip(&self.pieces)
            .map(|(&id, text)| StreamedToken {
                id,
                text: text.clone(),
                spoken: None,
                at_ms,
            });
        self.listener.on_tokens(streamed.collect()).await
    }
}

impl<L: Listener> TokenSink for AnswerWriter<'_, L> {
    async fn accept(&mut self, tokens: &[TokenId]) -> Result<bool, Error> {
        self.take(tokens, false).await
    }

    fn is_timed(&self) -> bool {
        self.is_timed
    }

    fn set_rate(&mut self, tokens_per_s: f64) {
        self.rate = Some(tokens_per_s);
    }
}
