//! The mean correction: `logits = Wq · (h − μ) + W · μ`, computed as `Wq · h + (W − Wq) · μ`.
//!
//! The final hidden state `h` has a few huge, almost constant channels, and they multiply the
//! rounding error of the quantized vocabulary projection `Wq`. Their mean `μ` goes through the
//! unquantized `W` instead, once, and becomes a bias.
//!
//! `μ` can be measured only when the whole model is in, and by then `W` is gone. So the loader keeps
//! the residual `R = W − Wq`, itself in int8. `Wq + R` is `W` to 16 bits, for a quarter of its memory.

use photofinish_protocol::Precision;

use super::passage;
use crate::matrix::Matrix;
use crate::{Backend, Error, Output, Shape, Step, Tokenizer, math};

const PASSAGE: &str = include_str!("prose.txt");
const PASSAGE_TOKENS: usize = 128;

/// Residuals are so small that their scales would fall among f16's coarse subnormal numbers.
const GAIN: f32 = 128.0;

pub struct Residual(Matrix);

impl Residual {
    pub fn new(shape: Shape) -> Result<Self, Error> {
        Matrix::zeros(shape, Precision::Int8).map(Self)
    }

    pub fn write_rows(&mut self, first_row: usize, weights: Vec<f32>, rounded: &Matrix) -> Result<(), Error> {
        let mut errors = rounded.errors(weights);
        errors.iter_mut().for_each(|error| *error *= GAIN);
        let batch = Matrix::quantize(&errors, &vec![1.0; rounded.shape.columns], Precision::Int8)?;
        self.0.write_rows(first_row, batch.rows(0..batch.shape.rows));
        Ok(())
    }

    /// `R · mean`
    pub fn times(self, mean: &[f32]) -> Vec<f32> {
        self.0.batches(1).map(|row| math::dot(&self.0.values(row), mean) / GAIN).collect()
    }

    /// Measures `μ` on the backend, and corrects the backend with it.
    pub async fn calibrate(self, backend: &mut impl Backend, tokenizer: &Tokenizer) -> Result<(), Error> {
        let Some(tokens) = passage(PASSAGE, PASSAGE_TOKENS, tokenizer, backend.decoder())? else { return Ok(()) };
        let (mut cache, outputs) = (backend.new_cache(tokens.len())?, tokens.len() - 1);
        let states = backend.run(&mut [Step { cache: &mut cache, tokens: &tokens, outputs }], Output::Hidden).await?;

        let mut mean = vec![0.0; backend.decoder().width];
        for state in states.chunks(mean.len()) {
            for (mean, value) in mean.iter_mut().zip(state) {
                *mean += value / outputs as f32;
            }
        }
        backend.set_logit_bias(self.times(&mean))
    }
}
