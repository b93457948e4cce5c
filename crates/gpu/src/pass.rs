//! A model's stages as a list of dispatches.
//!
//! At this model size a dispatch can cost more than its arithmetic, so decoding fuses a layer into
//! five, or six with a gate: each norm goes into the matrix after it, and bias, activation and
//! residual into the one before. A norm gets a dispatch of its own where that was measured faster,
//! and a long context one to join attention's splits.

use std::mem::replace;

use photofinish_engine::steps::{Attention, Combine, Slot};
use photofinish_engine::{NormSpec, Output, Sizes};

use crate::buffer::Buffer;
use crate::kernel::{Dispatch, Shader, Wgsl};
use crate::matrix::Matrix;
use crate::model::{FEW_TOKENS, GpuModel, MAX_SPLITS};
use crate::params::Params;
use crate::stages::{Linear, Products, Stage};
use crate::variants::{Matvec, Tile};

/// Which of the pass's tokens a step works on.
#[derive(Clone, Copy)]
pub struct Tokens {
    pub count: usize,
    /// Only the last ones, whose output is read.
    pub outputs_only: bool,
    pub is_tiled: bool,
}

impl Tokens {
    /// Whether they share each weight that is read.
    fn share_weights(self) -> bool {
        self.is_tiled || self.count > 1
    }
}

/// Which matrices run in tiles, which add in another order than the kernels of decoding. It goes by
/// a whole input, so that no bit depends on how that is cut into passes.
#[derive(Clone, Copy)]
pub struct Tiling {
    layers: bool,
    head: bool,
}

impl Tiling {
    /// Each token gets the bits that it gets alone.
    pub const NONE: Self = Self {
        layers: false,
        head: false,
    };

    pub fn of(tokens: usize, outputs: usize) -> Self {
        Self {
            layers: tokens > FEW_TOKENS,
            head: outputs > FEW_TOKENS,
        }
    }
}

/// How the workgroups of one matrix are laid out.
struct Grid {
    shader: Shader,
    /// Of each workgroup.
    rows: usize,
    token_groups: usize,
    experts: usize,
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
    let tokens = |count| Tokens {
        count,
        outputs_only: false,
        is_tiled: tiling.layers,
    };
    let mut pass = Pass::new(model);
    let mut live = tokens(sequences.iter().map(|sequence| sequence.tokens).sum());
    // Each with its first row.
    let placed = || {
        sequences.iter().scan(0, |row, sequence| {
            Some((replace(row, *row + sequence.tokens as u32), sequence))
        })
    };
    for stage in &model.stages {
        match stage {
            &Stage::Embed {
                scale,
                adds_positions,
            } => pass.embed(scale, adds_positions, live),
            Stage::AddNormalized { norm, vectors } => {
                pass.normalize(*norm, vectors, Combine::Add, live)
            }
            Stage::NormalizeStream { norm, vectors } => pass.normalize_stream(*norm, vectors, live),
            Stage::NormalizeHeads { epsilon, gains } => pass.normalize_heads(*epsilon, gains, live),
            Stage::Multiply(products) => match products.norm {
                Some(norm) if output == Output::Hidden && products.first().to == Slot::Logits => {
                    pass.normalize(norm, &products.linears[0].vectors, Combine::Replace, live)
                }
                _ => pass.multiply(products, live),
            },
            &Stage::Attend(attention) => {
                for (first_row, sequence) in placed() {
                    let cache = &sequence.layers[attention.layer];
                    pass.attend(
                        attention,
                        tokens(sequence.tokens),
                        first_row,
                        cache,
                        sequence.reach,
                    );
                }
            }
            Stage::Convolve { layer, taps } => {
                for (first_row, sequence) in placed() {
                    pass.convolve(
                        taps,
                        tokens(sequence.tokens),
                        first_row,
                        &sequence.layers[*layer],
                    );
                }
            }
            Stage::Route {
                norm,
                vectors,
                router,
            } => {
                pass.normalize(*norm, vectors, Combine::Replace, live);
                pass.route(router, live);
            }
            &Stage::Mix { scale } => pass.mix(scale, live),
            Stage::KeepOutputs if outputs == 0 => break,
            Stage::KeepOutputs => {
                live = Tokens {
                    count: outputs,
                    outputs_only: true,
                    is_tiled: tiling.head,
                }
            }
        }
    }
    pass.dispatches
}

impl<'a> Pass<'a> {
    pub fn new(model: &'a GpuModel) -> Self {
        Self {
            model,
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

    fn embed(&mut self, scale: f32, adds_positions: bool, tokens: Tokens) {
        let GpuModel { table, slots, .. } = self.model;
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
            self.push(
                table.storage.shader(&[Wgsl::Embed], 64),
                params.on(table, segment, 0),
                buffers,
                [1, tokens.count, 1],
                0.0,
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
        self.push(
            shader,
            self.params(tokens).with_norm(norm).combining(combine),
            buffers,
            [1, tokens.count, 1],
            0.0,
        );
    }

    fn normalize_stream(&mut self, norm: NormSpec, vectors: &Buffer, tokens: Tokens) {
        let shader = Shader::new(&[Wgsl::Moments, self.reductions().0, Wgsl::NormInPlace], 64);
        let buffers = [&self.model.slots[Slot::Stream], vectors];
        self.push(
            shader,
            self.params(tokens).with_norm(norm),
            buffers,
            [1, tokens.count, 1],
            0.0,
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
        self.push(
            shader,
            params,
            buffers,
            [sizes.heads + sizes.kv_heads, tokens.count, 1],
            0.0,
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
        self.push(
            shader,
            params,
            buffers,
            [spec.sizes.width.div_ceil(4 * 64), tokens.count, 1],
            0.0,
        );
    }

    fn route(&mut self, router: &Buffer, tokens: Tokens) {
        let GpuModel { slots, routes, .. } = self.model;
        let params = self.params(tokens);
        let shader = Shader::new(&[Wgsl::Routes, Wgsl::Route], 256);
        self.push(
            shader,
            params,
            [&slots[Slot::Normed], router, routes],
            [1, tokens.count, 1],
            0.0,
        );
        if tokens.share_weights() {
            self.push(
                Shader::new(&[Wgsl::Routes, Wgsl::Group], Sizes::MAX_EXPERTS),
                params,
                [routes],
                [1; 3],
                0.0,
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
        self.push(
            shader,
            params,
            buffers,
            [spec.sizes.width.div_ceil(4 * 64), tokens.count, 1],
            0.0,
        );
    }

    pub fn multiply(&mut self, products: &Products, tokens: Tokens) {
        let GpuModel { spec, kernels, .. } = self.model;
        let mut matvec = kernels.tuning.matvec(products.first().kind);
        let mut params = self.params(tokens);
        if tokens.share_weights() {
            matvec = matvec.for_batch();
        }
        matvec.fuses_norm &= products.norm.is_some() && spec.sizes.width <= Matvec::MAX_FUSED_WIDTH;
        // A fused norm reads the stream, which that product would be writing.
        matvec.fuses_norm &= products.first().to != Slot::Stream;
        if let Some(norm) = products.norm {
            params = Params {
                bias_start: 2 * params.columns,
                ..params.with_norm(norm)
            };
            if !matvec.fuses_norm {
                self.normalize(norm, &products.linears[0].vectors, Combine::Replace, tokens);
            }
        }
        products
            .linears
            .iter()
            .for_each(|linear| self.linear(linear, matvec, params, tokens));
    }

    fn linear(&mut self, linear: &Linear, matvec: Matvec, params: Params, tokens: Tokens) {
        let GpuModel {
            spec,
            slots,
            routes,
            ..
        } = self.model;
        let product = linear.product;
        let is_sparse = product.is_sparse();
        let (experts, active) = if is_sparse {
            (spec.sizes.experts, spec.sizes.active_experts)
        } else {
            (1, 1)
        };
        let all_rows = product.to.width(spec.sizes) / active;
        let routes_per_input = if product.from == Slot::Normed {
            active
        } else {
            1
        };
        let [slices, routes_per_input] =
            [matvec.slices, routes_per_input].map(|count| count as u32);
        let params = Params {
            all_rows: all_rows as u32,
            slices,
            routes_per_input,
            ..params.with_product(product)
        };
        let ends = [
            &slots[if matvec.fuses_norm {
                Slot::Stream
            } else {
                product.from
            }],
            &slots[product.to],
        ];
        let mut first_row = 0;
        for matrix in &linear.bands {
            let grid = self.grid(matrix, is_sparse, matvec, tokens);
            for segment in &matrix.segments {
                let buffers = ends
                    .into_iter()
                    .chain(segment.buffers())
                    .chain([&linear.vectors])
                    .chain(is_sparse.then_some(routes));
                let workgroups = [
                    segment.rows.min(all_rows).div_ceil(grid.rows),
                    grid.token_groups,
                    grid.experts,
                ];
                // Fewer tokens take about as long, since the weights must be read all the same.
                let rows = segment.rows as f64 * active as f64 / experts as f64;
                let work =
                    rows * (matrix.shape.columns * tokens.count.max(Tile::SHORT_TOKENS)) as f64;
                self.push(
                    grid.shader.clone(),
                    params.on(matrix, segment, first_row),
                    buffers,
                    workgroups,
                    work,
                );
            }
            first_row += matrix.shape.rows;
        }
    }

    fn grid(&self, matrix: &Matrix, is_sparse: bool, matvec: Matvec, tokens: Tokens) -> Grid {
        let Sizes {
            experts,
            active_experts,
            ..
        } = self.model.spec.sizes;
        let experts = if is_sparse { experts } else { 1 };
        if tokens.is_tiled {
            let tile = self.model.kernels.tuning.tile();
            let tile = if is_sparse || tokens.count <= Tile::SHORT_TOKENS {
                tile.short()
            } else {
                tile
            };
            let shader = tile_shader(matrix, is_sparse, tile);
            Grid {
                shader,
                rows: tile.rows,
                token_groups: tokens.count.div_ceil(tile.tokens),
                experts,
            }
        } else if tokens.share_weights() {
            let shader = self.matvec_shader(Wgsl::MatvecBatch, matrix, is_sparse, matvec);
            Grid {
                shader,
                rows: matvec.group_rows(),
                token_groups: tokens.count.div_ceil(Matvec::BATCH_TOKENS),
                experts,
            }
        } else {
            let shader = self.matvec_shader(Wgsl::Matvec, matrix, is_sparse, matvec);
            let routes = if is_sparse { active_experts } else { 1 };
            Grid {
                shader,
                rows: matvec.group_rows(),
                token_groups: routes,
                experts: 1,
            }
        }
    }

    fn matvec_shader(
        &self,
        main: Wgsl,
        matrix: &Matrix,
        is_sparse: bool,
        matvec: Matvec,
    ) -> Shader {
        let (sums, fold) = self.reductions();
        let input: &[Wgsl] = if matvec.fuses_norm {
            &[Wgsl::Moments, sums, Wgsl::InputNormed]
        } else {
            &[Wgsl::InputPlain]
        };
        let files = [input, &[fold, Wgsl::Slices, main]].concat();
        let shader = multiplying(matrix, is_sparse, &files, matvec.threads)
            .with("ROWS", matvec.rows)
            .with("IS_SLICED", (matvec.slices > 1).into());
        // In steps of 1 kB, so that models of nearly one width share the shader.
        let quads = (self
            .model
            .spec
            .sizes
            .width
            .max(self.model.kernels.least_width)
            / 4)
        .next_multiple_of(64);
        if matvec.fuses_norm {
            shader.with("ROW_QUADS", quads)
        } else {
            shader
        }
    }

    /// How many workgroups share a head of one token.
    pub fn splits(model: &GpuModel, reach: usize) -> usize {
        reach
            .div_ceil(model.kernels.tuning.attention().span())
            .clamp(1, MAX_SPLITS)
    }

    pub fn attend(
        &mut self,
        attention: Attention,
        tokens: Tokens,
        sequence_row: u32,
        cache: &Buffer,
        reach: usize,
    ) {
        let GpuModel {
            spec,
            kernels,
            slots,
            splits: partial,
            ..
        } = self.model;
        let positions = &self.model.positions();
        let sizes = spec.sizes;
        let variant = kernels.tuning.attention();
        let attended = &slots[Slot::Attended];
        // A prompt has enough tokens to keep the GPU busy.
        let splits = if tokens.is_tiled {
            1
        } else {
            Self::splits(self.model, reach)
        };
        let params = Params {
            sequence_row,
            query_width: sizes.query_width() as u32,
            kv_width: sizes.kv_width() as u32,
            splits: splits as u32,
            span: variant.span() as u32,
            rotates: attention.rotations.is_some().into(),
            rotation_stride: self.model.rotation_stride() as u32 / 4,
            first_rotation: attention.rotations.unwrap_or(0) as u32 / 4,
            query_scale_bits: attention.score_divisor.recip().to_bits(),
            window: attention.window.try_into().unwrap_or(u32::MAX),
            sees_ahead: (!attention.is_causal).into(),
            is_stored: tokens.is_tiled.into(),
            ..self.params(tokens)
        };
        let shader = |files: &[Wgsl], threads| {
            Shader::new(&[&[Wgsl::Softmax], files].concat(), threads)
                .with("HEAD_WIDTH", sizes.head_width)
        };
        let keys = [&slots[Slot::Qkv], cache, positions];
        if tokens.is_tiled {
            let store = shader(&[Wgsl::Keys, Wgsl::StoreKeys], sizes.head_width / 4);
            self.push(store, params, keys, [sizes.kv_heads, tokens.count, 1], 0.0);
        }
        let attend = shader(&[Wgsl::Keys, Wgsl::Attention], variant.threads);
        let buffers = keys
            .into_iter()
            .chain([if splits == 1 { attended } else { partial }]);
        let work = attention_work(sizes, reach) * tokens.count as f64;
        self.push(
            attend,
            params,
            buffers,
            [sizes.heads, tokens.count, splits],
            work,
        );
        if splits > 1 {
            let merge = shader(&[Wgsl::Merge], sizes.head_width / 4);
            self.push(
                merge,
                params,
                [partial, attended],
                [sizes.heads, tokens.count, 1],
                0.0,
            );
        }
    }
}

/// Of one token. A multiply-add takes several times as long there as in a tile.
fn attention_work(sizes: Sizes, reach: usize) -> f64 {
    8.0 * reach as f64 * sizes.query_width() as f64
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
    in_layers
        .map(weights)
        .fold(attention_work(sizes, reach), f64::max)
}

fn tile_shader(matrix: &Matrix, is_sparse: bool, tile: Tile) -> Shader {
    let reading = if tile.is_staged {
        Wgsl::TileStaged
    } else {
        Wgsl::TileDirect
    };
    multiplying(
        matrix,
        is_sparse,
        &[Wgsl::Matmul, reading],
        tile.rows * tile.tokens / 16,
    )
    .with("TILE_ROWS", tile.rows)
    .with("TILE_TOKENS", tile.tokens)
}

/// A shader that multiplies with a matrix.
fn multiplying(matrix: &Matrix, is_sparse: bool, files: &[Wgsl], threads: usize) -> Shader {
    let kind: &[Wgsl] = if is_sparse {
        &[Wgsl::Routes, Wgsl::Experts]
    } else {
        &[Wgsl::Dense]
    };
    let is_ragged = !matrix.shape.columns.is_multiple_of(Sizes::COLUMN_STEP);
    matrix
        .storage
        .shader(&[&[Wgsl::Linear], kind, files].concat(), threads)
        .with("IS_RAGGED", is_ragged.into())
}
