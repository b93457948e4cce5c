//! The mean correction: `logits = Wq · (h − μ) + W · μ`, computed as `Wq · h + (W − Wq) · μ`.
//!
//! The final hidden state `h` has a few huge, almost constant channels, and they multiply the
//! rounding error of the quantized vocabulary projection `Wq`. Their mean `μ` goes through the
//! unquantized `W` instead, once, and becomes a bias.
//!
//! `μ` can be measured only when the whole model is in, and by then `W` is gone. So the loader keeps
//! the residual `R = W − Wq`, itself in int8. `Wq + R` is `W` to 16 bits, for a quarter of its memory.

use crate::int8::{BLOCK, Block};
use crate::{Backend, Error, Output, Shape, Step, Tokenizer, math};

/// Written for this purpose, so that it is never a text that gets scored.
const PASSAGE: &str = include_str!("calibration.txt");
const PASSAGE_TOKENS: usize = 128;

pub struct Residual {
    blocks: Vec<Block>,
    blocks_per_row: usize,
}

impl Residual {
    pub fn new(shape: Shape) -> Result<Self, Error> {
        let blocks_per_row = shape.columns / BLOCK;
        Ok(Self { blocks: math::zeros(shape.rows * blocks_per_row)?, blocks_per_row })
    }

    pub fn write_rows(&mut self, first_row: usize, weights: &[f32], quantized: &[Block]) {
        let residuals = &mut self.blocks[first_row * self.blocks_per_row..];
        for ((residual, weights), block) in residuals.iter_mut().zip(weights.as_chunks::<BLOCK>().0).zip(quantized) {
            let rounded = block.dequantize();
            *residual = Block::quantize(&std::array::from_fn(|index| (weights[index] - rounded[index]) * GAIN));
        }
    }

    /// Measures `μ` on the backend, and corrects the backend with it.
    pub async fn calibrate(self, backend: &mut impl Backend, tokenizer: &Tokenizer) -> Result<(), Error> {
        let mut tokens = tokenizer.encode(PASSAGE)?;
        tokens.truncate(PASSAGE_TOKENS.min(backend.decoder().context));
        // The first position's hidden state is unlike any other.
        let Some(outputs @ 1..) = tokens.len().checked_sub(1) else { return Ok(()) };
        let mut cache = backend.new_cache(tokens.len())?;
        let states = backend.run(&mut [Step { cache: &mut cache, tokens: &tokens, outputs }], Output::Hidden).await?;

        let mut mean = vec![0.0; backend.decoder().width];
        for state in states.chunks(mean.len()) {
            for (mean, value) in mean.iter_mut().zip(state) {
                *mean += value / outputs as f32;
            }
        }
        let bias = self.blocks.chunks(self.blocks_per_row).map(|row| dot(row, &mean) / GAIN).collect();
        backend.set_logit_bias(bias)
    }
}

/// Residuals are so small that their scales would fall among f16's coarse subnormal numbers.
const GAIN: f32 = 128.0;

fn dot(row: &[Block], vector: &[f32]) -> f32 {
    let mut sums = [0.0; BLOCK];
    for (block, values) in row.iter().zip(vector.as_chunks::<BLOCK>().0) {
        for ((sum, weight), value) in sums.iter_mut().zip(block.dequantize()).zip(values) {
            *sum += weight * value;
        }
    }
    math::sum_of(&sums, |sum| sum)
}
