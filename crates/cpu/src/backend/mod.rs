//! The engine's `Device` and `Backend` on the CPU.

mod projection;
mod stages;

use std::mem::swap;
use std::ops::Range;

use photofinish_engine::lower;
use photofinish_engine::sampler::Sampler;
use photofinish_engine::screen::Projection;
use photofinish_engine::steps::Step;
use photofinish_engine::{
    Backend, Device, Error, FieldHead, Format, KvPrecision, MatrixKind, Output, Part, Pause,
    Rotations, Rows, SequenceInput, Shape, Spec, TokenId, Weights,
};

use crate::cache::Cache;
use crate::forward::{Extras, Pass, Space};
use crate::kernels::limits::read;
use crate::matrix::Matrix;
use crate::pool::ThreadPool;
use crate::{formats, tuning};

/// Its backends start on one thread.
#[derive(Clone, Copy)]
pub struct CpuDevice;

impl Device for CpuDevice {
    type Matrix = Matrix;
    type Backend = Cpu;

    fn input_step(&self, format: Format) -> f32 {
        formats::input_step(format)
    }

    fn allocate(&self, shape: Shape, format: Format) -> Result<Matrix, Error> {
        Matrix::zeros(shape, format, tuning::fastest(format))
    }

    fn write_rows(&self, matrix: &mut Matrix, first_row: usize, rows: Rows<'_>) {
        matrix.write_rows(first_row, rows);
    }

    fn assemble(self, spec: Spec, weights: Weights<Matrix>) -> Result<Cpu, Error> {
        let steps = lower(&spec);
        let pool = ThreadPool::new(1);
        let space = Space::default();
        let rotations = Rotations::new(&spec, &weights.positions);
        Ok(Cpu {
            spec,
            steps,
            weights,
            rotations,
            logit_bias: Vec::new(),
            kv: KvPrecision::F32,
            pool,
            pause: None,
            space,
        })
    }
}

pub struct Cpu {
    spec: Spec,
    steps: Vec<Step>,
    weights: Weights<Matrix>,
    rotations: Rotations,
    /// Empty until it is set.
    logit_bias: Vec<f32>,
    /// Of a new cache's keys and values.
    kv: KvPrecision,
    pool: ThreadPool,
    pause: Option<Pause>,
    space: Space,
}

impl Cpu {
    async fn run_with(
        &mut self,
        extras: Extras<'_>,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        // The caller's buffer stands in for the output's slot, so that no logits are copied.
        swap(rows, &mut self.space.slots[output.slot()]);
        let outcome = self.forward(extras, inputs, output).await;
        swap(rows, &mut self.space.slots[output.slot()]);
        outcome
    }

    async fn forward(
        &mut self,
        extras: Extras<'_>,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
    ) -> Result<(), Error> {
        let Self {
            spec,
            steps,
            weights,
            rotations,
            logit_bias,
            kv,
            pool,
            pause,
            space,
        } = self;
        for SequenceInput { cache, tokens, .. } in inputs.iter_mut() {
            let last = extras.positions.iter().max().filter(|_| extras.is_tree);
            let reach = last.map_or(cache.tokens + tokens.len(), |last| last + 1);
            cache.reserve(spec, *kv, reach)?;
            cache.snapshots.is_torn = true;
            rotations.reach(reach);
        }
        let pause = pause
            .as_ref()
            .filter(|_| inputs.iter().map(|input| input.tokens.len()).sum::<usize>() > 1);
        let mut pass = Pass {
            extras,
            sizes: spec.sizes,
            weights,
            rotations,
            logit_bias,
            pool,
            space,
            inputs,
        };
        for &step in output.steps(steps) {
            if let (Some(pause), Step::Attend(_) | Step::Convolve { .. } | Step::Multiply(_)) =
                (pause, step)
            {
                pause().await?;
            }
            pass.run(step);
        }
        for input in inputs.iter_mut() {
            input.cache.tokens += input.tokens.len();
            input.cache.snapshots.is_torn = false;
        }
        Ok(())
    }
}

impl Backend for Cpu {
    type Cache = Cache;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn weight_bytes(&self) -> u64 {
        let bytes = |vector: &Vec<f32>| size_of_val(&vector[..]) as u64;
        self.weights
            .total(|matrix| matrix.bytes().len() as u64, bytes)
            + bytes(&self.logit_bias)
    }

    fn set_threads(&mut self, threads: usize) -> usize {
        if threads != self.pool.threads() {
            self.pool = ThreadPool::new(threads.max(1));
        }
        self.pool.threads()
    }

    fn set_pause(&mut self, pause: Pause) {
        self.pause = Some(pause);
    }

    async fn read_weights(&self, passes: usize) -> Result<Option<u64>, Error> {
        const PIECE_BYTES: usize = 4 << 20;
        let mut pieces = Vec::new();
        for &step in &self.steps {
            let Step::Multiply(product) = step else {
                continue;
            };
            for bytes in self
                .weights
                .operands(product, &self.logit_bias)
                .0
                .iter()
                .map(Matrix::bytes)
            {
                pieces.extend(
                    bytes[..product.read_of(self.spec.sizes, bytes.len())].chunks(PIECE_BYTES),
                );
            }
        }
        for _ in 0..passes {
            self.pool
                .count(pieces.len(), |index| _ = read(pieces[index]))
        }
        Ok(Some(pieces.iter().map(|piece| piece.len() as u64).sum()))
    }

    fn multiply_without_reading(&self, tokens: usize) -> bool {
        const PIECE_ROWS: usize = 2048;
        let sizes = self.spec.sizes;
        let mut pieces = Vec::new();
        for &step in &self.steps {
            let Step::Multiply(product) = step else {
                continue;
            };
            // A prompt needs only the last layer's keys and values.
            let fills_cache = matches!(
                product.kind,
                MatrixKind::Qkv | MatrixKind::ConvolutionIn | MatrixKind::RecurrenceIn
            );
            if product.layer + usize::from(!fills_cache) < sizes.layers {
                for matrix in self.weights.operands(product, &self.logit_bias).0 {
                    let rows = tokens * product.read_of(sizes, matrix.shape.rows);
                    pieces.extend(
                        (0..rows)
                            .step_by(PIECE_ROWS)
                            .map(|first| (matrix, PIECE_ROWS.min(rows - first))),
                    );
                }
            }
        }
        self.pool
            .count(pieces.len(), |index| pieces[index].0.peak(pieces[index].1));
        true
    }

    fn projection(&mut self) -> Option<Projection<'_>> {
        self.spec
            .encoder
            .is_none()
            .then_some(Projection::OnHost(self))
    }

    fn set_kv(&mut self, precision: KvPrecision) -> bool {
        self.kv = precision;
        true
    }

    fn field_head(&self) -> Option<&FieldHead> {
        self.weights.head.fields()
    }

    fn set_experts(&mut self, count: usize) {
        self.spec.sizes.active_experts = count;
    }

    async fn routes(&mut self, tokens: &[TokenId]) -> Result<Vec<Vec<u8>>, Error> {
        let mut all = Vec::new();
        let input = SequenceInput {
            cache: &mut Cache::default(),
            tokens,
            outputs: tokens.len(),
        };
        let extras = Extras {
            routes: Some(&mut all),
            ..Extras::default()
        };
        self.forward(extras, &mut [input], Output::Hidden)
            .await
            .map(|()| all)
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
        self.run_with(
            Extras {
                positions,
                ..Extras::default()
            },
            &mut [input],
            Output::Logits,
            &mut rows,
        )
        .await
        .map(|()| rows)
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
            ..Extras::default()
        };
        let input = SequenceInput {
            cache,
            tokens,
            outputs: tokens.len(),
        };
        self.run_with(extras, &mut [input], Output::Logits, &mut rows)
            .await?;
        cache.tokens = positions[positions.len() - 1] + 1;
        Ok(rows)
    }

    async fn draft(
        &mut self,
        cache: &mut Cache,
        tokens: &[TokenId],
        mut sampler: Sampler,
        shortlist: Vec<Range<usize>>,
        limit: usize,
    ) -> Result<Vec<TokenId>, Error> {
        let mut draft = Vec::new();
        let mut logits = Vec::new();
        while draft.len() < limit {
            let input = SequenceInput {
                cache,
                tokens: draft.last().map_or(tokens, std::slice::from_ref),
                outputs: 1,
            };
            let extras = Extras {
                shortlist: &shortlist,
                ..Extras::default()
            };
            self.run_with(extras, &mut [input], Output::Logits, &mut logits)
                .await?;
            draft.push(sampler.pick(&mut logits)?);
        }
        Ok(draft)
    }

    fn fork(&mut self, cache: &Cache) -> Result<Cache, Error> {
        cache.fork(&self.spec)
    }

    fn save(&mut self, cache: &mut Cache) -> Result<(), Error> {
        match self.spec.is_recurrent() {
            true => cache.save(),
            false => Ok(()),
        }
    }

    fn restore(&mut self, cache: &mut Cache, tokens: usize) -> usize {
        cache.tokens = match self.spec.is_recurrent() {
            true => cache.restore(tokens),
            false => cache.tokens.min(tokens),
        };
        cache.tokens
    }

    async fn export(&mut self, cache: &Cache) -> Result<Option<Vec<u8>>, Error> {
        Ok(cache.export(self.spec.sizes).ok())
    }

    fn import(&mut self, bytes: &[u8], tokens: usize) -> Option<Cache> {
        Cache::import(&self.spec, self.kv, bytes, tokens)
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.logit_bias = bias;
        Ok(())
    }

    fn swap_part(&mut self, other: &mut Self, part: Part) {
        self.weights.swap_part(&mut other.weights, part);
        if part == Part::Kind(MatrixKind::Vocabulary) {
            swap(&mut self.logit_bias, &mut other.logit_bias);
        }
    }

    async fn run_into(
        &mut self,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        self.run_with(Extras::default(), inputs, output, rows).await
    }
}
