//! A model's stages as a list of dispatches.
//!
//! At this model size a dispatch can cost more than its arithmetic, so decoding fuses a layer into
//! five, or six with a gate: each norm goes into the matrix after it, and bias, activation and
//! residual into the one before. A norm gets a dispatch of its own where that was measured faster,
//! and a long context one to join attention's splits.

mod attention;
mod products;
mod recurrence;

use photofinish_engine::steps::{Combine, Slot};
use photofinish_engine::{NormSpec, Output, Sizes};

use self::attention::attention_work;
use crate::buffer::Buffer;
use crate::kernel::{Dispatch, Shader, Wgsl};
use crate::matrix::Matrix;
use crate::model::{FEW_TOKENS, GpuModel};
use crate::params::Params;
use crate::stages::{Linear, Stage};
use crate::variants::Tuning;

/// Which of the pass's tokens a step works on.
#[derive(Clone, Copy)]
pub struct Tokens {
    pub count: usize,
    /// Only the last ones, whose output is read.
    pub outputs_only: bool,
    pub handling: Handling,
}

impl Tokens {
    const ONE: Self = Self {
        count: 1,
        outputs_only: false,
        handling: Handling::Decoded,
    };

    /// Whether they share each weight that is read.
    fn share_weights(self) -> bool {
        self.handling != Handling::Decoded || self.count > 1
    }
}

/// The kernels that tokens go through. Each kind adds in an order of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handling {
    /// Those of one token, or of a batch.
    Decoded,
    /// Attention in tiles, and the matrices as for a batch. A short prompt has too few tiles of a
    /// matrix to fill a large GPU.
    Batched,
    Tiled,
}

impl Handling {
    pub fn of(tokens: usize, tuning: Tuning) -> Self {
        if tokens <= FEW_TOKENS {
            Self::Decoded
        } else if tokens <= tuning.batched_tokens() {
            Self::Batched
        } else {
            Self::Tiled
        }
    }
}

/// How the layers and the head take their tokens. It goes by a whole input, so that no bit depends
/// on how that is cut into passes.
#[derive(Clone, Copy)]
pub struct Tiling {
    layers: Handling,
    head: Handling,
}

impl Tiling {
    /// Each token gets the bits that it gets alone.
    pub const NONE: Self = Self::all(Handling::Decoded);

    pub const fn all(handling: Handling) -> Self {
        Self {
            layers: handling,
            head: handling,
        }
    }

    pub fn of(model: &GpuModel, tokens: usize, outputs: usize) -> Self {
        // The vocabulary has rows enough for tiles.
        let head = match outputs > FEW_TOKENS {
            true => Handling::Tiled,
            false => Handling::Decoded,
        };
        Self {
            layers: Handling::of(tokens, model.kernels.tuning),
            head,
        }
    }
}

/// One sequence's part of a pass.
#[derive(Clone, Copy)]
pub struct SequenceView<'a> {
    /// Its cache.
    pub layers: &'a [Buffer],
    pub tokens: usize,
    /// At least its length after the pass. A higher one gives the same bits.
    pub reach: usize,
}

pub struct Pass<'a> {
    model: &'a GpuModel,
    /// What tells a product of one token which rows to leave out.
    screen: Option<&'a Buffer>,
    pub dispatches: Vec<Dispatch>,
}

/// Runs the sequences' tokens. The last `outputs` leave rows in the output's slot.
pub fn forward(
    model: &GpuModel,
    sequences: &[SequenceView],
    tiling: Tiling,
    outputs: usize,
    output: Output,
) -> Vec<Dispatch> {
    let mut pass = Pass::new(model);
    let mut tokens = Tokens {
        count: sequences.iter().map(|sequence| sequence.tokens).sum(),
        outputs_only: false,
        handling: tiling.layers,
    };
    for stage in &model.stages {
        match stage {
            &Stage::Embed {
                scale,
                adds_positions,
            } => pass.embed(&model.table, scale, adds_positions, tokens),
            Stage::AddNormalized { norm, vectors } => {
                pass.normalize(*norm, vectors, Combine::Add, tokens)
            }
            Stage::NormalizeStream { norm, vectors } => {
                pass.normalize_stream(*norm, vectors, tokens)
            }
            Stage::NormalizeHeads { epsilon, gains } => {
                pass.normalize_heads(*epsilon, gains, tokens)
            }
            Stage::Multiply(products) => pass.multiply_for(output, products, tokens),
            &Stage::Attend(attention) => {
                for (first_row, own, sequence) in placed(sequences, tokens) {
                    let cache = &sequence.layers[attention.layer];
                    pass.attend(attention, own, first_row, cache, sequence.reach);
                }
            }
            Stage::Convolve { layer, taps } => {
                for (first_row, own, sequence) in placed(sequences, tokens) {
                    pass.convolve(taps, own, first_row, &sequence.layers[*layer]);
                }
            }
            Stage::Ungate => pass.on_gates(Wgsl::Ungate, Slot::Qkv, tokens),
            Stage::Gate => pass.on_gates(Wgsl::Gate, Slot::Attended, tokens),
            Stage::Recur {
                layer,
                epsilon,
                vectors,
            } => {
                for (first_row, own, sequence) in placed(sequences, tokens) {
                    pass.recur(vectors, *epsilon, own, first_row, &sequence.layers[*layer]);
                }
            }
            Stage::Route {
                norm,
                vectors,
                router,
            } => {
                pass.normalize(*norm, vectors, Combine::Replace, tokens);
                pass.route(router, tokens);
            }
            &Stage::Mix { scale } => pass.mix(scale, tokens),
            Stage::KeepOutputs if outputs == 0 => break,
            Stage::KeepOutputs => {
                tokens = Tokens {
                    count: outputs,
                    outputs_only: true,
                    handling: tiling.head,
                }
            }
        }
    }
    pass.dispatches
}

/// Each sequence with its first row, and its own part of the pass's tokens.
fn placed<'a>(sequences: &[SequenceView<'a>], all: Tokens) -> Vec<(u32, Tokens, SequenceView<'a>)> {
    let mut placed = Vec::new();
    let mut first_row = 0;
    for &sequence in sequences {
        let own = Tokens {
            count: sequence.tokens,
            ..all
        };
        placed.push((first_row, own, sequence));
        first_row += sequence.tokens as u32;
    }
    placed
}

impl<'a> Pass<'a> {
    pub fn new(model: &'a GpuModel) -> Self {
        Self {
            model,
            screen: None,
            dispatches: Vec::new(),
        }
    }

    /// Every shader has the state at binding 0 and its parameters at binding 1.
    fn push<'b>(
        &mut self,
        mut shader: Shader,
        params: Params,
        buffers: impl IntoIterator<Item = &'b Buffer>,
        workgroups: [usize; 3],
        work: f64,
    ) {
        shader.files.insert(0, Wgsl::State);
        let buffers = [self.model.state.clone(), self.model.params(params)]
            .into_iter()
            .chain(buffers.into_iter().cloned());
        self.dispatches.push(Dispatch {
            shader,
            buffers: buffers.collect(),
            workgroups,
            work,
        });
    }

    /// A dispatch that takes next to no time beside a matrix.
    fn push_light<'b>(
        &mut self,
        shader: Shader,
        params: Params,
        buffers: impl IntoIterator<Item = &'b Buffer>,
        workgroups: [usize; 3],
    ) {
        self.push(shader, params, buffers, workgroups, 0.0);
    }

    /// For rows of the residual stream.
    fn params(&self, tokens: Tokens) -> Params {
        Params {
            columns: self.model.spec.sizes.width as u32,
            outputs_only: tokens.outputs_only.into(),
            experts: self.model.spec.sizes.experts as u32,
            active_experts: self.model.spec.sizes.active_experts as u32,
            ..Params::default()
        }
    }

    /// The files that sum a row for a norm, and a matrix's slices.
    fn reductions(&self) -> (Wgsl, Wgsl) {
        match self.model.kernels.has_subgroups {
            true => (Wgsl::SubgroupSums, Wgsl::SubgroupFold),
            false => (Wgsl::WorkgroupSums, Wgsl::WorkgroupFold),
        }
    }

    /// Leaves the rows that the pass's tokens name in the stream.
    pub fn read_rows(&mut self, matrix: &Matrix, scale: f32, count: usize) {
        self.embed(
            matrix,
            scale,
            false,
            Tokens {
                count,
                ..Tokens::ONE
            },
        );
    }

    fn embed(&mut self, table: &Matrix, scale: f32, adds_positions: bool, tokens: Tokens) {
        let slots = &self.model.slots;
        let positions = &self.model.positions();
        let params = Params {
            adds_positions: adds_positions.into(),
            scale_bits: scale.to_bits(),
            ..self.params(tokens)
        };
        for segment in &table.segments {
            let buffers = [positions, &slots[Slot::Stream]]
                .into_iter()
                .chain(segment.buffers());
            self.push_light(
                table.storage.shader(&[Wgsl::Embed], 64),
                params.on(table, segment, 0),
                buffers,
                [1, tokens.count, 1],
            );
        }
    }

    /// `vectors` starts with the gain and the bias. The norm of the stream replaces `Normed`, or
    /// that of `Normed` is added to it.
    fn normalize(&mut self, norm: NormSpec, vectors: &Buffer, combine: Combine, tokens: Tokens) {
        let shader = Shader::new(&[Wgsl::Moments, self.reductions().0, Wgsl::Norm], 64);
        let (from, to) = if combine == Combine::Add {
            (Slot::Normed, Slot::Stream)
        } else {
            (Slot::Stream, Slot::Normed)
        };
        let buffers = [&self.model.slots[from], vectors, &self.model.slots[to]];
        self.push_light(
            shader,
            self.params(tokens).with_norm(norm).combining(combine),
            buffers,
            [1, tokens.count, 1],
        );
    }

    fn normalize_stream(&mut self, norm: NormSpec, vectors: &Buffer, tokens: Tokens) {
        let shader = Shader::new(&[Wgsl::Moments, self.reductions().0, Wgsl::NormInPlace], 64);
        let buffers = [&self.model.slots[Slot::Stream], vectors];
        self.push_light(
            shader,
            self.params(tokens).with_norm(norm),
            buffers,
            [1, tokens.count, 1],
        );
    }

    fn normalize_heads(&mut self, epsilon: f32, gains: &Buffer, tokens: Tokens) {
        let sizes = self.model.spec.sizes;
        let [query_width, kv_width] =
            [sizes.query_width(), sizes.kv_width()].map(|width| width as u32);
        let params = Params {
            query_width,
            kv_width,
            epsilon_bits: epsilon.to_bits(),
            ..self.params(tokens)
        };
        let shader = Shader::new(&[Wgsl::HeadNorm], sizes.head_width / 4);
        let buffers = [&self.model.slots[Slot::Qkv], gains];
        self.push_light(
            shader,
            params,
            buffers,
            [sizes.heads + sizes.kv_heads, tokens.count, 1],
        );
    }

    fn convolve(&mut self, taps: &Buffer, tokens: Tokens, sequence_row: u32, cache: &Buffer) {
        let GpuModel { spec, slots, .. } = self.model;
        let shader = Shader::new(&[Wgsl::Convolve], 64);
        let params = Params {
            sequence_row,
            taps: (taps.bytes() as usize / 4 / spec.sizes.width) as u32,
            ..self.params(tokens)
        };
        let buffers = [&slots[Slot::Gates], cache, taps, &slots[Slot::Convolved]];
        self.push_light(
            shader,
            params,
            buffers,
            [spec.sizes.width.div_ceil(4 * 64), tokens.count, 1],
        );
    }

    fn route(&mut self, router: &Buffer, tokens: Tokens) {
        let GpuModel { slots, routes, .. } = self.model;
        let params = self.params(tokens);
        let shader = Shader::new(&[Wgsl::Routes, Wgsl::Route], 256);
        self.push_light(
            shader,
            params,
            [&slots[Slot::Normed], router, routes],
            [1, tokens.count, 1],
        );
        if tokens.share_weights() {
            self.push_light(
                Shader::new(&[Wgsl::Routes, Wgsl::Group], Sizes::MAX_EXPERTS),
                params,
                [routes],
                [1; 3],
            );
        }
    }

    fn mix(&mut self, scale: f32, tokens: Tokens) {
        let GpuModel {
            spec,
            slots,
            routes,
            ..
        } = self.model;
        let shader = Shader::new(&[Wgsl::Routes, Wgsl::Mix], 64);
        let params = Params {
            scale_bits: scale.to_bits(),
            ..self.params(tokens)
        };
        let buffers = [&slots[Slot::ExpertResults], routes, &slots[Slot::Stream]];
        self.push_light(
            shader,
            params,
            buffers,
            [spec.sizes.width.div_ceil(4 * 64), tokens.count, 1],
        );
    }
}

/// The work that a prompt's token adds to the longest dispatch of its pass.
pub fn longest_dispatch(model: &GpuModel, reach: usize) -> f64 {
    let sizes = model.spec.sizes;
    let weights = |linear: &Linear| {
        let all = linear
            .bands
            .iter()
            .map(|matrix| matrix.shape.rows * matrix.shape.columns)
            .max()
            .unwrap_or(0);
        linear.product.read_of(sizes, all) as f64
    };
    let in_layers = model
        .linears()
        .filter(|linear| linear.product.to != Slot::Logits);
    in_layers.map(weights).fold(
        attention_work(sizes, reach).max(recurrence::work(sizes.recurrent)),
        f64::max,
    )
}
