//! The decoder's forward pass as a list of dispatches.
//!
//! At this model size a dispatch costs more than its arithmetic, so decoding fuses a layer into
//! five: each norm goes into the matrix after it, and bias, GELU and residual into the one before.

use photofinish_engine::{Output, Precision};

use crate::buffer::Buffer;
use crate::kernel::{Dispatch, Shader, Wgsl};
use crate::matrix::{Matrix, PANEL, Part};
use crate::model::{Model, Stage};

/// Up to this many tokens, a matrix-vector product for each beats a mostly empty tile.
const FEW_TOKENS: usize = 8;
/// The tile of `matmul.wgsl`.
const TILE_ROWS: usize = 64;
const TILE_TOKENS: usize = 32;
/// Columns that a thread of `matvec.wgsl` takes at a time.
const UNIT: usize = 16;

/// What happens to a product's result. The numbers are those of `linear.wgsl`.
#[derive(Clone, Copy)]
enum Finish {
    Store = 0,
    Gelu = 1,
    AddToStream = 2,
}

/// Which of the pass's tokens a step works on.
#[derive(Clone, Copy)]
struct Tokens {
    count: usize,
    /// Only the last ones, whose output is read.
    outputs_only: bool,
}

struct Pass<'a> {
    model: &'a Model,
    dispatches: Vec<Dispatch>,
}

/// Runs `tokens` tokens. The last `outputs` leave rows in `model.logits`, or for `Hidden` in `model.narrow`.
pub fn forward(model: &Model, cache: &[Buffer], tokens: usize, outputs: usize, output: Output) -> Vec<Dispatch> {
    let Model { x, narrow, wide, logits, .. } = model;
    let all = Tokens { count: tokens, outputs_only: false };
    let last = Tokens { count: outputs, outputs_only: true };
    let mut pass = Pass { model, dispatches: Vec::new() };

    pass.embed(tokens);
    for (layer, cache) in model.layers.iter().zip(cache) {
        pass.linear(&layer.qkv, all, x, wide, Finish::Store);
        pass.attend(tokens, cache);
        pass.linear(&layer.attention_out, all, narrow, x, Finish::AddToStream);
        pass.linear(&layer.up, all, x, wide, Finish::Gelu);
        pass.linear(&layer.down, all, wide, x, Finish::AddToStream);
    }
    match output {
        _ if outputs == 0 => {}
        Output::Hidden => pass.normalize(&model.head, last),
        Output::Logits => pass.linear(&model.head, last, x, logits, Finish::Store),
    }
    pass.dispatches
}

impl Pass<'_> {
    /// Every shader has the state at binding 0.
    fn push<'b>(&mut self, mut shader: Shader, buffers: impl IntoIterator<Item = &'b Buffer>, workgroups: [usize; 2]) {
        shader.files.insert(0, Wgsl::State);
        let buffers = std::iter::once(self.model.state.clone()).chain(buffers.into_iter().cloned()).collect();
        self.dispatches.push(Dispatch { shader, buffers, workgroups });
    }

    /// `x = table[token] + positions[position]`
    fn embed(&mut self, tokens: usize) {
        let Model { table, positions, x, .. } = self.model;
        for part in &table.parts {
            let shader = reading(table, part, &[Wgsl::Embed], 64);
            self.push(shader, [positions, x].into_iter().chain(part.buffers()), [1, tokens]);
        }
    }

    /// `narrow = norm(x)`
    fn normalize(&mut self, stage: &Stage, tokens: Tokens) {
        let Model { decoder, x, narrow, .. } = self.model;
        let constants = vec![
            ("COLUMNS", decoder.width),
            ("EPSILON_BITS", decoder.norm_epsilon.to_bits() as usize),
            ("OUTPUTS_ONLY", tokens.outputs_only.into()),
        ];
        let shader = Shader { files: vec![Wgsl::Moments, Wgsl::Norm], threads: 64, constants };
        self.push(shader, [x, &stage.vectors, narrow], [1, tokens.count]);
    }

    /// `out = finish(matrix · norm(input) + bias)`
    fn linear(&mut self, stage: &Stage, tokens: Tokens, input: &Buffer, out: &Buffer, finish: Finish) {
        let (matrix, is_tiled) = (&stage.matrix, tokens.count > FEW_TOKENS);
        let mut input = input;
        if is_tiled && stage.normed {
            self.normalize(stage, tokens);
            input = &self.model.narrow;
        }
        for part in &matrix.parts {
            let (mut shader, workgroups) = if is_tiled {
                let workgroups = [part.rows.div_ceil(TILE_ROWS), tokens.count.div_ceil(TILE_TOKENS)];
                (reading(matrix, part, &[Wgsl::Linear, Wgsl::Matmul], 128), workgroups)
            } else {
                let mut shader = reading(matrix, part, &[Wgsl::Linear, Wgsl::Moments, Wgsl::Matvec], 256);
                let slices = slices(matrix);
                let epsilon = self.model.decoder.norm_epsilon.to_bits() as usize;
                shader.constants.extend([("SLICES", slices), ("EPSILON_BITS", epsilon)]);
                let workgroups = [part.rows.div_ceil(shader.threads / slices), tokens.count];
                (shader, workgroups)
            };
            shader.constants.extend([
                ("ALL_ROWS", matrix.shape.rows),
                ("NORMED", stage.normed.into()),
                ("FINISH", finish as usize),
                ("OUTPUTS_ONLY", tokens.outputs_only.into()),
            ]);
            self.push(shader, [input, out].into_iter().chain(part.buffers()).chain([&stage.vectors]), workgroups);
        }
    }

    /// Adds the keys and values in `wide` to the cache, and leaves what each token attends to in `narrow`.
    fn attend(&mut self, tokens: usize, cache: &Buffer) {
        let Model { decoder, narrow, wide, .. } = self.model;
        let constants = vec![("WIDTH", decoder.width), ("HEAD_WIDTH", decoder.head_width())];
        let shader = Shader { files: vec![Wgsl::Attention], threads: 256, constants };
        self.push(shader, [wide, cache, narrow], [decoder.heads, tokens]);
    }
}

/// A shader that reads one part of a matrix.
fn reading(matrix: &Matrix, part: &Part, files: &[Wgsl], threads: usize) -> Shader {
    let weights = match matrix.precision {
        Precision::F32 => Wgsl::WeightsF32,
        Precision::Int8 => Wgsl::WeightsInt8,
    };
    let constants = vec![("COLUMNS", matrix.shape.columns), ("ROWS", part.rows), ("FIRST_ROW", part.first_row)];
    Shader { files: [&[weights], files].concat(), threads, constants }
}

/// How many threads share a row: enough to keep a large GPU busy on a small matrix, and no more,
/// since each workgroup repeats the norm.
fn slices(matrix: &Matrix) -> usize {
    const BUSY_THREADS: usize = 100_000;
    let most = (256 / PANEL).min(matrix.shape.columns / UNIT);
    1 << (BUSY_THREADS / matrix.shape.rows).max(4).min(most).ilog2()
}
