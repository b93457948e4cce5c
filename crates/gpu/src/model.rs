//! The weights and the working memory that stay on the GPU.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::swap;

use cubecl::client::Client;
use photofinish_engine::steps::{Slot, Slots};
use photofinish_engine::{
    FieldHead, KvPrecision, MatrixKind, MixerSpec, Part, Rotations, Sizes, Spec, Weights,
};

use crate::backlog::Readback;
use crate::buffer::{BINDING_BYTES, Buffer};
use crate::connection::Connection;
use crate::matrix::Matrix;
use crate::params::Params;
use crate::screen::GpuScreen;
use crate::stages::{self, Linear, Products, Stage};
use crate::variants::Tuning;

/// The most tokens in one pass of a model that writes from left to right. `routes.wgsl` has it too.
pub const PASS_TOKENS: usize = 512;
/// The tokens in a pass that even a slow GPU gets. It is a whole number of every tile.
pub const SHORT_PASS: usize = 64;
/// The most rows of logits in one pass, and the most tokens of sequences that share one.
pub const LOGIT_ROWS: usize = 64;
/// Up to this many tokens, the kernels of decoding beat a mostly empty tile.
pub const FEW_TOKENS: usize = 8;
/// The most workgroups that share a head of one token.
pub const MAX_SPLITS: usize = 16;
/// Of the groups in `routes.wgsl`, which come before the routes.
pub const GROUP_WORDS: usize = Sizes::MAX_EXPERTS * (1 + PASS_TOKENS);

/// Which shaders a model runs on.
#[derive(Clone, Copy, Default)]
pub struct Kernels {
    pub tuning: Tuning,
    pub has_subgroups: bool,
    /// A narrower model gets the shaders of this width, so that the self-check can run a wide
    /// model's own.
    pub least_width: usize,
    pub has_short_passes: bool,
}

pub struct GpuModel {
    pub connection: Connection,
    pub kernels: Kernels,
    pub spec: Spec,
    /// Of the cached keys and values.
    pub kv: KvPrecision,
    pub table: Matrix,
    /// Learned rows, or a copy of the rotations so far.
    positions: RefCell<Buffer>,
    rotations: RefCell<Rotations>,
    pub stages: Vec<Stage>,
    /// It stays on the host.
    pub field_head: Option<FieldHead>,
    /// The host's copy. It is empty until it is set.
    pub logit_bias: Vec<f32>,
    pub screen: Option<GpuScreen>,

    /// What the pass is about: see `state.wgsl`.
    pub state: Buffer,
    /// The most tokens in a pass.
    pub pass_tokens: usize,
    /// Each has a row for each token of a pass.
    pub slots: Slots<Buffer>,
    /// `[FEW_TOKENS, heads, MAX_SPLITS, head_width + 4]`: what `merge.wgsl` joins.
    pub splits: Buffer,
    /// See `routes.wgsl`.
    pub routes: Buffer,
    /// The buffer of each set of parameters so far. A model has a few dozen.
    params: RefCell<HashMap<Params, Buffer>>,
}

/// An encoder's text cannot be cut into passes. Any other takes as many tokens as its widest
/// slot has room for.
fn pass_tokens(spec: &Spec, kernels: Kernels) -> usize {
    let context = spec.sizes.context.next_multiple_of(SHORT_PASS);
    if spec.encoder.is_some() {
        return context;
    }
    let widths = Slot::ALL
        .into_iter()
        .filter(|&slot| slot != Slot::Logits)
        .map(|slot| slot.width(spec.sizes));
    let room = BINDING_BYTES / 4 / widths.max().unwrap_or(1) / SHORT_PASS * SHORT_PASS;
    let most = if kernels.has_short_passes {
        SHORT_PASS
    } else {
        PASS_TOKENS
    };
    context.min(room).clamp(SHORT_PASS, most)
}

impl GpuModel {
    pub fn new(
        connection: &Connection,
        kernels: Kernels,
        spec: Spec,
        weights: Weights<Matrix>,
    ) -> Self {
        let client = &connection.client;
        let sizes = spec.sizes;
        let pass_tokens = pass_tokens(&spec, kernels);
        let rows = |slot| {
            if slot == Slot::Logits {
                LOGIT_ROWS
            } else {
                pass_tokens
            }
        };
        Self {
            stages: stages::build(client, &spec, &weights),
            field_head: weights.head.fields().cloned(),
            logit_bias: Vec::new(),
            screen: None,
            positions: Buffer::holding(client, &weights.positions).into(),
            rotations: Rotations::new(&spec, &weights.positions).into(),
            routes: Buffer::empty(
                client,
                sizes.experts.min(1) * GROUP_WORDS + 2 * pass_tokens * sizes.active_experts,
            ),
            table: weights.table,
            state: Buffer::empty(client, 4 + 2 * pass_tokens),
            pass_tokens,
            slots: Slots::new(|slot| Buffer::empty(client, rows(slot) * slot.width(sizes))),
            splits: Buffer::empty(
                client,
                FEW_TOKENS * sizes.heads * MAX_SPLITS * (sizes.head_width + 4),
            ),
            params: RefCell::default(),
            connection: connection.clone(),
            kernels,
            spec,
            kv: KvPrecision::F32,
        }
    }

    pub fn client(&self) -> &Client {
        &self.connection.client
    }

    pub fn params(&self, params: Params) -> Buffer {
        self.params
            .borrow_mut()
            .entry(params)
            .or_insert_with(|| Buffer::holding(self.client(), &[params]))
            .clone()
    }

    /// Says what the next pass is about. A token's position is `start`, plus its row, plus its
    /// shift.
    pub fn set_state(
        &self,
        start: usize,
        outputs: usize,
        tokens: impl IntoIterator<Item = (u32, u32)>,
    ) {
        let mut words = vec![start as u32, 0, outputs as u32, 0];
        words.extend(tokens.into_iter().flat_map(|(id, shift)| [id, shift]));
        words[1] = (words.len() as u32 - 4) / 2;
        self.state.write(0, &words);
    }

    /// Sends so many tokens to the experts in turn, so that those can be timed without a router.
    pub fn spread_routes(&self, tokens: usize) {
        let Sizes {
            experts,
            active_experts,
            ..
        } = self.spec.sizes;
        let mut words = vec![0; GROUP_WORDS];
        for route in 0..tokens * active_experts {
            let group = route % experts * (1 + PASS_TOKENS);
            words[group] += 1;
            words[group + 1 + route / experts] = route as u32;
            words.extend([(route % experts) as u32, 0]);
        }
        if experts > 0 {
            self.routes.write(0, &words);
        }
    }

    /// Comes when the GPU has done all that it has been given.
    pub fn fence(&self) -> Readback {
        self.connection.read(&self.state, 0, 1)
    }

    pub fn positions(&self) -> Buffer {
        self.positions.borrow().clone()
    }

    /// In values.
    pub fn rotation_stride(&self) -> usize {
        self.rotations.borrow().stride()
    }

    /// An empty cache for one layer. Passes from now on have the rotations of its positions.
    pub fn layer_cache(&self, layer: usize, capacity: usize) -> Buffer {
        let mut rotations = self.rotations.borrow_mut();
        if rotations.reach(capacity) {
            self.positions
                .replace(Buffer::holding(self.client(), rotations.table()));
        }
        Buffer::empty(self.client(), self.cache_words(layer, capacity))
    }

    pub fn cache_words(&self, layer: usize, tokens: usize) -> usize {
        let mixer = self.spec.layers[layer].mixer;
        let per_word = match mixer {
            MixerSpec::Attention(_) if self.kv != KvPrecision::F32 => 2,
            _ => 1,
        };
        tokens * self.spec.cache_width(layer) / per_word + mixer.state_len(self.spec.sizes)
    }

    pub fn products(&self) -> impl Iterator<Item = &Products> {
        self.stages.iter().filter_map(|stage| {
            if let Stage::Multiply(products) = stage {
                Some(products)
            } else {
                None
            }
        })
    }

    /// What a token goes through. The vocabulary projection is the last.
    pub fn linears(&self) -> impl Iterator<Item = &Linear> {
        self.products().flat_map(|products| &products.linears)
    }

    /// Of a model that gives logits.
    pub fn projection(&self) -> &Linear {
        self.linears().last().expect("a model has products")
    }

    pub fn matrices(&self) -> impl Iterator<Item = &Matrix> {
        self.linears().flat_map(|linear| &linear.bands)
    }

    pub fn swap_part(&mut self, other: &mut Self, part: Part) {
        if part == Part::Kind(MatrixKind::Vocabulary) {
            swap(&mut self.table, &mut other.table);
            swap(&mut self.logit_bias, &mut other.logit_bias);
        }
        for stages in self.stages.iter_mut().zip(&mut other.stages) {
            let (Stage::Multiply(ours), Stage::Multiply(theirs)) = stages else {
                continue;
            };
            for (ours, theirs) in ours.linears.iter_mut().zip(&mut theirs.linears) {
                if part.has(ours.product.layer, ours.product.kind) {
                    swap(ours, theirs);
                }
            }
        }
    }

    pub fn weight_bytes(&self) -> u64 {
        let own_table = if self.spec.is_tied() {
            0
        } else {
            self.table.bytes()
        };
        let norms = self.stages.iter().flat_map(|stage| match stage {
            Stage::AddNormalized { vectors, .. }
            | Stage::NormalizeStream { vectors, .. }
            | Stage::NormalizeHeads { gains: vectors, .. }
            | Stage::Recur { vectors, .. }
            | Stage::Convolve { taps: vectors, .. } => vec![vectors],
            Stage::Route {
                vectors, router, ..
            } => vec![vectors, router],
            _ => Vec::new(),
        });
        let positions = if self.rotation_stride() == 0 {
            self.positions().bytes()
        } else {
            0
        };
        let vectors: u64 = self
            .linears()
            .map(|linear| &linear.vectors)
            .chain(norms)
            .map(Buffer::bytes)
            .sum();
        self.matrices().map(Matrix::bytes).sum::<u64>() + vectors + own_table + positions
    }
}
