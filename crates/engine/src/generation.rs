//! A lane continues a prompt: prefill, decoding, streamed text, timing and the reason to stop.

use photofinish_protocol::{Completion, Prompt, Sampling, StopReason, StreamedToken, Timing, TokenId};
use web_time::Instant;

use crate::sampler::Sampler;
use crate::tokenizer::TextStream;
use crate::{Backend, Error, Output, Step, TokenSink, Tokenizer};

/// Tokens per prefill pass. The listener can stop the lane between passes.
pub(crate) const PREFILL_TOKENS: usize = 64;

/// Follows a lane as it writes.
pub trait Listener {
    /// Gets the new tokens, or none during a long prefill. An error ends the run with that error.
    async fn hear(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error>;
}

/// A listener that lets the lane run to its end.
pub struct Silent;

impl Listener for Silent {
    async fn hear(&mut self, _: Vec<StreamedToken>) -> Result<(), Error> {
        Ok(())
    }
}

/// One model at one precision on one backend.
pub struct Lane<B> {
    pub backend: B,
    pub tokenizer: Tokenizer,
}

impl<B: Backend> Lane<B> {
    pub async fn generate(
        &mut self,
        prompt: &Prompt,
        max_tokens: usize,
        sampling: Sampling,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        let mut end_tokens = self.backend.decoder().end_tokens.clone();
        end_tokens.extend(self.tokenizer.turn_end().filter(|_| prompt.is_chat()));
        self.write(prompt, max_tokens, sampling, end_tokens, listener).await
    }

    /// Times `tokens` tokens. It writes past the end token, so that every lane does equal work.
    pub async fn time(
        &mut self,
        prompt: &Prompt,
        tokens: usize,
        sampling: Sampling,
        listener: &mut impl Listener,
    ) -> Result<Timing, Error> {
        Ok(self.write(prompt, tokens, sampling, Vec::new(), listener).await?.timing)
    }

    /// Runs each kernel once, so that compiling them is not timed as part of an answer.
    pub async fn warm_up(&mut self) -> Result<(), Error> {
        let decoder = self.backend.decoder().clone();
        for (prompt, limit) in [(20, 1), (2, 3)] {
            let tokens = vec![TokenId(0); prompt];
            if prompt + limit <= decoder.context {
                let sampler = Sampler::new(Sampling::READABLE, decoder.vocabulary, &tokens);
                let mut cache = self.backend.new_cache(prompt + limit)?;
                self.backend.decode(&mut cache, &tokens, sampler, limit, &mut Vec::new()).await?;
            }
        }
        Ok(())
    }

    async fn write(
        &mut self,
        prompt: &Prompt,
        max_tokens: usize,
        sampling: Sampling,
        end_tokens: Vec<TokenId>,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        sampling.check()?;
        let started = Instant::now();
        let decoder = self.backend.decoder();
        let prompt_ids = self.tokenizer.encode_prompt(prompt, decoder.context)?;
        let limit = max_tokens.min(decoder.context - prompt_ids.len());
        let sampler = Sampler::new(sampling, decoder.vocabulary, &prompt_ids);
        let mut cache = self.backend.new_cache(prompt_ids.len() + limit)?;

        let (early, last) = prompt_ids.split_at((prompt_ids.len() - 1) / PREFILL_TOKENS * PREFILL_TOKENS);
        for tokens in early.chunks(PREFILL_TOKENS) {
            self.backend.run(&mut [Step { cache: &mut cache, tokens, outputs: 0 }], Output::Logits).await?;
            listener.hear(Vec::new()).await?;
        }
        let mut answer = Answer {
            listener,
            stream: self.tokenizer.stream()?,
            end_tokens,
            limit,
            started,
            ids: Vec::new(),
            pieces: Vec::new(),
            first_ms: None,
            last_ms: 0.0,
        };
        self.backend.decode(&mut cache, last, sampler, limit, &mut answer).await?;

        let stop = if answer.has_ended() {
            StopReason::End
        } else if limit < max_tokens {
            StopReason::Context
        } else {
            StopReason::Length
        };
        let timing = Timing::of(answer.ids.len(), answer.first_ms.unwrap_or(0.0), answer.last_ms);
        Ok(Completion {
            prompt_ids,
            ids: answer.ids,
            text: answer.pieces.concat(),
            pieces: answer.pieces,
            stop,
            timing,
        })
    }
}

/// The answer so far.
struct Answer<'a, L> {
    listener: &'a mut L,
    stream: TextStream<'a>,
    end_tokens: Vec<TokenId>,
    limit: usize,
    started: Instant,
    ids: Vec<TokenId>,
    pieces: Vec<String>,
    first_ms: Option<f64>,
    last_ms: f64,
}

impl<L> Answer<'_, L> {
    fn has_ended(&self) -> bool {
        self.ids.last().is_some_and(|id| self.end_tokens.contains(id))
    }

    fn is_over(&self) -> bool {
        self.has_ended() || self.ids.len() == self.limit
    }
}

impl<L: Listener> TokenSink for Answer<'_, L> {
    async fn accept(&mut self, tokens: &[TokenId]) -> Result<bool, Error> {
        let at_ms = self.started.elapsed().as_secs_f64() * 1000.0;
        self.first_ms.get_or_insert(at_ms);
        self.last_ms = at_ms;
        let mut streamed = Vec::new();
        for &id in tokens {
            if self.is_over() {
                break;
            }
            self.ids.push(id);
            let text = self.stream.push(id, self.is_over())?;
            self.pieces.push(text.clone());
            streamed.push(StreamedToken { id, text, at_ms });
        }
        self.listener.hear(streamed).await?;
        Ok(!self.is_over())
    }
}
