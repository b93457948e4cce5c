//! The weights and the working memory that stay on the GPU.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::swap;

use cubecl::client::Client;
use photofinish_engine::{Decoder, Linear, MatrixKind, Norm, Part, Weights};

use crate::backlog::Readback;
use crate::buffer::Buffer;
use crate::connection::Connection;
use crate::job::Job;
use crate::matrix::Matrix;
use crate::variants::Tuning;

/// The most tokens in one pass. `state.wgsl` has room for this many.
pub const PASS_TOKENS: usize = 64;
/// Up to this many tokens, a matrix-vector product for each beats a mostly empty tile.
pub const FEW_TOKENS: usize = 8;
/// The most workgroups that share a head of one token.
pub const MAX_SPLITS: usize = 16;

/// Which shaders a model runs on.
#[derive(Clone, Copy, Default)]
pub struct Kernels {
    pub tuning: Tuning,
    pub has_subgroups: bool,
    /// A narrower model gets the shaders of this width, so that the self-check can run a wide model's own.
    pub least_width: usize,
}

/// A matrix with the vectors that its kernel reads.
pub struct Stage {
    pub matrix: Matrix,
    /// The gain and the bias of the norm before it, if `normed`, then its own bias.
    pub vectors: Buffer,
    pub normed: bool,
}

impl Stage {
    fn new(client: &Client, norm: Option<&Norm>, matrix: &Matrix, bias: &[f32]) -> Self {
        let vectors = norm.map_or_else(|| bias.to_vec(), |norm| [&norm.gain, &norm.bias, bias].concat());
        Self { matrix: matrix.clone(), vectors: Buffer::holding(client, &vectors), normed: norm.is_some() }
    }
}

pub struct Layer {
    pub qkv: Stage,
    pub attention_out: Stage,
    pub gate: Option<Stage>,
    pub up: Stage,
    pub down: Stage,
}

pub struct Model {
    pub connection: Connection,
    pub kernels: Kernels,
    pub decoder: Decoder,
    pub table: Matrix,
    pub positions: Buffer,
    pub layers: Vec<Layer>,
    pub head: Stage,

    /// What the pass is about: see `state.wgsl`.
    pub state: Buffer,
    /// `[tokens, width]`: the residual stream.
    pub x: Buffer,
    /// `[tokens, width]` or `[tokens, query_width]`
    pub narrow: Buffer,
    /// `[tokens, qkv_width]` or `[tokens, hidden]`
    pub wide: Buffer,
    /// `[outputs, vocabulary]`
    pub logits: Buffer,
    /// `[FEW_TOKENS, heads, MAX_SPLITS, head_width + 4]`: what `merge.wgsl` joins.
    pub splits: Buffer,
    /// The buffer of each job so far. A model has a few dozen.
    jobs: RefCell<HashMap<Job, Buffer>>,
}

impl Model {
    pub fn new(connection: &Connection, kernels: Kernels, decoder: Decoder, weights: Weights<Matrix>) -> Self {
        let client = &connection.client;
        let stage = |norm, linear: &Linear<Matrix>| Stage::new(client, norm, &linear.matrix, &linear.bias);
        let layers = weights.layers.iter().map(|layer| Layer {
            qkv: stage(Some(&layer.attention_norm), &layer.qkv),
            attention_out: stage(None, &layer.attention_out),
            gate: layer.gate.as_ref().map(|gate| stage(Some(&layer.feed_norm), gate)),
            up: stage(Some(&layer.feed_norm), &layer.up),
            down: stage(None, &layer.down),
        });
        let per_token = |words: usize| Buffer::empty(client, PASS_TOKENS * words);
        Self {
            layers: layers.collect(),
            head: Stage::new(client, Some(&weights.final_norm), weights.head(), &vec![0.0; decoder.vocabulary]),
            positions: Buffer::holding(client, &weights.positions),
            table: weights.table,
            state: Buffer::empty(client, 4 + 2 * PASS_TOKENS),
            x: per_token(decoder.width),
            narrow: per_token(decoder.width.max(decoder.query_width())),
            wide: per_token(decoder.hidden.max(decoder.qkv_width())),
            logits: per_token(decoder.vocabulary),
            splits: Buffer::empty(client, FEW_TOKENS * decoder.heads * MAX_SPLITS * (decoder.head_width + 4)),
            jobs: RefCell::default(),
            connection: connection.clone(),
            kernels,
            decoder,
        }
    }

    pub fn client(&self) -> &Client {
        &self.connection.client
    }

    pub fn job(&self, job: Job) -> Buffer {
        self.jobs.borrow_mut().entry(job).or_insert_with(|| Buffer::holding(self.client(), &[job])).clone()
    }

    /// Says what the next pass is about. A token's position is `start`, plus its row, plus its shift.
    pub fn set_state(&self, start: usize, outputs: usize, tokens: impl IntoIterator<Item = (u32, u32)>) {
        let mut words = [0; 4 + 2 * PASS_TOKENS];
        (words[0], words[2]) = (start as u32, outputs as u32);
        for (row, (id, shift)) in tokens.into_iter().enumerate() {
            (words[1], words[4 + row], words[4 + PASS_TOKENS + row]) = (row as u32 + 1, id, shift);
        }
        self.state.write(self.client(), 0, &words);
    }

    /// Comes when the GPU has done all that it has been given.
    pub fn fence(&self) -> Readback {
        self.connection.read(&self.state, 0, 1)
    }

    /// An empty cache for one layer.
    pub fn layer_cache(&self, capacity: usize) -> Buffer {
        Buffer::empty(self.client(), capacity * 2 * self.decoder.kv_width())
    }

    pub fn trade(&mut self, other: &mut Self, part: Part) {
        if part == Part::Kind(MatrixKind::Vocabulary) {
            swap(&mut self.table, &mut other.table);
            swap(&mut self.head, &mut other.head);
        }
        for (index, (ours, theirs)) in self.layers.iter_mut().zip(&mut other.layers).enumerate() {
            let gates = ours.gate.as_mut().zip(theirs.gate.as_mut()).map(|gates| (MatrixKind::Gate, gates));
            let others = [
                (MatrixKind::Qkv, (&mut ours.qkv, &mut theirs.qkv)),
                (MatrixKind::AttentionOut, (&mut ours.attention_out, &mut theirs.attention_out)),
                (MatrixKind::Up, (&mut ours.up, &mut theirs.up)),
                (MatrixKind::Down, (&mut ours.down, &mut theirs.down)),
            ];
            let pairs = others.into_iter().chain(gates).filter(|(kind, _)| part.has(index, *kind));
            pairs.for_each(|(_, (ours, theirs))| swap(ours, theirs));
        }
    }

    /// What a token goes through.
    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        let layers = self.layers.iter().flat_map(|layer| {
            [&layer.qkv, &layer.attention_out, &layer.up, &layer.down].into_iter().chain(&layer.gate)
        });
        layers.chain([&self.head])
    }

    pub fn weight_bytes(&self) -> u64 {
        let own_table = if self.decoder.tied { 0 } else { self.table.bytes() };
        let staged: u64 = self.stages().map(|stage| stage.matrix.bytes() + stage.vectors.bytes()).sum();
        staged + own_table + self.positions.bytes()
    }
}
