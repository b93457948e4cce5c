//! The engine's `Backend` on the GPU. The weights and the KV cache never leave it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use photofinish_engine::sampler::Sampler;
use photofinish_engine::screen::{Projection, Sketch};
use photofinish_engine::steps::Slot;
use photofinish_engine::{
    Backend, Error, FieldHead, KvPrecision, Output, Part, Pause, Sampling, SequenceInput, Spec,
    TokenId, TokenSink, branches,
};
use web_time::Instant;

use crate::BoxedFuture;
use crate::backlog::{Backlog, Readback};
use crate::buffer::BINDING_BYTES;
use crate::cache::{Cache, States};
use crate::decoding::{Decoding, GpuSampler};
use crate::kernel::{Recording, Wgsl};
use crate::model::{FEW_TOKENS, GROUP_WORDS, GpuModel, LOGIT_ROWS, PASS_TOKENS, SHORT_PASS};
use crate::pacing::GUESSED_TOKENS_PER_S;
use crate::pass::{self, Handling, SequenceView, Tiling};
use crate::stages::Linear;
use crate::variants::Tile;
use crate::{memory, pacing};

/// What is assumed of a GPU until it has been seen at work.
const GUESSED_MULTIPLY_ADDS_PER_S: f64 = 2e10;
/// In tokens.
const ORDINARY_ANSWER: usize = 256;
/// A prompt's lead is reported on in this many pieces.
const FENCES: f64 = 3.0;
/// Stop waits for the dispatches that are queued, so a prompt's pass is only so long that each
/// takes about this many seconds.
const DISPATCH_SECONDS: f64 = 0.015;

pub(crate) fn clock() -> f64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_secs_f64()
}

pub struct Gpu {
    pub(crate) model: GpuModel,
    /// Of the passes that the host feeds, in multiply-adds.
    passes: Backlog,
    /// Of decoding, in tokens.
    tokens: Backlog,
    pause: Option<Pause>,
}

/// What a pass is given beside its inputs.
struct Extras<'a> {
    tiling: Tiling,
    /// Of each token, if they do not follow on from its cache.
    positions: &'a [usize],
    /// Whether those are of a tree, as in `Backend::run_tree`.
    is_tree: bool,
    /// Takes the experts of each sparse layer, after those of the earlier passes.
    routes: Option<&'a mut [Vec<u8>]>,
}

impl Extras<'_> {
    fn tiled(tiling: Tiling) -> Self {
        Self {
            tiling,
            positions: &[],
            is_tree: false,
            routes: None,
        }
    }
}

/// Each token's id, and how far its position is from where its row would put it.
fn state_rows(inputs: &[SequenceInput<'_, Cache>], positions: &[usize]) -> Vec<(u32, u32)> {
    let start = inputs[0].cache.tokens;
    let mut rows = Vec::new();
    for input in inputs {
        let shift = input.cache.tokens.wrapping_sub(start + rows.len()) as u32;
        rows.extend(input.tokens.iter().map(|id| (id.0, shift)));
    }
    for (row, position) in positions.iter().enumerate() {
        rows[row].1 = position.wrapping_sub(start + row) as u32;
    }
    rows
}

/// The first position and the length of each run of an input's tokens. A tree's runs go into the
/// cache one after the other, and the later ones overwrite the earlier.
fn runs(input: &SequenceInput<'_, Cache>, extras: &Extras) -> Vec<(usize, usize)> {
    if !extras.is_tree {
        return vec![(input.cache.tokens, input.tokens.len())];
    }
    let run = |(start, places): (usize, Range<usize>)| (start, places.len());
    branches(extras.positions).map(run).collect()
}

fn views<'a>(inputs: &'a [SequenceInput<'_, Cache>], extras: &Extras) -> Vec<SequenceView<'a>> {
    let mut views = Vec::new();
    for input in inputs {
        views.extend(
            runs(input, extras)
                .into_iter()
                .map(|(start, tokens)| SequenceView {
                    layers: &input.cache.layers,
                    tokens,
                    reach: start + tokens,
                }),
        );
    }
    views
}

impl Gpu {
    pub(crate) fn new(model: GpuModel) -> Self {
        let [passes, tokens] = [GUESSED_MULTIPLY_ADDS_PER_S, GUESSED_TOKENS_PER_S]
            .map(|guess| Backlog::new(clock, guess));
        let gpu = Self {
            model,
            passes,
            tokens,
            pause: None,
        };
        gpu.compile();
        gpu
    }

    /// Compiles every shader that any later call can need, so that none is compiled while something
    /// is timed.
    pub(crate) fn compile(&self) {
        let Self { model, .. } = self;
        let layers: Vec<_> = (0..model.spec.layers.len())
            .map(|layer| model.layer_cache(layer, 1))
            .collect();
        let mut all = vec![memory::copy(&layers[0], &model.slots[Slot::Qkv])];
        all.extend(
            GpuSampler::new(
                model,
                &Sampler::new(Sampling::GREEDY, model.spec.sizes.vocabulary, &[]),
                1,
            )
            .unscreened,
        );
        all.extend(memory::read_weights(model).0);
        // A short prompt that goes as a batch has no shader of its own.
        let passes = [
            (1, Handling::Decoded),
            (FEW_TOKENS, Handling::Decoded),
            (Tile::SHORT_TOKENS, Handling::Tiled),
            (SHORT_PASS, Handling::Tiled),
        ];
        for (tokens, handling) in passes {
            let view = SequenceView {
                layers: &layers,
                tokens,
                reach: model.spec.sizes.context,
            };
            all.extend(pass::forward(
                model,
                &[view],
                Tiling::all(handling),
                tokens,
                Output::Logits,
            ));
        }
        model.set_state(0, 1, [(0, 0)]);
        let mut seen = HashSet::new();
        for dispatch in all.iter().filter(|dispatch| seen.insert(&dispatch.shader)) {
            dispatch.compile(model.client());
        }
    }

    /// The seconds that an answer takes to come from the idle GPU.
    pub(crate) fn measure_lag(&mut self) -> BoxedFuture<'_, f64> {
        Box::pin(async move {
            self.settle(self.model.fence()).await?;
            self.tokens.lag = pacing::lag(&self.tokens, || self.model.fence()).await?;
            Ok(self.tokens.lag)
        })
    }

    /// Waits for all that is queued, and returns the readback's words.
    pub(crate) async fn settle(&mut self, readback: Readback) -> Result<Vec<u32>, Error> {
        self.passes.expect(readback);
        self.passes.drain().await
    }

    /// Queues one pass of at most `GpuModel::pass_tokens` tokens, whose outputs are its last rows.
    /// It stays only so far ahead of the GPU that Stop acts soon, even where one pass takes
    /// seconds.
    fn queue_pass<'a>(
        &'a mut self,
        extras: Extras<'a>,
        inputs: &'a mut [SequenceInput<'_, Cache>],
        output: Output,
    ) -> BoxedFuture<'a, ()> {
        Box::pin(async move {
            for input in inputs.iter_mut() {
                for (start, tokens) in runs(input, &extras) {
                    input.cache.reserve(&self.model, start + tokens)?;
                }
                input.cache.snapshots.is_torn = true;
            }
            let outputs = inputs.iter().map(|input| input.outputs).sum();
            let rows = state_rows(inputs, extras.positions);
            let tokens = rows.len();
            self.model.set_state(inputs[0].cache.tokens, outputs, rows);
            self.passes.lag = self.tokens.lag;

            let views = views(inputs, &extras);
            let mut routes = extras.routes.into_iter().flatten();
            for dispatch in pass::forward(&self.model, &views, extras.tiling, outputs, output) {
                self.make_room().await?;
                self.passes.add(dispatch.work);
                dispatch.launch(self.model.client());
                if dispatch.shader.files.contains(&Wgsl::Route)
                    && let Some(experts) = routes.next()
                {
                    experts.extend(self.read_experts(tokens).await?);
                }
            }
            for input in inputs {
                input.cache.tokens += input.tokens.len();
                input.cache.snapshots.is_torn = false;
            }
            Ok(())
        })
    }

    /// Waits until the GPU is near enough for one more dispatch. Stop can act meanwhile.
    async fn make_room(&mut self) -> Result<(), Error> {
        if self.passes.unreported() >= self.passes.lead() / FENCES {
            self.passes.expect(self.model.fence());
        }
        while self.passes.is_full() {
            self.passes.next().await?;
            if let Some(pause) = &mut self.pause
                && let Err(stop) = pause().await
            {
                return self.passes.drain().await.and(Err(stop));
            }
        }
        Ok(())
    }

    /// Those that the latest router chose, token by token.
    async fn read_experts(&mut self, tokens: usize) -> Result<Vec<u8>, Error> {
        let GpuModel {
            connection,
            routes,
            spec,
            ..
        } = &self.model;
        // A route is an expert and its share.
        let words = 2 * tokens * spec.sizes.active_experts;
        let routes = self
            .settle(connection.read(routes, GROUP_WORDS, words))
            .await?;
        if let Some(pause) = &mut self.pause {
            pause().await?;
        }
        Ok(routes.chunks(2).map(|route| route[0] as u8).collect())
    }

    /// Runs one pass, and appends its output rows. Without `rows`, they stay on the GPU.
    async fn run_pass(
        &mut self,
        extras: Extras<'_>,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
        rows: Option<&mut Vec<f32>>,
    ) -> Result<(), Error> {
        let outputs: usize = inputs.iter().map(|input| input.outputs).sum();
        if output == Output::Logits && outputs > LOGIT_ROWS {
            return Err(Error::Unsupported(format!(
                "{outputs} rows of logits in one pass"
            )));
        }
        self.queue_pass(extras, inputs, output).await?;
        if let Some(rows) = rows.filter(|_| outputs > 0) {
            rows.extend(self.read_slot(output.slot(), outputs).await?);
        }
        Ok(())
    }

    /// Its first rows, once all that is queued is done.
    pub(crate) async fn read_slot(&mut self, slot: Slot, rows: usize) -> Result<Vec<f32>, Error> {
        let words = rows * slot.width(self.sizes());
        let readback = self
            .model
            .connection
            .read(&self.model.slots[slot], 0, words);
        self.settle(readback).await.map(bytemuck::cast_vec)
    }

    /// The most tokens for a prompt's next pass. `reach` is the sequence's length after the prompt,
    /// and its next `silent` tokens give no output.
    fn pass_length(&self, reach: usize, silent: usize) -> usize {
        if self.model.spec.encoder.is_some() {
            return self.model.pass_tokens;
        }
        // After short passes, the rate that was seen tells of their latency and not of the GPU.
        let rate = self.passes.rate().max(GUESSED_MULTIPLY_ADDS_PER_S);
        let affordable = rate * DISPATCH_SECONDS / pass::longest_dispatch(&self.model, reach);
        let length = (affordable as usize / SHORT_PASS * SHORT_PASS)
            .clamp(SHORT_PASS, self.model.pass_tokens);
        length.min(silent + LOGIT_ROWS)
    }

    /// Runs any number of one sequence's tokens.
    async fn run_sequence(
        &mut self,
        SequenceInput {
            cache,
            tokens,
            outputs,
        }: &mut SequenceInput<'_, Cache>,
        output: Output,
        mut rows: Option<&mut Vec<f32>>,
    ) -> Result<(), Error> {
        let tiling = Tiling::of(&self.model, tokens.len(), *outputs);
        let reach = cache.tokens + tokens.len();
        let mut rest = *tokens;
        while !rest.is_empty() {
            let silent = rest.len().saturating_sub(*outputs);
            let (tokens, later) = rest.split_at(self.pass_length(reach, silent).min(rest.len()));
            let input = SequenceInput {
                cache: &mut **cache,
                tokens,
                outputs: tokens.len().saturating_sub(silent),
            };
            self.run_pass(
                Extras::tiled(tiling),
                &mut [input],
                output,
                rows.as_deref_mut(),
            )
            .await?;
            rest = later;
        }
        Ok(())
    }

    /// Sequences that decode share a pass, and so do an encoder's texts. A prompt has passes of its
    /// own.
    async fn run_inputs(
        &mut self,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        if output == Output::States {
            let tokens = inputs.iter().map(|input| input.tokens.len()).sum();
            let extras = Extras::tiled(Tiling::of(&self.model, tokens, tokens));
            self.run_pass(extras, inputs, output, Some(rows)).await?;
            return self.model.connection.check();
        }
        let decodes = |input: &SequenceInput<_>| {
            input.outputs == input.tokens.len() && (1..=FEW_TOKENS).contains(&input.outputs)
        };
        for alike in inputs.chunk_by_mut(|one, other| decodes(one) && decodes(other)) {
            if let [input] = alike {
                self.run_sequence(input, output, Some(rows)).await?;
            } else {
                let longest = alike.iter().map(|input| input.outputs).max().unwrap_or(1);
                for batch in alike.chunks_mut(LOGIT_ROWS / longest) {
                    self.run_pass(Extras::tiled(Tiling::NONE), batch, output, Some(rows))
                        .await?;
                }
            }
        }
        self.model.connection.check()
    }
}

/// burn would use the buffer of an abandoned readback again while it is mapped. A browser finishes
/// them by itself.
#[cfg(not(target_arch = "wasm32"))]
impl Drop for Gpu {
    fn drop(&mut self) {
        _ = pollster::block_on(self.passes.drain());
    }
}

impl Backend for Gpu {
    type Cache = Cache;

    const PREFILL_TOKENS: usize = PASS_TOKENS;

    fn spec(&self) -> &Spec {
        &self.model.spec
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
        let layers = vec![self.model.state.clone(); self.model.spec.layers.len()];
        let sequence = SequenceView {
            layers: &layers,
            tokens: 1,
            reach: 1,
        };
        let forward = pass::forward(&self.model, &[sequence], Tiling::NONE, 1, Output::Logits);
        Some(forward.len() + GpuSampler::DISPATCHES)
    }

    fn projection(&mut self) -> Option<Projection<'_>> {
        let fits = Sketch::bytes_for(self.sizes()) <= BINDING_BYTES as u64;
        (fits && self.model.spec.encoder.is_none()).then_some(Projection::OnDevice(self))
    }

    fn set_kv(&mut self, precision: KvPrecision) -> bool {
        if matches!(precision, KvPrecision::Int16 | KvPrecision::Int8) {
            return false;
        }
        self.model.kv = precision;
        self.compile();
        true
    }

    fn field_head(&self) -> Option<&FieldHead> {
        self.model.field_head.as_ref()
    }

    fn set_experts(&mut self, count: usize) {
        self.model.spec.sizes.active_experts = count;
    }

    async fn routes(&mut self, tokens: &[TokenId]) -> Result<Vec<Vec<u8>>, Error> {
        let sparse = self
            .model
            .spec
            .layers
            .iter()
            .filter(|layer| layer.has_experts());
        let mut all = vec![Vec::new(); sparse.count()];
        let mut cache = Cache::default();
        let tiling = Tiling::of(&self.model, tokens.len(), 0);
        for tokens in tokens.chunks(SHORT_PASS) {
            let extras = Extras {
                routes: Some(&mut all),
                ..Extras::tiled(tiling)
            };
            let input = SequenceInput {
                cache: &mut cache,
                tokens,
                outputs: 0,
            };
            self.queue_pass(extras, &mut [input], Output::Hidden)
                .await?;
        }
        self.model.connection.check().map(|()| all)
    }

    async fn run_masked(
        &mut self,
        tokens: &[TokenId],
        positions: &[usize],
        outputs: usize,
    ) -> Result<Vec<f32>, Error> {
        let mut rows = Vec::new();
        let input = SequenceInput {
            cache: &mut Cache::default(),
            tokens,
            outputs,
        };
        let extras = Extras {
            positions,
            ..Extras::tiled(Tiling::of(&self.model, tokens.len(), outputs))
        };
        self.run_pass(extras, &mut [input], Output::Logits, Some(&mut rows))
            .await?;
        self.model.connection.check().map(|()| rows)
    }

    async fn run_tree(
        &mut self,
        cache: &mut Cache,
        tokens: &[TokenId],
        positions: &[usize],
    ) -> Result<Vec<f32>, Error> {
        let mut rows = Vec::new();
        let extras = Extras {
            positions,
            is_tree: true,
            ..Extras::tiled(Tiling::of(&self.model, tokens.len(), tokens.len()))
        };
        let input = SequenceInput {
            cache,
            tokens,
            outputs: tokens.len(),
        };
        self.run_pass(extras, &mut [input], Output::Logits, Some(&mut rows))
            .await?;
        cache.tokens = positions[positions.len() - 1] + 1;
        self.model.connection.check().map(|()| rows)
    }

    fn fork(&mut self, cache: &Cache) -> Result<Cache, Error> {
        cache.copy(&self.model, cache.tokens)
    }

    fn save(&mut self, cache: &mut Cache) -> Result<(), Error> {
        let copy = || Ok(States::of(&self.model, &cache.layers));
        cache.snapshots.save(cache.tokens, copy)
    }

    fn restore(&mut self, cache: &mut Cache, tokens: usize) -> usize {
        let put = |states: &States| states.put_back(&self.model, &cache.layers);
        cache.tokens = match self.model.spec.is_recurrent() {
            true => cache.snapshots.restore(cache.tokens, tokens, put),
            false => cache.tokens.min(tokens),
        };
        cache.tokens
    }

    async fn export(&mut self, cache: &Cache) -> Result<Option<Vec<u8>>, Error> {
        let mut bytes = Vec::new();
        for (layer, buffer) in cache.layers.iter().enumerate() {
            let words = self.model.cache_words(layer, cache.tokens);
            let words = self
                .settle(self.model.connection.read(buffer, 0, words))
                .await?;
            bytes.extend_from_slice(bytemuck::cast_slice(&words));
        }
        Ok(Some(bytes))
    }

    fn import(&mut self, mut bytes: &[u8], tokens: usize) -> Option<Cache> {
        let mut cache = Cache::default().copy(&self.model, tokens).ok()?;
        for (layer, buffer) in cache.layers.iter().enumerate() {
            buffer.write(
                0,
                bytes.split_off(..4 * self.model.cache_words(layer, tokens))?,
            );
        }
        cache.tokens = tokens;
        bytes.is_empty().then_some(cache)
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        let is_head = |linear: &&Linear| linear.product.to == Slot::Logits;
        if let Some(head) = self.model.linears().find(is_head) {
            head.vectors.write(2 * self.sizes().width, &bias);
        }
        self.model.logit_bias = bias;
        self.model.connection.check()
    }

    fn swap_part(&mut self, other: &mut Self, part: Part) {
        self.model.swap_part(&mut other.model, part);
    }

    async fn run_into(
        &mut self,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        rows.clear();
        let lengths: Vec<_> = inputs.iter().map(|input| input.cache.tokens).collect();
        let outcome = self.run_inputs(inputs, output, rows).await;
        outcome.inspect_err(|_| {
            for (input, tokens) in inputs.iter_mut().zip(lengths) {
                input.cache.tokens = tokens;
                input.cache.snapshots.is_torn = true;
            }
        })
    }

    async fn decode(
        &mut self,
        cache: &mut Cache,
        tokens: &[TokenId],
        sampler: Sampler,
        limit: usize,
        sink: &mut impl TokenSink,
    ) -> Result<(), Error> {
        if limit == 0 || sampler.is_guided() {
            return photofinish_engine::decode_on_host(self, cache, tokens, sampler, limit, sink)
                .await;
        }
        let read = cache.tokens + tokens.len();
        // An ordinary answer does not have to wait for its cache to grow.
        let room = Cache::limit(&self.model).min(read + limit.min(ORDINARY_ANSWER));
        cache.reserve(&self.model, room.max(read))?;
        let mut input = SequenceInput {
            cache,
            tokens,
            outputs: 1,
        };
        self.run_sequence(&mut input, Output::Logits, None).await?;
        let Self {
            model,
            passes,
            tokens: backlog,
            ..
        } = self;
        let wanted = limit;
        let limit = limit.min(Cache::limit(model) + 1 - read);
        let sampler = GpuSampler::new(model, &sampler, limit);
        for dispatch in &sampler.unscreened {
            dispatch.launch(model.client());
        }
        passes.expect(sampler.read(model, 0..1));

        // The first token is awaited on its own, so that the decode clock starts before any later
        // work does.
        let decoding = Decoding::new(model, sampler, cache, limit);
        let first = passes.drain().await?[0];
        let mut decoding = decoding?;
        decoding.first = first;
        if !sink.accept(&[TokenId(first)]).await? {
            return Ok(());
        }
        let outcome = pacing::stream(&mut decoding, backlog, limit, sink).await;
        let steps = decoding.steps;
        cache.tokens += steps;
        cache.snapshots.is_torn |= outcome.is_err();
        outcome?;
        if limit < wanted && sink.accept(&[]).await? {
            Err(model.spec.cache_is_full(read + limit))
        } else {
            Ok(())
        }
    }
}
