//! The decoder's forward pass on the CPU.

use photofinish_engine::{
    Backend, Decoder, Device, Error, MatrixKind, Output, Part, Precision, Rows, Shape, Step, Weights,
};

use crate::attention::{Attend, Cache};
use crate::blocked::Activations;
use crate::matrix::Matrix;
use crate::pointwise::{Gate, Gelu, add, normalize, rotate};

use crate::vectors::launch;

#[derive(Clone, Copy)]
pub struct CpuDevice;

impl Device for CpuDevice {
    type Matrix = Matrix;
    type Backend = Cpu;

    fn allocate(&self, shape: Shape, precision: Precision) -> Result<Matrix, Error> {
        Matrix::zeros(shape, precision)
    }

    fn write_rows(&self, matrix: &mut Matrix, first_row: usize, rows: Rows<'_>) {
        matrix.write_rows(first_row, rows);
    }

    fn assemble(self, decoder: Decoder, weights: Weights<Matrix>) -> Result<Cpu, Error> {
        Ok(Cpu { decoder, weights, logit_bias: None, space: Space::default() })
    }
}

pub struct Cpu {
    decoder: Decoder,
    weights: Weights<Matrix>,
    logit_bias: Option<Vec<f32>>,
    space: Space,
}

/// Activations, kept between passes to save allocating them.
#[derive(Default)]
struct Space {
    /// `[tokens, width]`: the residual stream.
    x: Vec<f32>,
    /// `[tokens, width]` or `[tokens, query_width]`
    narrow: Vec<f32>,
    /// `[tokens, qkv_width]` or `[tokens, hidden]`
    wide: Vec<f32>,
    /// `[tokens, width]`: what a block adds to the stream. Before that, `[tokens, hidden]` gates.
    update: Vec<f32>,
    shares: Vec<f32>,
    blocks: Vec<Activations>,
}

impl Cpu {
    /// The tokens of all steps go through each matrix together, so its weights are read once.
    fn forward(&mut self, steps: &mut [Step<'_, Cache>], output: Output) -> Vec<f32> {
        let Self { decoder, weights, logit_bias, space: Space { x, narrow, wide, update, shares, blocks } } = self;
        let (width, qkv_width, query_width) = (decoder.width, decoder.qkv_width(), decoder.query_width());
        let is_rotary = decoder.rotary_base.is_some();

        x.resize(steps.iter().map(|step| step.tokens.len()).sum::<usize>() * width, 0.0);
        let tokens = steps.iter().flat_map(|step| (step.cache.tokens..).zip(step.tokens));
        for ((position, token), x) in tokens.zip(x.chunks_mut(width)) {
            weights.table.read_row(token.index(), x);
            if !is_rotary {
                add(x, &weights.positions[position * width..]);
            }
        }

        for (index, layer) in weights.layers.iter().enumerate() {
            normalize(decoder, &layer.attention_norm, x, narrow);
            layer.qkv.matrix.apply(narrow, Some(&layer.qkv.bias), wide, blocks);
            narrow.resize(x.len() / width * query_width, 0.0);
            let mut first = 0;
            for Step { cache, tokens, .. } in steps.iter_mut() {
                let qkv = &mut wide[first * qkv_width..][..tokens.len() * qkv_width];
                if is_rotary {
                    let rotations = weights.positions.chunks(decoder.head_width).skip(cache.tokens);
                    for (qkv, rotation) in qkv.chunks_mut(qkv_width).zip(rotations) {
                        rotate(&mut qkv[..query_width + decoder.kv_width()], rotation);
                    }
                }
                launch(Attend { decoder, cache, layer: index, qkv, out: &mut narrow[first * query_width..], shares });
                first += tokens.len();
            }
            layer.attention_out.matrix.apply(narrow, Some(&layer.attention_out.bias), update, blocks);
            add(x, update);

            normalize(decoder, &layer.feed_norm, x, narrow);
            layer.up.matrix.apply(narrow, Some(&layer.up.bias), wide, blocks);
            match &layer.gate {
                Some(gate) => {
                    gate.matrix.apply(narrow, Some(&gate.bias), update, blocks);
                    launch(Gate { values: wide, gates: update });
                }
                None => launch(Gelu(wide)),
            }
            layer.down.matrix.apply(wide, Some(&layer.down.bias), update, blocks);
            add(x, update);
        }

        // Only the positions that are read go on: [outputs, width].
        update.clear();
        let mut end = 0;
        for step in steps {
            step.cache.tokens += step.tokens.len();
            end += step.tokens.len();
            update.extend_from_slice(&x[(end - step.outputs) * width..end * width]);
        }
        normalize(decoder, &weights.final_norm, update, narrow);
        match output {
            Output::Hidden => narrow.clone(),
            Output::Logits => {
                let mut logits = Vec::new();
                weights.head().apply(narrow, logit_bias.as_deref(), &mut logits, blocks);
                logits
            }
        }
    }
}

impl Backend for Cpu {
    type Cache = Cache;

    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn weight_bytes(&self) -> u64 {
        let bytes = |vector: &Vec<f32>| size_of_val(&vector[..]) as u64;
        self.weights.total(Matrix::bytes, bytes) + self.logit_bias.as_ref().map_or(0, bytes)
    }

    fn new_cache(&mut self, capacity: usize) -> Result<Cache, Error> {
        Cache::new(&self.decoder, capacity)
    }

    fn fork(&mut self, cache: &Cache) -> Result<Cache, Error> {
        cache.fork(&self.decoder)
    }

    fn truncate(&mut self, cache: &mut Cache, tokens: usize) {
        cache.tokens = cache.tokens.min(tokens);
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.logit_bias = Some(bias);
        Ok(())
    }

    fn trade(&mut self, other: &mut Self, part: Part) {
        self.weights.trade(&mut other.weights, part);
        if part == Part::Kind(MatrixKind::Vocabulary) {
            std::mem::swap(&mut self.logit_bias, &mut other.logit_bias);
        }
    }

    async fn run(&mut self, steps: &mut [Step<'_, Cache>], output: Output) -> Result<Vec<f32>, Error> {
        Ok(self.forward(steps, output))
    }
}
