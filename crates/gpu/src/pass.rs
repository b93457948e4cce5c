//! The decoder's forward pass as a list of dispatches.
//!
//! At this model size a dispatch can cost more than its arithmetic, so decoding fuses a layer into five, or six with a
//! gate: each norm goes into the matrix after it, and bias, activation and residual into the one before. A norm gets a
//! dispatch of its own where that was measured faster, and a long context one to join attention's splits.

use photofinish_engine::{MatrixKind, Output, Precision};

use crate::buffer::Buffer;
use crate::job::{Finish, Job};
use crate::kernel::{Dispatch, Shader, Wgsl};
use crate::matrix::Matrix;
use crate::model::{FEW_TOKENS, Layer, MAX_SPLITS, Model, Stage};
use crate::variants::{Matvec, SHORT_TILE, Tile};

/// Which of the pass's tokens a step works on.
#[derive(Clone, Copy)]
pub struct Tokens {
    pub count: usize,
    /// Only the last ones, whose output is read.
    pub outputs_only: bool,
    pub is_tiled: bool,
}

/// One sequence's part of a pass.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    /// Its cache.
    pub layers: &'a [Buffer],
    pub tokens: usize,
    /// At least its length after the pass. A higher one gives the same bits.
    pub reach: usize,
}

pub struct Pass<'a> {
    model: &'a Model,
    pub dispatches: Vec<Dispatch>,
}

/// Runs the sequences' tokens. Several sequences get the kernels, and so the bits, that a few tokens get alone.
/// The last `outputs` leave rows in `model.logits`, or for `Hidden` in `model.narrow`.
pub fn forward(model: &Model, sequences: &[Share], outputs: usize, output: Output) -> Vec<Dispatch> {
    let tokens =
        |count, outputs_only| Tokens { count, outputs_only, is_tiled: count > FEW_TOKENS && sequences.len() == 1 };
    let (all, last) = (tokens(sequences.iter().map(|sequence| sequence.tokens).sum(), false), tokens(outputs, true));
    let mut pass = Pass::new(model);

    pass.embed(all);
    for (index, layer) in model.layers.iter().enumerate() {
        pass.product(layer, MatrixKind::Qkv, all);
        let mut first_row = 0;
        for sequence in sequences {
            pass.attend(tokens(sequence.tokens, false), first_row, &sequence.layers[index], sequence.reach);
            first_row += sequence.tokens as u32;
        }
        for kind in [MatrixKind::AttentionOut, MatrixKind::Up, MatrixKind::Down] {
            pass.product(layer, kind, all);
        }
    }
    match output {
        _ if outputs == 0 => {}
        Output::Hidden => pass.normalize(&model.head, last),
        Output::Logits => pass.product(&model.layers[0], MatrixKind::Vocabulary, last),
    }
    pass.dispatches
}

impl<'a> Pass<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, dispatches: Vec::new() }
    }

    /// Every shader has the state at binding 0 and its job at binding 1.
    fn push<'b>(
        &mut self,
        mut shader: Shader,
        job: Job,
        buffers: impl IntoIterator<Item = &'b Buffer>,
        workgroups: [usize; 3],
        work: f64,
    ) {
        shader.files.insert(0, Wgsl::State);
        let buffers = [self.model.state.clone(), self.model.job(job)].into_iter().chain(buffers.into_iter().cloned());
        self.dispatches.push(Dispatch { shader, buffers: buffers.collect(), workgroups, work });
    }

    /// A job on rows of the residual stream.
    fn job(&self, tokens: Tokens) -> Job {
        let decoder = &self.model.decoder;
        let (columns, epsilon_bits) = (decoder.width as u32, decoder.norm_epsilon.to_bits());
        let (centred, rotary) = (decoder.centred.into(), decoder.rotary_base.is_some().into());
        Job { columns, centred, rotary, epsilon_bits, outputs_only: tokens.outputs_only.into(), ..Job::default() }
    }

    /// The files that sum a row for a norm, and a matrix's slices.
    fn reductions(&self) -> (Wgsl, Wgsl) {
        match self.model.kernels.has_subgroups {
            true => (Wgsl::SubgroupSums, Wgsl::SubgroupFold),
            false => (Wgsl::WorkgroupSums, Wgsl::WorkgroupFold),
        }
    }

    /// `x = table[token] + positions[position]`, where positions are learned.
    fn embed(&mut self, tokens: Tokens) {
        let Model { table, positions, x, .. } = self.model;
        for part in &table.parts {
            let (shader, job) = (reading(table, &[Wgsl::Embed], 64), self.job(tokens).on(table, part));
            self.push(shader, job, [positions, x].into_iter().chain(part.buffers()), [1, tokens.count, 1], 0.0);
        }
    }

    /// `narrow = norm(x)`
    fn normalize(&mut self, stage: &Stage, tokens: Tokens) {
        let Model { x, narrow, .. } = self.model;
        let shader = Shader::new(&[Wgsl::Moments, self.reductions().0, Wgsl::Norm], 64);
        self.push(shader, self.job(tokens), [x, &stage.vectors, narrow], [1, tokens.count, 1], 0.0);
    }

    /// A matrix of the layer, or the vocabulary's, with the norm before it. `Up` brings its gate.
    pub fn product(&mut self, layer: &Layer, kind: MatrixKind, tokens: Tokens) {
        let Model { decoder, kernels, head, x, narrow, wide, logits, .. } = self.model;
        let (mut input, out, stages) = match (kind, &layer.gate) {
            (MatrixKind::Vocabulary, _) => (x, logits, vec![(head, Finish::Store)]),
            (MatrixKind::Qkv, _) => (x, wide, vec![(&layer.qkv, Finish::Store)]),
            (MatrixKind::AttentionOut, _) => (narrow, x, vec![(&layer.attention_out, Finish::AddToStream)]),
            (MatrixKind::Down, _) => (wide, x, vec![(&layer.down, Finish::AddToStream)]),
            (_, Some(gate)) => (x, wide, vec![(gate, Finish::Silu), (&layer.up, Finish::Multiply)]),
            (_, None) => (x, wide, vec![(&layer.up, Finish::Gelu)]),
        };
        let (matvec, is_normed) = (kernels.tuning.matvec(kind), stages[0].0.normed);
        let fuses_norm = is_normed && matvec.fuses_norm && !tokens.is_tiled && decoder.width <= Matvec::MAX_FUSED_WIDTH;
        if is_normed && !fuses_norm {
            self.normalize(stages[0].0, tokens);
            input = narrow;
        }
        for (stage, finish) in stages {
            self.linear(stage, Matvec { fuses_norm, ..matvec }, tokens, [input, out], finish);
        }
    }

    /// `out = finish(matrix · input + bias)`
    fn linear(&mut self, stage: &Stage, matvec: Matvec, tokens: Tokens, ends: [&Buffer; 2], finish: Finish) {
        let matrix = &stage.matrix;
        let bias_start = if stage.normed { 2 * matrix.shape.columns as u32 } else { 0 };
        let job = Job { bias_start, finish: finish as u32, slices: matvec.slices as u32, ..self.job(tokens) };
        let (shader, group) = if tokens.is_tiled {
            let tile = self.model.kernels.tuning.tile(tokens.count);
            let shader = reading(matrix, &[Wgsl::Linear, Wgsl::Matmul], tile.rows * tile.tokens / 16);
            (shader.with("TILE_ROWS", tile.rows).with("TILE_TOKENS", tile.tokens), tile)
        } else {
            (self.matvec_shader(matrix, matvec), Tile { rows: matvec.group_rows(), tokens: 1 })
        };
        for part in &matrix.parts {
            let buffers = ends.into_iter().chain(part.buffers()).chain([&stage.vectors]);
            let workgroups = [part.rows.div_ceil(group.rows), tokens.count.div_ceil(group.tokens), 1];
            // Fewer tokens take about as long, since the weights must be read all the same.
            let work = part.rows as f64 * (matrix.shape.columns * tokens.count.max(SHORT_TILE.tokens)) as f64;
            self.push(shader.clone(), job.on(matrix, part), buffers, workgroups, work);
        }
    }

    fn matvec_shader(&self, matrix: &Matrix, matvec: Matvec) -> Shader {
        let (sums, fold) = self.reductions();
        let input: &[Wgsl] =
            if matvec.fuses_norm { &[Wgsl::Moments, sums, Wgsl::InputNormed] } else { &[Wgsl::InputPlain] };
        let files = [&[Wgsl::Linear], input, &[fold, Wgsl::Matvec]].concat();
        let shader = reading(matrix, &files, matvec.threads).with("ROWS", matvec.rows);
        // In steps of 1 kB, so that models of nearly one width share the shader.
        let quads = (self.model.decoder.width.max(self.model.kernels.least_width) / 4).next_multiple_of(64);
        if matvec.fuses_norm { shader.with("ROW_QUADS", quads) } else { shader }
    }

    /// How many workgroups share a head of one token.
    pub fn splits(model: &Model, reach: usize) -> usize {
        reach.div_ceil(model.kernels.tuning.attention().span()).clamp(1, MAX_SPLITS)
    }

    /// Adds the keys and values in `wide` to the cache, and leaves what each token attends to in `narrow`.
    pub fn attend(&mut self, tokens: Tokens, first_row: u32, cache: &Buffer, reach: usize) {
        let Model { decoder, kernels, positions, narrow, wide, splits: partial, .. } = self.model;
        // A prompt has enough tokens to keep the GPU busy.
        let splits = if tokens.count > FEW_TOKENS { 1 } else { Self::splits(self.model, reach) };
        let attention = kernels.tuning.attention();
        let [columns, kv_width, slices, span] =
            [decoder.query_width(), decoder.kv_width(), splits, attention.span()].map(|size| size as u32);
        let job = Job { first_row, columns, kv_width, slices, span, ..self.job(tokens) };
        let shader =
            |file, threads| Shader::new(&[Wgsl::Softmax, file], threads).with("HEAD_WIDTH", decoder.head_width);
        // A multiply-add takes several times as long here as in a tile.
        let work = 8.0 * reach as f64 * (decoder.query_width() * tokens.count) as f64;
        let buffers = [wide, cache, if splits == 1 { narrow } else { partial }, positions];
        self.push(
            shader(Wgsl::Attention, attention.threads),
            job,
            buffers,
            [decoder.heads, tokens.count, splits],
            work,
        );
        if splits > 1 {
            let merge = shader(Wgsl::Merge, decoder.head_width / 4);
            self.push(merge, job, [partial, narrow], [decoder.heads, tokens.count, 1], 0.0);
        }
    }
}

/// A shader that reads a matrix.
fn reading(matrix: &Matrix, files: &[Wgsl], threads: usize) -> Shader {
    let weights: &[Wgsl] = match matrix.precision {
        Precision::F32 => &[Wgsl::WeightsF32],
        Precision::Int8 => &[Wgsl::HalfScales, Wgsl::WeightsInt8],
        Precision::Int4 => &[Wgsl::HalfScales, Wgsl::Nibbles, Wgsl::WeightsInt4],
        Precision::Mxfp4 => &[Wgsl::Nibbles, Wgsl::WeightsMxfp4],
    };
    Shader::new(&[weights, files].concat(), threads)
}
