//! Answers many requests in shared passes, with the tokens that each gets alone.

use photofinish_protocol::{Completion, CompletionRequest, TokenId};
use web_time::Instant;

use super::batch::{Sequence, advance};
use crate::generate::answer::{AnswerWriter, TokenizedRequest};
use crate::{Backend, Error, Lane, Listener, Silent, screen, task};

/// More sequences than this gain next to nothing on a CPU.
const WIDTH: usize = 12;
/// A batch is only a short cut, so it takes no more than this for its caches.
const MOST_BYTES: u64 = 300_000_000;

impl<B: Backend> Lane<B> {
    /// `None` if they would gain nothing by it, or need passes of their own. `room` is the bytes
    /// that their caches may take.
    pub async fn complete_together(
        &mut self,
        requests: &[&CompletionRequest],
        room: u64,
        listener: &mut impl Listener,
    ) -> Result<Option<Vec<Completion>>, Error> {
        let is_plain = |request: &&CompletionRequest| {
            request.strategy.is_token_by_token()
                && request.strategy == requests[0].strategy
                && request.logprobs.is_none()
        };
        if requests.len() < 2 || !requests.iter().all(is_plain) {
            return Ok(None);
        }
        let mut answers = match self.backend.spec().heads() {
            Some(_) => self.answer_together(requests).await?,
            None => self.write_together(requests, room, listener).await?,
        };
        for answer in answers.iter_mut().flatten() {
            answer.is_batched = true;
        }
        Ok(answers)
    }

    async fn answer_together(
        &mut self,
        requests: &[&CompletionRequest],
    ) -> Result<Option<Vec<Completion>>, Error> {
        let spec = self.backend.spec();
        let choices = &requests[0].constraints.choices;
        let mut texts = Vec::new();
        for request in requests {
            if request.constraints.choices != *choices {
                return Ok(None);
            }
            spec.check_for_heads(spec.heads().ok_or(Error::NoTask)?, request)?;
            texts.push(task::message_of(&request.prompt)?);
        }
        self.answer_messages(&texts, choices).await.map(Some)
    }

    async fn write_together(
        &mut self,
        requests: &[&CompletionRequest],
        room: u64,
        listener: &mut impl Listener,
    ) -> Result<Option<Vec<Completion>>, Error> {
        let spec = self.backend.spec();
        let requests: Vec<_> = requests
            .iter()
            .map(|request| spec.as_taught(request))
            .collect();
        // The choices of one request already fill their passes.
        if requests
            .iter()
            .any(|request| !request.constraints.choices.is_empty())
        {
            return Ok(None);
        }
        let tokenize = |request| self.tokenize(request, true);
        let all: Vec<_> = requests
            .iter()
            .map(AsRef::as_ref)
            .map(tokenize)
            .collect::<Result<_, _>>()?;
        let longest = all
            .iter()
            .map(TokenizedRequest::capacity)
            .max()
            .unwrap_or(1);
        let each = spec.cache_bytes(spec.sizes.capacity_for(longest)).max(1);
        let width = WIDTH.min((room.min(MOST_BYTES) / each) as usize);
        if width < 2 {
            return Ok(None);
        }
        self.set_experts(requests[0].strategy.experts())?;

        let tokenizer = self.tokenizer.clone();
        let mut listeners: Vec<_> = all.iter().map(|_| Silent).collect();
        let mut writers = Vec::new();
        for (tokenized, silent) in all.into_iter().zip(&mut listeners) {
            let request = tokenized.request;
            let stream = tokenizer.stream_after(&request.prompt)?;
            let writer = AnswerWriter::new(silent, tokenized, stream, Instant::now());
            writers.push(writer.for_reading(&tokenizer));
        }
        self.fill(&mut writers, width, listener).await?;
        let finish = |writer: AnswerWriter<_>| writer.finish_validated(&tokenizer);
        writers
            .into_iter()
            .map(finish)
            .collect::<Result<_, _>>()
            .map(Some)
    }

    /// What all prompts begin with is read once. A request that ends makes room for the next.
    async fn fill(
        &mut self,
        writers: &mut [AnswerWriter<'_, Silent>],
        width: usize,
        listener: &mut impl Listener,
    ) -> Result<(), Error> {
        let opening = opening(
            writers
                .iter()
                .map(|writer| &writer.tokenized.prompt_ids[..]),
        )
        .to_vec();
        let backend = &mut self.backend;
        let trunk = self.prefix.get_or_insert_default();
        trunk.hold(backend, &opening, listener).await?;
        let mut screen = self.screen.as_mut().filter(|_| screen::is_on_host(backend));
        let mut waiting = writers
            .iter_mut()
            .filter(|writer| writer.tokenized.limit > 0);
        let mut batch = Vec::new();
        let mut writing = Vec::new();
        let mut rows = Vec::new();
        loop {
            for writer in waiting.by_ref().take(width - batch.len()) {
                let cache = backend.fork(&trunk.cache)?;
                batch.push(Sequence::resumed(
                    writer.tokenized.clone(),
                    cache,
                    opening.len(),
                ));
                writing.push(writer);
            }
            if batch.is_empty() {
                return Ok(());
            }
            let written = advance((backend, screen.as_deref_mut()), &mut batch, &mut rows).await?;
            for place in written.into_iter().rev() {
                let ids = &batch[place].ids;
                if !writing[place].take(&ids[ids.len() - 1..], false).await? {
                    writing.remove(place).count([batch.remove(place).ids.len()]);
                }
            }
            listener.on_tokens(Vec::new()).await?;
        }
    }
}

/// It leaves each prompt a token to predict from.
fn opening<'a>(prompts: impl Iterator<Item = &'a [TokenId]>) -> &'a [TokenId] {
    let shared = |one: &'a [TokenId], other: &[TokenId]| {
        &one[..one.iter().zip(other).take_while(|(a, b)| a == b).count()]
    };
    let starts = prompts.map(|prompt| &prompt[..prompt.len() - 1]);
    starts.reduce(shared).unwrap_or_default()
}
