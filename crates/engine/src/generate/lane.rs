//! A lane continues a prompt, plainly or with a strategy.

use photofinish_protocol::bench::Limit;
use photofinish_protocol::{Completion, CompletionRequest, Note, Prompt, Sampling, StreamedToken, TokenId};
use web_time::Instant;

use crate::generate::answer::{Answer, TokenizedRequest};
use crate::generate::guide::Guide;
use crate::sampler::Sampler;
use crate::{Backend, Error, KvPrefix, LoadedPartner, Spec, Tokenizer};

/// Follows a lane as it writes.
pub trait Listener {
    /// Gets the new tokens, or none during other work. An error ends the run with that error.
    async fn on_tokens(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error>;

    fn note(&mut self, _: Note) {}
}

/// A listener that lets the lane run to its end.
pub struct Silent;

impl Listener for Silent {
    async fn on_tokens(&mut self, _: Vec<StreamedToken>) -> Result<(), Error> {
        Ok(())
    }
}

/// One model at one precision on one backend.
pub struct Lane<B: Backend> {
    pub backend: B,
    pub tokenizer: Tokenizer,
    /// The second model of its strategy.
    pub partner: Option<LoadedPartner<B>>,
    /// What it last wrote or read. A chat's next turn, or a prompt with a new end, goes on from there.
    pub(crate) prefix: Option<KvPrefix<B>>,
}

impl<B: Backend> Lane<B> {
    pub fn new(backend: B, tokenizer: Tokenizer) -> Self {
        Self { backend, tokenizer, partner: None, prefix: None }
    }

    pub async fn generate(
        &mut self,
        prompt: &Prompt,
        max_tokens: usize,
        sampling: Sampling,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        self.complete(&CompletionRequest::plain(prompt.clone(), max_tokens, sampling), listener).await
    }

    pub async fn complete(
        &mut self,
        request: &CompletionRequest,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        self.write(request, true, listener).await
    }

    /// It writes past the end token and any stop text, so that every lane does equal work, and it runs the whole prompt,
    /// whatever the lane has read before.
    pub async fn time(
        &mut self,
        request: &CompletionRequest,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        let kept = self.prefix.take();
        self.forget();
        let answer = self.write(request, false, listener).await;
        self.prefix = kept;
        answer
    }

    /// The next prompt is run whole.
    pub fn forget(&mut self) {
        self.prefix = None;
        self.local_partner().into_iter().for_each(Self::forget);
    }

    pub fn set_threads(&mut self, threads: usize) -> usize {
        self.local_partner().map(|partner| partner.set_threads(threads));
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
            let request = CompletionRequest::plain(Prompt::Tokens(vec![TokenId(0)]), tokens, Sampling::READABLE);
            let rate = self.time(&request, listener).await?.timing.decode_tokens_per_s;
            best = best.into_iter().chain(rate).reduce(f64::max);
            if started.elapsed().as_secs_f64() > SECONDS {
                break;
            }
        }
        Ok(best)
    }

    /// Runs each kernel once, so that compiling them is not timed as part of an answer.
    pub async fn warm_up(&mut self) -> Result<(), Error> {
        let sizes = self.backend.sizes();
        for (prompt, limit) in [(20, 1), (2, 3)] {
            let tokens = vec![TokenId(0); prompt];
            if prompt + limit <= sizes.context {
                let sampler = Sampler::new(Sampling::READABLE, sizes.vocabulary, &tokens);
                let mut cache = B::Cache::default();
                self.backend.decode(&mut cache, &tokens, sampler, limit, &mut Vec::new()).await?;
            }
        }
        Ok(())
    }

    /// `may_end` is whether an end token ends it.
    pub(crate) fn tokenize<'a>(
        &self,
        request: &'a CompletionRequest,
        may_end: bool,
    ) -> Result<TokenizedRequest<'a>, Error> {
        request.sampling.check()?;
        request.constraints.check(&request.strategy).map_err(Error::Constraint)?;
        let Spec { sizes, end_tokens, .. } = self.backend.spec();
        let prompt_ids = self.tokenizer.encode_prompt(&request.prompt, sizes.context)?;
        let turn_end = self.tokenizer.turn_end().filter(|_| request.prompt.is_chat());
        let end_tokens: Vec<_> = end_tokens.iter().copied().chain(turn_end).collect();
        let grammar = request.constraints.schema.as_ref().map(|schema| self.tokenizer.compile(schema)).transpose()?;
        Ok(TokenizedRequest {
            request,
            guide: grammar.map(|grammar| Guide::new(grammar, end_tokens.clone())),
            end_tokens: if may_end { end_tokens } else { Vec::new() },
            limit: request.max_tokens.min(sizes.context - prompt_ids.len()),
            prompt_ids,
            vocabulary: sizes.vocabulary,
        })
    }

    /// What it has already read.
    pub(crate) fn resume(&mut self) -> (&mut KvPrefix<B>, &mut B) {
        (self.prefix.get_or_insert_default(), &mut self.backend)
    }

    /// Decodes token by token. The request is the answer's own, unless a strategy has changed the prompt.
    pub(crate) async fn stream(
        &mut self,
        tokenized: &TokenizedRequest<'_>,
        answer: &mut Answer<'_, impl Listener>,
    ) -> Result<(), Error> {
        let ids = &tokenized.prompt_ids;
        let (prefix, backend) = self.resume();
        let last = prefix.approach(backend, ids, ids.len() - 1, answer.listener).await?;
        let decoded = backend.decode(&mut prefix.cache, last, tokenized.sampler(), tokenized.limit, answer).await;
        prefix.record(last, &answer.ids);
        answer.count([answer.ids.len()]);
        decoded
    }

    async fn write(
        &mut self,
        request: &CompletionRequest,
        may_end: bool,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        let (started, tokenizer) = (Instant::now(), self.tokenizer.clone());
        let unfinished = if let Prompt::Tokens(ids) = &request.prompt { tokenizer.unfinished(ids) } else { &[] };
        let mut answer =
            Answer::new(listener, self.tokenize(request, may_end)?, tokenizer.stream(unfinished)?, started);
        answer.is_timed = !may_end && request.strategy.is_plain();
        answer.constraints = may_end.then_some(&request.constraints);
        if request.constraints.choices.is_empty() {
            let mut partner = self.partner.take();
            let written = self.follow_strategy(partner.as_mut(), &mut answer).await;
            self.partner = partner;
            written?;
        } else {
            self.pick_choice(&mut answer).await?;
        }
        let mut answer = answer.finish();
        if let Some(alternatives) = request.logprobs {
            answer.logprobs = Some(self.logprobs(&answer, alternatives, listener).await?);
        }
        Ok(answer)
    }
}
