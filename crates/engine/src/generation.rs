//! A lane continues a prompt, plainly or with a strategy.

use photofinish_protocol::bench::Limit;
use photofinish_protocol::{Completion, Note, Order, Prompt, Sampling, StreamedToken, TokenId};
use web_time::Instant;

use crate::answer::{Answer, Brief};
use crate::sampler::Sampler;
use crate::{Backend, Error, Helper, Reading, Tokenizer};

/// Follows a lane as it writes.
pub trait Listener {
    /// Gets the new tokens, or none during other work. An error ends the run with that error.
    async fn hear(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error>;

    fn note(&mut self, _: Note) {}
}

/// A listener that lets the lane run to its end.
pub struct Silent;

impl Listener for Silent {
    async fn hear(&mut self, _: Vec<StreamedToken>) -> Result<(), Error> {
        Ok(())
    }
}

/// One model at one precision on one backend.
pub struct Lane<B: Backend> {
    pub backend: B,
    pub tokenizer: Tokenizer,
    /// The second model of its strategy.
    pub helper: Option<Helper<B>>,
    /// What it last wrote or read. A chat's next turn, or a prompt with a new end, goes on from there.
    pub(crate) reading: Option<Reading<B>>,
}

impl<B: Backend> Lane<B> {
    pub fn new(backend: B, tokenizer: Tokenizer) -> Self {
        Self { backend, tokenizer, helper: None, reading: None }
    }

    pub async fn generate(
        &mut self,
        prompt: &Prompt,
        max_tokens: usize,
        sampling: Sampling,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        self.fulfil(&Order::plain(prompt.clone(), max_tokens, sampling), listener).await
    }

    pub async fn fulfil(&mut self, order: &Order, listener: &mut impl Listener) -> Result<Completion, Error> {
        self.write(order, true, listener).await
    }

    /// It writes past the end token, so that every lane does equal work, and it runs the whole prompt,
    /// whatever the lane has read before.
    pub async fn time(&mut self, order: &Order, listener: &mut impl Listener) -> Result<Completion, Error> {
        let kept = self.reading.take();
        self.forget();
        let answer = self.write(order, false, listener).await;
        self.reading = kept;
        answer
    }

    /// The next prompt is run whole.
    pub fn forget(&mut self) {
        self.reading = None;
        self.local_helper().into_iter().for_each(Self::forget);
    }

    pub fn set_threads(&mut self, threads: usize) -> usize {
        self.local_helper().map(|helper| helper.set_threads(threads));
        self.backend.set_threads(threads)
    }

    /// How fast its weights can merely be read, where the backend can tell.
    pub async fn measure_limit(&self) -> Result<Option<Limit>, Error> {
        const SECONDS: f64 = 0.25;
        // The first pass wakes the threads, and has a browser optimize the code.
        let Some(bytes) = self.backend.read_weights(1).await? else { return Ok(None) };
        let (started, mut passes) = (Instant::now(), 0);
        while started.elapsed().as_secs_f64() < SECONDS {
            // More and more at a time, so that waiting for a GPU's answer hardly counts.
            let more = 1 + passes / 2;
            self.backend.read_weights(more).await?;
            passes += more;
        }
        let tokens_per_s = passes as f64 / started.elapsed().as_secs_f64();
        Ok(Some(Limit { bytes, tokens_per_s, dispatches: self.backend.dispatches_per_token() }))
    }

    /// Its decode speed in tokens per second: the best of a few short runs, and of just one on a slow device.
    pub async fn pace(&mut self, listener: &mut impl Listener) -> Result<Option<f64>, Error> {
        const SECONDS: f64 = 0.4;
        let (started, mut best) = (Instant::now(), None::<f64>);
        for tokens in [6, 24, 24] {
            let order = Order::plain(Prompt::Tokens(vec![TokenId(0)]), tokens, Sampling::READABLE);
            let rate = self.time(&order, listener).await?.timing.decode_tokens_per_s;
            best = best.into_iter().chain(rate).reduce(f64::max);
            if started.elapsed().as_secs_f64() > SECONDS {
                break;
            }
        }
        Ok(best)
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

    /// `may_end` is whether an end token ends it.
    pub(crate) fn brief<'a>(&self, order: &'a Order, may_end: bool) -> Result<Brief<'a>, Error> {
        order.sampling.check()?;
        let decoder = self.backend.decoder();
        let prompt_ids = self.tokenizer.encode_prompt(&order.prompt, decoder.context)?;
        let turn_end = self.tokenizer.turn_end().filter(|_| order.prompt.is_chat());
        Ok(Brief {
            order,
            end_tokens: decoder.end_tokens.iter().copied().chain(turn_end).filter(|_| may_end).collect(),
            limit: order.max_tokens.min(decoder.context - prompt_ids.len()),
            prompt_ids,
            vocabulary: decoder.vocabulary,
        })
    }

    /// What it has already read of this prompt, with room for the answer.
    pub(crate) fn resume(&mut self, ids: &[TokenId], capacity: usize) -> Result<(&mut Reading<B>, &mut B), Error> {
        let reading = Reading::resume(self.reading.take(), &mut self.backend, ids, capacity)?;
        Ok((self.reading.insert(reading), &mut self.backend))
    }

    /// Decodes token by token. The brief is the answer's own, unless a strategy has changed the prompt.
    pub(crate) async fn stream(
        &mut self,
        brief: &Brief<'_>,
        answer: &mut Answer<'_, impl Listener>,
    ) -> Result<(), Error> {
        let ids = &brief.prompt_ids;
        let (reading, backend) = self.resume(ids, brief.capacity())?;
        let last = reading.approach(backend, ids, ids.len() - 1, answer.listener).await?;
        let decoded = backend.decode(&mut reading.cache, last, brief.sampler(), brief.limit, answer).await;
        reading.record(last, &answer.ids);
        answer.count([answer.ids.len()]);
        decoded
    }

    async fn write(&mut self, order: &Order, may_end: bool, listener: &mut impl Listener) -> Result<Completion, Error> {
        let (started, tokenizer) = (Instant::now(), self.tokenizer.clone());
        let mut answer = Answer::new(listener, self.brief(order, may_end)?, tokenizer.stream()?, started);
        answer.is_timed = !may_end && order.strategy.is_plain();
        let mut helper = self.helper.take();
        let written = self.follow_strategy(helper.as_mut(), &mut answer).await;
        self.helper = helper;
        written.map(|()| answer.finish())
    }
}
