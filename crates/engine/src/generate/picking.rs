//! An encoder answers a message: each field takes its likeliest value.

use photofinish_protocol::{
    Completion, CompletionRequest, Note, Sampling, ScoredChoice, StopReason, Strategy,
    StreamedToken, Timing, TokenId, Work,
};
use web_time::Instant;

use crate::task::{self, Heads, Task, softmax};
use crate::{Backend, Error, Lane, Listener, LoadedPartner, Prompt, Spec, TokenizedMessage, math};

impl Spec {
    /// Fails if the request asks an encoder for more than its task gives.
    pub(crate) fn check_for_heads(
        &self,
        heads: &Heads,
        request: &CompletionRequest,
    ) -> Result<(), Error> {
        self.check_strategy(&request.strategy)?;
        if request.logprobs.is_some() {
            return Err(Error::OnlyAnswers("give the probabilities of tokens"));
        }
        let labels = heads.labels();
        match request
            .constraints
            .choices
            .iter()
            .find(|choice| !labels.contains(choice))
        {
            Some(choice) => Err(Error::Constraint(format!(
                "The choice “{choice}” is none of this model's labels. Spell it as the model \
                 does, or leave the choices out."
            ))),
            None => Ok(()),
        }
    }

    /// What the request sets in vain, for an encoder with a task.
    pub fn unread_settings(&self, request: &CompletionRequest) -> Option<&'static str> {
        self.heads()?;
        let has_more =
            matches!(&request.prompt, Prompt::Chat { messages, .. } if messages.len() > 1);
        let samples = ![Sampling::GREEDY, Sampling::READABLE].contains(&request.sampling);
        let is_held = request.constraints.schema.is_some() || !request.constraints.stop.is_empty();
        (has_more || samples || is_held).then_some(
            "A task model reads only the newest message, and gives its likeliest answer. A system \
             prompt, sampling settings, stop texts and a schema have no effect on it.",
        )
    }
}

/// `choices` are the only labels that count, unless there are none.
fn pick(
    heads: &Heads,
    text: &str,
    message: &TokenizedMessage,
    scores: &[f32],
    choices: &[String],
) -> Completion {
    let labels = heads.labels();
    let mut answer = Completion::default();
    let mut values = Vec::new();
    let mut confidence = 1.0;
    for (field, mut candidates) in heads.fields.iter().zip(heads.candidates(message.ids.len())) {
        if !choices.is_empty() {
            let place = |choice| labels.iter().position(|label| label == choice);
            candidates = choices
                .iter()
                .filter_map(place)
                .map(|at| candidates[at])
                .collect();
        }
        let logits: Vec<f32> = candidates.iter().map(|one| one.logit(scores)).collect();
        let probabilities = softmax(&logits, heads.temperature);
        let best = math::argmax(&logits);
        confidence *= probabilities[best];
        values.push(field.value(candidates[best].pick, text, &message.places));
        if heads.is_json() {
            answer.fields.push(ScoredChoice {
                text: field.name(),
                probability: probabilities[best],
            });
        } else if !labels.is_empty() {
            let texts = if choices.is_empty() { &labels } else { choices };
            answer.choices = ScoredChoice::all(texts, probabilities);
        }
    }
    answer.prompt_ids.clone_from(&message.ids);
    answer.confidence = Some(confidence);
    in_one_piece(answer, heads.answer(values))
}

/// An answer counts as one token, whose id is a hash of its text. So lanes part where that differs.
fn in_one_piece(answer: Completion, text: String) -> Completion {
    let hash = text.bytes().fold(0u32, |hash, byte| {
        hash.wrapping_mul(31).wrapping_add(byte.into())
    });
    Completion {
        ids: vec![TokenId(hash)],
        pieces: vec![text.clone()],
        text,
        stop: StopReason::End,
        ..answer
    }
}

impl<B: Backend> Lane<B> {
    /// Gives `take` each message's states, in order. As many as fit the context share a pass.
    pub async fn encode_messages(
        &mut self,
        mut messages: &[&[TokenId]],
        mut take: impl FnMut(&B, &[f32]),
    ) -> Result<(), Error> {
        let sizes = self.backend.sizes();
        while !messages.is_empty() {
            let mut tokens = 0;
            let fits = |ids: &&&[TokenId]| {
                tokens += ids.len();
                tokens <= sizes.context
            };
            let count = messages.iter().take_while(fits).count().max(1);
            let (pass, later) = messages.split_at(count);
            let states = self.backend.encode(pass).await?;
            if !math::all_finite(&states) {
                return Err(Error::NotFinite);
            }
            let mut rest = &states[..];
            for ids in pass {
                let own = rest.split_off(..ids.len() * sizes.width);
                take(&self.backend, own.unwrap_or_default());
            }
            messages = later;
        }
        Ok(())
    }

    /// What `Heads::scores` gives for each message.
    pub async fn score_messages(
        &mut self,
        messages: &[&[TokenId]],
    ) -> Result<Vec<Vec<f32>>, Error> {
        let mut all = Vec::new();
        let score = |backend: &B, states: &[f32]| {
            let task = backend.spec().heads().zip(backend.field_head());
            all.push(task.map(|(heads, head)| heads.scores(head, states)));
        };
        self.encode_messages(messages, score).await?;
        all.into_iter().collect::<Option<_>>().ok_or(Error::NoTask)
    }

    /// Answers many messages in few passes.
    pub async fn answer_messages(
        &mut self,
        texts: &[&str],
        choices: &[String],
    ) -> Result<Vec<Completion>, Error> {
        let context = self.backend.sizes().context;
        let read = |text: &&str| self.tokenizer.read_message(text, context);
        let messages: Vec<_> = texts.iter().map(read).collect::<Result<_, _>>()?;
        let ids: Vec<&[TokenId]> = messages.iter().map(|message| &message.ids[..]).collect();
        let scores = self.score_messages(&ids).await?;
        let heads = self.backend.spec().heads().ok_or(Error::NoTask)?;
        let answer = |at: usize| pick(heads, texts[at], &messages[at], &scores[at], choices);
        Ok((0..texts.len()).map(answer).collect())
    }

    /// How many of these messages it answers in a second, when they all wait.
    pub async fn messages_per_s(&mut self, texts: &[&str]) -> Result<f64, Error> {
        let started = Instant::now();
        self.answer_messages(texts, &[]).await?;
        Ok(texts.len() as f64 / started.elapsed().as_secs_f64().max(1e-4))
    }

    /// A timed run also has its messages a second, on a pass full of this one, as its decode rate.
    pub(crate) async fn answer_message(
        &mut self,
        request: &CompletionRequest,
        is_timed: bool,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        /// No encoder in use has a shorter context.
        const PASS_TOKENS: usize = 256;
        let started = Instant::now();
        let spec = self.backend.spec();
        spec.check_for_heads(spec.heads().ok_or(Error::NoTask)?, request)?;
        let text = task::message_of(&request.prompt)?;
        let mut answer = self
            .answer_messages(&[text], &request.constraints.choices)
            .await?
            .swap_remove(0);
        if let Strategy::Route { threshold, .. } = request.strategy {
            answer = self
                .route_message(text, answer, threshold, listener)
                .await?;
        }
        let at_ms = started.elapsed().as_secs_f64() * 1000.0;
        let token = StreamedToken {
            spoken: None,
            id: answer.ids[0],
            text: answer.text.clone(),
            at_ms,
        };
        listener.on_tokens(vec![token]).await?;
        answer.timing = Timing {
            ttft_ms: at_ms,
            decode_tokens_per_s: None,
        };
        if is_timed {
            let copies = vec![text; (PASS_TOKENS / answer.prompt_ids.len()).max(1)];
            answer.timing.decode_tokens_per_s = Some(self.messages_per_s(&copies).await?);
        }
        Ok(answer)
    }

    /// An answer that it is unsure of gives way to the strong lane's.
    async fn route_message(
        &mut self,
        text: &str,
        own: Completion,
        threshold: f32,
        listener: &mut impl Listener,
    ) -> Result<Completion, Error> {
        let mut work = Work {
            total_tokens: 1,
            sequential_tokens: 1,
            confidence: own.confidence,
            samples: vec![own.text.clone()],
            ..Work::default()
        };
        if threshold < 1.0 && own.confidence >= Some(threshold.into()) {
            return Ok(Completion {
                work: Some(work),
                ..own
            });
        }
        listener.note(Note::HandedOver);
        let task = self.backend.spec().task.clone().ok_or(Error::NoTask)?;
        let theirs = match self.partner.as_mut().ok_or(Error::NoPartner)? {
            LoadedPartner::Remote(ask) => ask(task.request(text)).await?,
            LoadedPartner::Local { lane, .. } => {
                let request = task.request_of(lane.backend.spec(), text);
                Box::pin(lane.complete(&request, &mut crate::Silent))
                    .await?
                    .text
            }
        };
        work.handed_over = 1;
        let answer = Completion {
            prompt_ids: own.prompt_ids,
            work: Some(work),
            ..Completion::default()
        };
        Ok(in_one_piece(answer, theirs.trim().to_owned()))
    }
}

impl Task {
    /// As `request`, but a model with a task of its own gets the bare message.
    pub fn request_of(&self, other: &Spec, message: &str) -> CompletionRequest {
        match other.task {
            Some(_) => {
                CompletionRequest::plain(message.into(), self.max_tokens(), Sampling::GREEDY)
            }
            None => self.request(message),
        }
    }
}
