//! A lane continues a prompt, plainly or with a strategy.

use photofinish_protocol::{
    Completion, CompletionRequest, Note, Prompt, Routing, Sampling, StreamedToken, TokenId,
};
use web_time::Instant;

use crate::calls::{Offer, call_grammar};
use crate::generate::answer::{AnswerWriter, TokenizedRequest};
use crate::generate::guide::Guide;
use crate::generate::prefixes::Prefixes;
use crate::model::spec::experts_to_run;
use crate::screen::{self, Screen};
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
    /// With one, it reads little of the vocabulary projection while it decodes token by token.
    pub(crate) screen: Option<Screen>,
    /// What it last wrote or read. A chat's next turn, or a prompt with a new end, goes on from
    /// there.
    pub(crate) prefix: Option<KvPrefix<B>>,
    pub(crate) others: Prefixes<B>,
    /// Those of a token, in a sparse model.
    trained_experts: usize,
}

impl<B: Backend> Lane<B> {
    pub fn new(backend: B, tokenizer: Tokenizer) -> Self {
        Self {
            trained_experts: backend.sizes().active_experts,
            backend,
            tokenizer,
            partner: None,
            screen: None,
            prefix: None,
            others: Prefixes::default(),
        }
    }

    pub async fn generate(
        &mut self,
        prompt: &Prompt,
        max_tokens: usize,
        sampling: Sampling,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        self.complete(
            &CompletionRequest::plain(prompt.clone(), max_tokens, sampling),
            listener,
        )
        .await
    }

    pub async fn complete(
        &mut self,
        request: &CompletionRequest,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        self.write(request, true, listener).await
    }

    /// It writes past the end token and any stop text, so that every lane does equal work, and it
    /// runs the whole prompt, whatever the lane has read before.
    pub async fn time(
        &mut self,
        request: &CompletionRequest,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        self.set_experts(request.strategy.experts())?;
        let kept = self.prefix.take();
        self.local_partner().into_iter().for_each(Self::forget);
        let answer = self.write(request, false, listener).await;
        self.prefix = kept;
        answer
    }

    /// Like `time`, with the whole vocabulary projection at every step.
    pub async fn time_unscreened(
        &mut self,
        request: &CompletionRequest,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        let screen = self.screen.take();
        let answer = self.time(request, listener).await;
        self.screen = screen;
        answer
    }

    /// The next prompt is run whole.
    pub fn forget(&mut self) {
        self.prefix = None;
        self.others.clear();
        self.local_partner().into_iter().for_each(Self::forget);
    }

    /// Until it is told otherwise, each token goes through this many experts. `None` is as many as
    /// it was trained with.
    pub fn set_experts(&mut self, count: Option<usize>) -> Result<(), Error> {
        let asked = experts_to_run(count, self.trained_experts)?;
        if asked != self.backend.sizes().active_experts {
            self.prefix = None;
            self.others.clear();
            self.backend.set_experts(asked);
        }
        Ok(())
    }

    /// The bytes of weights that a token reads, if it is a mixture of experts.
    pub async fn active_bytes(&self) -> Result<Option<u64>, Error> {
        if self.trained_experts == 0 {
            Ok(None)
        } else {
            self.backend.read_weights(0).await
        }
    }

    /// Which experts these tokens go through, as the model was trained.
    pub async fn routing(&mut self, ids: &[TokenId]) -> Result<Routing, Error> {
        self.set_experts(Some(self.trained_experts.max(1)))?;
        let layers = self.backend.routes(ids).await?;
        let sizes = self.backend.sizes();
        let of_token = |token| {
            layers
                .iter()
                .map(|layer| layer[token * sizes.active_experts..][..sizes.active_experts].to_vec())
                .collect()
        };
        Ok(Routing {
            experts: sizes.experts,
            chosen: (0..ids.len()).map(of_token).collect(),
        })
    }

    pub fn set_threads(&mut self, threads: usize) -> usize {
        self.local_partner()
            .map(|partner| partner.set_threads(threads));
        self.backend.set_threads(threads)
    }

    /// `may_end` is whether an end token ends it.
    pub(crate) fn tokenize<'a>(
        &self,
        request: &'a CompletionRequest,
        may_end: bool,
    ) -> Result<TokenizedRequest<'a>, Error> {
        if self.backend.spec().gives_states() {
            self.backend.spec().check_causal("write a text")?;
        }
        request.sampling.check()?;
        request
            .constraints
            .check(&request.strategy)
            .map_err(Error::Constraint)?;
        self.backend.spec().check_strategy(&request.strategy)?;
        let Spec {
            sizes, end_tokens, ..
        } = self.backend.spec();
        let prompt_ids = self
            .tokenizer
            .encode_prompt(&request.prompt, sizes.context)?;
        let turn_end = self
            .tokenizer
            .turn_end()
            .filter(|_| request.prompt.is_chat());
        let end_tokens: Vec<_> = end_tokens.iter().copied().chain(turn_end).collect();
        let mut grammar = request
            .constraints
            .schema
            .as_ref()
            .map(|schema| self.tokenizer.compile(schema))
            .transpose()?;
        let offer = Offer::of(request, &self.tokenizer)?;
        if let Some(offer) = offer.clone() {
            let place = (&prompt_ids[..], sizes.vocabulary);
            grammar = Some(call_grammar(offer, &self.tokenizer, grammar, place)?);
        }
        Ok(TokenizedRequest {
            request,
            offer,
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

    /// Decodes token by token. The request is the answer's own, unless a strategy has changed the
    /// prompt.
    pub(crate) async fn stream(
        &mut self,
        tokenized: &TokenizedRequest<'_>,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let ids = &tokenized.prompt_ids;
        let prefix = self.prefix.get_or_insert_default();
        let last = prefix
            .prefill_before(&mut self.backend, ids, ids.len() - 1, answer.listener)
            .await?;
        let decoder = (&mut self.backend, self.screen.as_mut());
        let sampler = tokenized.sampler();
        let decoded = screen::decode(
            decoder,
            &mut prefix.cache,
            last,
            sampler,
            tokenized.limit,
            answer,
        )
        .await;
        prefix.record(last, &answer.ids);
        answer.count([answer.ids.len()]);
        decoded
    }

    async fn fill_in(&mut self, answer: &mut AnswerWriter<'_, impl Listener>) -> Result<(), Error> {
        if !answer.tokenized.request.constraints.choices.is_empty() {
            return self.pick_choice(answer).await;
        }
        let mut partner = self.partner.take();
        let written = self.follow_strategy(partner.as_mut(), answer).await;
        self.partner = partner;
        written
    }

    async fn write(
        &mut self,
        request: &CompletionRequest,
        may_end: bool,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        if self.backend.spec().heads().is_some() {
            return self.answer_message(request, !may_end, listener).await;
        }
        let request = &*self.backend.spec().as_taught(request);
        self.set_experts(request.strategy.experts())?;
        let started = Instant::now();
        let tokenizer = self.tokenizer.clone();
        let mut answer = AnswerWriter::new(
            listener,
            self.tokenize(request, may_end)?,
            tokenizer.stream_after(&request.prompt)?,
            started,
        );
        answer.is_timed = !may_end && request.strategy.is_token_by_token();
        let mut unstored = None;
        if may_end {
            answer = answer.for_reading(&tokenizer);
            unstored = self
                .take_best_prefix(&answer.tokenized, answer.listener)
                .await?;
        }
        let written = self.fill_in(&mut answer).await;
        self.store_prefix(unstored).await;
        written?;
        let mut answer = answer.finish_validated(&tokenizer)?;
        if let Some(alternatives) = request.logprobs {
            answer.logprobs = Some(self.logprobs(&answer, alternatives, listener).await?);
        }
        Ok(answer)
    }
}
