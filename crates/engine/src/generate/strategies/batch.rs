//! Sequences that go through the model together, so that its weights are read once for all.

use photofinish_protocol::{Note, Sampling, Strategy};

use crate::generate::answer::{AnswerWriter, TokenizedRequest};
use crate::lens::Distribution;
use crate::sampler::Sampler;
use crate::screen::Screen;
use crate::{Backend, Error, Lane, Listener, Output, SequenceInput, TokenId, TokenSink};

pub(super) struct Sequence<'a, B: Backend> {
    pub tokenized: TokenizedRequest<'a>,
    cache: B::Cache,
    /// What its cache does not hold yet.
    unread: Vec<TokenId>,
    sampler: Sampler,
    pub ids: Vec<TokenId>,
    /// The sum of its top tokens' probabilities, if it is routed. It costs a pass over the logits.
    pub confidence: f64,
}

impl<'a, B: Backend> Sequence<'a, B> {
    pub fn new(tokenized: TokenizedRequest<'a>) -> Self {
        Self::resumed(tokenized, B::Cache::default(), 0)
    }

    /// The cache has the prompt's first `read` tokens.
    pub fn resumed(tokenized: TokenizedRequest<'a>, cache: B::Cache, read: usize) -> Self {
        let unread = tokenized.prompt_ids[read..].to_vec();
        let sampler = tokenized.sampler();
        Self {
            tokenized,
            cache,
            unread,
            sampler,
            ids: Vec::new(),
            confidence: 0.0,
        }
    }

    pub fn is_over(&self) -> bool {
        self.tokenized.is_over(&self.ids)
    }

    fn pick(&mut self, logits: &mut [f32]) -> Result<(), Error> {
        if let Strategy::Route { .. } = self.tokenized.request.strategy {
            self.confidence += Distribution::of(logits)?.confidence();
        }
        let id = self.sampler.pick(logits)?;
        self.push(id);
        Ok(())
    }

    fn push(&mut self, id: TokenId) {
        self.unread = vec![id];
        self.ids.push(id);
    }
}

/// One pass for all sequences that are not over. Prompts join it in the pieces that they have
/// alone, as far as there is room. Returns the sequences that got a token.
pub(super) async fn advance<B: Backend>(
    (backend, mut screen): (&mut B, Option<&mut Screen>),
    sequences: &mut [Sequence<'_, B>],
    rows: &mut Vec<f32>,
) -> Result<Vec<usize>, Error> {
    let mut inputs = Vec::new();
    let mut taken = Vec::new();
    let mut room = B::PREFILL_TOKENS;
    for (index, sequence) in sequences
        .iter_mut()
        .enumerate()
        .filter(|(_, sequence)| !sequence.is_over())
    {
        let Sequence { cache, unread, .. } = sequence;
        let count = unread.len().min(B::PREFILL_TOKENS);
        let Some(left) = room.checked_sub(if count == 1 { 0 } else { count }) else {
            continue;
        };
        room = left;
        inputs.push(SequenceInput {
            cache,
            tokens: &unread[..count],
            outputs: usize::from(count == unread.len()),
        });
        taken.push((index, count));
    }
    let output = match screen {
        Some(_) => Output::Hidden,
        None => Output::Logits,
    };
    backend.run_into(&mut inputs, output, rows).await?;
    let has_read_all = |&(index, count): &(usize, usize)| {
        sequences[index].unread.drain(..count);
        sequences[index].unread.is_empty().then_some(index)
    };
    let written: Vec<usize> = taken.iter().filter_map(has_read_all).collect();
    let width = output.slot().width(backend.sizes());
    for (&index, row) in written.iter().zip(rows.chunks_mut(width)) {
        let sequence = &mut sequences[index];
        match &mut screen {
            Some(screen) => {
                let id = screen.pick_on(backend, row, &mut sequence.sampler)?;
                sequence.push(id);
            }
            None => sequence.pick(row)?,
        }
    }
    Ok(written)
}

/// The first of several samples has the request's settings. Greedy ones would all be the same, so
/// the others get a temperature.
fn varied(tokenized: &TokenizedRequest, index: usize, first_seed: usize) -> Sampler {
    const TEMPERATURE: f32 = 0.7;
    let own = tokenized.request.sampling;
    let temperature = if index > 0 && own.temperature == 0.0 {
        TEMPERATURE
    } else {
        own.temperature
    };
    tokenized.sampler_with(Sampling {
        temperature,
        seed: own.seed.wrapping_add((first_seed + index) as u32),
        ..own
    })
}

impl<B: Backend> Lane<B> {
    /// The answer is the first of several simultaneous requests. The others have their own seeds
    /// and share no cache.
    pub(super) async fn share(
        &mut self,
        requests: usize,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let mut sequences = vec![Sequence::new(answer.tokenized.clone())];
        for index in 1..requests {
            // They last as long as the first, so that the batch stays full.
            let tokenized = TokenizedRequest {
                end_tokens: Vec::new(),
                ..answer.tokenized.clone()
            };
            sequences.push(Sequence {
                sampler: varied(&tokenized, index, 0),
                ..Sequence::new(tokenized)
            });
        }
        // It joins last, and so decodes in a full batch from its first token on.
        sequences.reverse();
        let own = requests - 1;
        let mut logits = Vec::new();
        let mut goes_on = !sequences[own].is_over();
        while goes_on {
            let has_token = advance((&mut self.backend, None), &mut sequences, &mut logits)
                .await?
                .contains(&own);
            goes_on = answer
                .accept(if has_token {
                    &sequences[own].unread
                } else {
                    &[]
                })
                .await?;
        }
        answer.count(sequences.iter().map(|sequence| sequence.ids.len()));
        Ok(())
    }

    /// Samples in one batch, from one reading of the prompt. Their texts become the answer's
    /// `work.samples`.
    pub(super) async fn sample<'a>(
        &mut self,
        tokenized: &TokenizedRequest<'a>,
        seeds: std::ops::Range<usize>,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<Vec<Sequence<'a, B>>, Error> {
        let prompt = &tokenized.prompt_ids;
        let tokenizer = self.tokenizer.clone();
        let (trunk, backend) = self.resume();
        let mut logits = trunk
            .predict(backend, prompt, prompt.len() - 1, answer.listener)
            .await?;
        let mut sequences = Vec::new();
        for index in 0..seeds.len() {
            let cache = backend.fork(&trunk.cache)?;
            let sampler = varied(tokenized, index, seeds.start);
            sequences.push(Sequence {
                tokenized: tokenized.clone(),
                cache,
                unread: Default::default(),
                sampler,
                ids: Default::default(),
                confidence: Default::default(),
            });
            sequences[index].pick(&mut logits.clone())?;
        }
        let mut streams = seeds
            .map(|_| tokenizer.stream(&[]))
            .collect::<Result<Vec<_>, _>>()?;
        let mut written: Vec<usize> = (0..sequences.len()).collect();
        answer.work.samples = vec![String::new(); sequences.len()];
        while !written.is_empty() {
            for index in written {
                let text =
                    streams[index].push(sequences[index].unread[0], sequences[index].is_over())?;
                answer.work.samples[index] += &text;
            }
            answer
                .listener
                .note(Note::Sampled(answer.work.samples.clone()));
            answer.listener.on_tokens(Vec::new()).await?;
            let is_over = sequences.iter().all(Sequence::is_over);
            written = if is_over {
                Vec::new()
            } else {
                advance((backend, None), &mut sequences, &mut logits).await?
            };
        }
        for sample in &mut answer.work.samples {
            sample.truncate(
                tokenized
                    .request
                    .constraints
                    .stop_in(sample)
                    .unwrap_or(sample.len()),
            );
        }
        answer.count(sequences.iter().map(|sequence| sequence.ids.len()));
        Ok(sequences)
    }
}
