//! The dispatches that multiply with a matrix: in tiles, for a batch, or for one token.

use photofinish_engine::steps::{Combine, Product, Slot};
use photofinish_engine::{Output, Sizes};

use super::{Handling, Pass, Tokens};
use crate::buffer::Buffer;
use crate::kernel::{Shader, Wgsl};
use crate::matrix::Matrix;
use crate::model::GpuModel;
use crate::params::Params;
use crate::stages::{Linear, Products};
use crate::variants::{Matvec, Tile};

/// How the workgroups of one matrix are laid out.
struct Grid {
    shader: Shader,
    /// Of each workgroup.
    rows: usize,
    token_groups: usize,
    experts: usize,
}

/// A workgroup has one stretch of the vocabulary.
const BY_STRETCH: Matvec = Matvec {
    threads: 64,
    rows: 4,
    slices: 8,
    fuses_norm: false,
};

impl<'a> Pass<'a> {
    /// The logits of the first row of `Normed`.
    pub fn project(&mut self) {
        let params = self.params(Tokens::ONE);
        let params = Params {
            bias_start: 2 * params.columns,
            ..params
        };
        self.linear(self.model.projection(), BY_STRETCH, params, Tokens::ONE);
    }

    /// Like `project`, but only those that `screen.wgsl` wants.
    pub fn project_screened(&mut self, screen: &'a Buffer) {
        self.screen = Some(screen);
        self.project();
        self.screen = None;
    }

    /// For hidden states, the pass ends with the norm before the vocabulary.
    pub(super) fn multiply_for(&mut self, output: Output, products: &Products, tokens: Tokens) {
        match products.norm {
            Some(norm) if output == Output::Hidden && products.first().to == Slot::Logits => {
                self.normalize(norm, &products.linears[0].vectors, Combine::Replace, tokens)
            }
            _ => self.multiply(products, tokens),
        }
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
        for linear in &products.linears {
            self.linear(linear, matvec, params, tokens);
        }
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
        let (active, experts) = active_and_all_experts(product, spec.sizes);
        let all_rows = product.to.width(spec.sizes) / active;
        let routes_per_input = if product.from == Slot::Normed {
            active
        } else {
            1
        };
        let params = Params {
            all_rows: all_rows as u32,
            slices: matvec.slices as u32,
            routes_per_input: routes_per_input as u32,
            ..params.with_product(product)
        };
        let from = if matvec.fuses_norm {
            Slot::Stream
        } else {
            product.from
        };
        // Fewer tokens take about as long, since the weights must be read all the same.
        let costing_tokens = tokens.count.max(Tile::SHORT_TOKENS);
        let mut first_row = 0;
        for matrix in &linear.bands {
            let grid = self.grid(matrix, is_sparse, matvec, tokens);
            for segment in &matrix.segments {
                let mut buffers = vec![&slots[from], &slots[product.to]];
                buffers.extend(segment.buffers());
                buffers.push(&linear.vectors);
                buffers.extend(is_sparse.then_some(routes));
                buffers.extend(self.screen);
                let row_groups = segment.rows.min(all_rows).div_ceil(grid.rows);
                let workgroups = [row_groups, grid.token_groups, grid.experts];
                let rows_read = segment.rows as f64 * active as f64 / experts as f64;
                let work = rows_read * (matrix.shape.columns * costing_tokens) as f64;
                let params = params.on(matrix, segment, first_row);
                self.push(grid.shader.clone(), params, buffers, workgroups, work);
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
        if tokens.handling == Handling::Tiled {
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
        let screening: &[Wgsl] = match self.screen {
            Some(_) => &[Wgsl::Screen, Wgsl::Screened],
            None => &[Wgsl::Unscreened],
        };
        let files = [input, screening, &[fold, Wgsl::Slices, main]].concat();
        let shader = multiplying(matrix, is_sparse, &files, matvec.threads)
            .with("ROWS", matvec.rows)
            .with("IS_SLICED", (matvec.slices > 1).into());
        let GpuModel { spec, kernels, .. } = self.model;
        let width = spec.sizes.width.max(kernels.least_width);
        // In steps of 1 kB, so that models of nearly one width share the shader.
        let quads = (width / 4).next_multiple_of(64);
        if matvec.fuses_norm {
            shader.with("ROW_QUADS", quads)
        } else {
            shader
        }
    }
}

/// A dense matrix counts as one expert.
fn active_and_all_experts(product: Product, sizes: Sizes) -> (usize, usize) {
    match product.is_sparse() {
        true => (sizes.active_experts, sizes.experts),
        false => (1, 1),
    }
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
