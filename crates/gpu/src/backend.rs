//! The engine's `Backend` on the GPU. The weights and the KV cache never leave it.

use std::collections::HashSet;
use std::sync::LazyLock;

use photofinish_engine::sampler::Sampler;
use photofinish_engine::{Backend, Decoder, Error, Output, Part, Pause, Sampling, Step, TokenId, TokenSink};
use web_time::Instant;

use crate::Later;
use crate::backlog::{Backlog, Readback};
use crate::buffer::Buffer;
use crate::decoding::{Decoding, Picker};
use crate::kernel::Recording;
use crate::model::{FEW_TOKENS, Model, PASS_TOKENS};
use crate::pass::{self, Share};
use crate::variants::SHORT_TILE;
use crate::{memory, pacing};

/// What is assumed of a GPU until it has been seen at work.
pub(crate) const GUESSED_TOKENS_PER_S: f64 = 100.0;
const GUESSED_MULTIPLY_ADDS_PER_S: f64 = 2e10;
/// A prompt's lead is reported on in this many pieces.
const FENCES: f64 = 3.0;

pub(crate) fn clock() -> f64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_secs_f64()
}

pub struct Gpu {
    pub(crate) model: Model,
    /// Of the passes that the host feeds, in multiply-adds.
    passes: Backlog,
    /// Of decoding, in tokens.
    tokens: Backlog,
    pause: Option<Pause>,
}

pub struct Cache {
    tokens: usize,
    capacity: usize,
    /// Each is `[capacity, 2, kv_width]`: a position's key, then its value.
    layers: Vec<Buffer>,
}

impl Gpu {
    pub(crate) fn new(model: Model) -> Self {
        let [passes, tokens] =
            [GUESSED_MULTIPLY_ADDS_PER_S, GUESSED_TOKENS_PER_S].map(|guess| Backlog::new(clock, guess));
        let gpu = Self { model, passes, tokens, pause: None };
        gpu.compile();
        gpu
    }

    /// Compiles every shader that any later call can need, so that none is compiled while something is timed.
    pub(crate) fn compile(&self) {
        let Self { model, .. } = self;
        let layers = vec![model.layer_cache(1); model.layers.len()];
        let mut all = vec![memory::copy(&layers[0], &model.wide)];
        all.extend(Picker::new(model, &Sampler::new(Sampling::GREEDY, model.decoder.vocabulary, &[]), 1).dispatches);
        all.extend(memory::read_weights(model).0);
        for tokens in [1, SHORT_TILE.tokens, PASS_TOKENS] {
            let share = Share { layers: &layers, tokens, reach: model.decoder.context };
            all.extend(pass::forward(model, &[share], tokens, Output::Logits));
        }
        model.set_state(0, 1, [(0, 0)]);
        let mut seen = HashSet::new();
        all.iter()
            .filter(|dispatch| seen.insert(&dispatch.shader))
            .for_each(|dispatch| dispatch.compile(model.client()));
    }

    /// The seconds that an answer takes to come from the idle GPU.
    pub(crate) fn measure_lag(&mut self) -> Later<'_, f64> {
        Box::pin(async move {
            self.settle(self.model.fence()).await?;
            self.tokens.lag = pacing::lag(&self.tokens, || self.model.fence()).await?;
            Ok(self.tokens.lag)
        })
    }

    /// Waits for all that is queued, and returns the readback's words.
    async fn settle(&mut self, readback: Readback) -> Result<Vec<u32>, Error> {
        self.passes.expect(readback);
        self.passes.drain().await
    }

    /// Queues one pass of at most `PASS_TOKENS` tokens, whose outputs are its last rows. It stays only so far ahead of
    /// the GPU that Stop acts soon, even where one pass takes seconds.
    fn queue_pass<'a>(&'a mut self, steps: &'a mut [Step<'_, Cache>], output: Output) -> Later<'a, ()> {
        Box::pin(async move {
            let Self { model, passes, tokens, pause } = self;
            let (start, outputs) = (steps[0].cache.tokens, steps.iter().map(|step| step.outputs).sum());
            let (mut rows, mut shares) = (Vec::new(), Vec::new());
            for Step { cache, tokens, .. } in steps.iter() {
                let (shift, reach) =
                    (cache.tokens.wrapping_sub(start + rows.len()) as u32, cache.tokens + tokens.len());
                assert!(reach <= cache.capacity, "the engine gives a cache room for its tokens");
                rows.extend(tokens.iter().map(|id| (id.0, shift)));
                shares.push(Share { layers: &cache.layers, tokens: tokens.len(), reach });
            }
            model.set_state(start, outputs, rows);
            passes.lag = tokens.lag;
            for dispatch in pass::forward(model, &shares, outputs, output) {
                if passes.unreported() >= passes.lead() / FENCES {
                    passes.expect(model.fence());
                }
                while passes.is_full() {
                    passes.next().await?;
                    if let Some(pause) = pause
                        && let Err(stop) = pause().await
                    {
                        return passes.drain().await.and(Err(stop));
                    }
                }
                passes.add(dispatch.work);
                dispatch.launch(model.client());
            }
            steps.iter_mut().for_each(|step| step.cache.tokens += step.tokens.len());
            Ok(())
        })
    }

    /// Runs one pass, and appends its output rows. Without `rows`, they stay on the GPU.
    async fn run_pass(
        &mut self,
        steps: &mut [Step<'_, Cache>],
        output: Output,
        rows: Option<&mut Vec<f32>>,
    ) -> Result<(), Error> {
        self.queue_pass(steps, output).await?;
        let (buffer, row) = match output {
            Output::Logits => (&self.model.logits, self.model.decoder.vocabulary),
            Output::Hidden => (&self.model.narrow, self.model.decoder.width),
        };
        let outputs: usize = steps.iter().map(|step| step.outputs).sum();
        if let Some(rows) = rows.filter(|_| outputs > 0) {
            let readback = self.model.connection.read(buffer, 0, outputs * row);
            rows.extend_from_slice(bytemuck::cast_slice(&self.settle(readback).await?));
        }
        Ok(())
    }

    /// Runs any number of one sequence's tokens.
    async fn run_sequence(
        &mut self,
        Step { cache, tokens, outputs }: &mut Step<'_, Cache>,
        output: Output,
        mut rows: Option<&mut Vec<f32>>,
    ) -> Result<(), Error> {
        let mut left = tokens.len();
        for tokens in tokens.chunks(PASS_TOKENS) {
            left -= tokens.len();
            let outputs = outputs.saturating_sub(left).min(tokens.len());
            self.run_pass(&mut [Step { cache, tokens, outputs }], output, rows.as_deref_mut()).await?;
        }
        Ok(())
    }

    /// Sequences that decode share a pass. A prompt has passes of its own.
    async fn run_steps(
        &mut self,
        steps: &mut [Step<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        let decodes = |step: &Step<_>| step.outputs == step.tokens.len() && (1..=FEW_TOKENS).contains(&step.outputs);
        for alike in steps.chunk_by_mut(|one, other| decodes(one) && decodes(other)) {
            if let [step] = alike {
                self.run_sequence(step, output, Some(rows)).await?;
            } else {
                let longest = alike.iter().map(|step| step.outputs).max().unwrap_or(1);
                for batch in alike.chunks_mut(PASS_TOKENS / longest) {
                    self.run_pass(batch, output, Some(rows)).await?;
                }
            }
        }
        self.model.connection.check()
    }
}

/// burn would use the buffer of an abandoned readback again while it is mapped. A browser finishes them by itself.
#[cfg(not(target_arch = "wasm32"))]
impl Drop for Gpu {
    fn drop(&mut self) {
        _ = pollster::block_on(self.passes.drain());
    }
}

impl Backend for Gpu {
    type Cache = Cache;

    fn decoder(&self) -> &Decoder {
        &self.model.decoder
    }

    fn weight_bytes(&self) -> u64 {
        self.model.weight_bytes()
    }

    fn set_pause(&mut self, pause: Pause) {
        self.pause = Some(pause);
    }

    async fn read_weights(&self, passes: usize) -> Result<Option<u64>, Error> {
        let (dispatches, bytes) = memory::read_weights(&self.model);
        let recording = Recording::new(self.model.client(), dispatches)?;
        (0..passes).try_for_each(|_| recording.launch())?;
        self.model.fence().await.map(|_| Some(bytes))
    }

    fn dispatches_per_token(&self) -> Option<usize> {
        let layers = vec![self.model.state.clone(); self.model.layers.len()];
        let forward = pass::forward(&self.model, &[Share { layers: &layers, tokens: 1, reach: 1 }], 1, Output::Logits);
        Some(forward.len() + Picker::DISPATCHES)
    }

    fn new_cache(&mut self, capacity: usize) -> Result<Cache, Error> {
        let layers = self.model.layers.iter().map(|_| self.model.layer_cache(capacity)).collect();
        self.model.connection.check().map(|()| Cache { tokens: 0, capacity, layers })
    }

    fn fork(&mut self, cache: &Cache, capacity: usize) -> Result<Cache, Error> {
        let copy = Cache { tokens: cache.tokens, ..self.new_cache(capacity)? };
        cache.layers.iter().zip(&copy.layers).for_each(|(from, to)| memory::copy(from, to).launch(self.model.client()));
        Ok(copy)
    }

    fn truncate(&mut self, cache: &mut Cache, tokens: usize) {
        cache.tokens = cache.tokens.min(tokens);
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.model.head.vectors.write(self.model.client(), 2 * self.model.decoder.width, &bias);
        self.model.connection.check()
    }

    fn trade(&mut self, other: &mut Self, part: Part) {
        self.model.trade(&mut other.model, part);
    }

    async fn run_into(
        &mut self,
        steps: &mut [Step<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        rows.clear();
        let lengths: Vec<_> = steps.iter().map(|step| step.cache.tokens).collect();
        let outcome = self.run_steps(steps, output, rows).await;
        outcome.inspect_err(|_| steps.iter_mut().zip(lengths).for_each(|(step, tokens)| step.cache.tokens = tokens))
    }

    async fn decode(
        &mut self,
        cache: &mut Cache,
        tokens: &[TokenId],
        sampler: Sampler,
        limit: usize,
        sink: &mut impl TokenSink,
    ) -> Result<(), Error> {
        if limit == 0 {
            return Ok(());
        }
        self.run_sequence(&mut Step { cache, tokens, outputs: 1 }, Output::Logits, None).await?;
        let Self { model, passes, tokens: backlog, .. } = self;
        let picker = Picker::new(model, &sampler, limit);
        picker.dispatches.iter().for_each(|dispatch| dispatch.launch(model.client()));
        passes.expect(picker.read(model, 0..1));

        // The first token is awaited on its own, so that the decode clock starts before any later work does.
        let decoding = Decoding::new(model, picker, &cache.layers, cache.tokens, limit);
        let (first, mut decoding) = (passes.drain().await?[0], decoding?);
        decoding.first = first;
        if !sink.accept(&[TokenId(first)]).await? {
            return Ok(());
        }
        let outcome = pacing::stream(&mut decoding, backlog, limit, sink).await;
        cache.tokens += decoding.steps;
        outcome
    }
}
