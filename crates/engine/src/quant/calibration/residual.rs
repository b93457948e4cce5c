//! The mean correction: `logits = Wq · (h − μ) + W · μ`, computed as `Wq · h + (W − Wq) · μ`.
//!
//! The final hidden state `h` has a few huge, almost constant channels, and they multiply the
//! rounding error of the quantized vocabulary projection `Wq`. Their mean `μ` goes through the
//! unquantized `W` instead, once, and becomes a bias.
//!
//! `μ` can be measured only when the whole model is in, and by then `W` is gone. So the loader
//! keeps the residual `R = W − Wq`, in sixteenths of a step. `Wq + R` is `W` to 12 bits, for a
//! seventh of its memory.

use half::f16;

use super::passage;
use crate::blocks::int8::{self, BLOCK};
use crate::blocks::{int4, pack_nibbles, unpack_nibbles};
use crate::matrix::Matrix;
use crate::{Backend, Error, Output, SequenceInput, Shape, Tokenizer, math};

const PASSAGE: &str = include_str!("prose.txt");
const PASSAGE_TOKENS: usize = 128;

pub struct Residual {
    /// Each has the int8 block's scale. Code `c` is the middle of the `c`th sixteenth from −½ to ½
    /// of that.
    blocks: Vec<int4::Block>,
}

impl Residual {
    pub fn new(shape: Shape) -> Result<Self, Error> {
        Ok(Self {
            blocks: math::zeros(shape.rows * (shape.columns / BLOCK))?,
        })
    }

    /// `rounded` is in int8.
    pub fn write_rows(&mut self, first_row: usize, weights: Vec<f32>, rounded: &Matrix) {
        let steps: &[int8::Block] = rounded.rows(0..rounded.shape.rows).blocks();
        let blocks = &mut self.blocks[first_row * (rounded.shape.columns / BLOCK)..];
        for ((block, step), errors) in blocks
            .iter_mut()
            .zip(steps)
            .zip(rounded.errors(weights).as_chunks::<BLOCK>().0)
        {
            let sixteenths = if step.scale == f16::ZERO {
                0.0
            } else {
                16.0 / step.scale.to_f32()
            };
            let codes =
                errors.map(|error| math::round(error * sixteenths + 7.5).clamp(0, 15) as u8);
            *block = int4::Block {
                scale: step.scale,
                codes: pack_nibbles(codes),
            };
        }
    }

    /// `R · mean`
    pub fn times(self, mean: &[f32]) -> Vec<f32> {
        let term = |(block, mean): (&int4::Block, &[f32])| {
            math::dot(
                &unpack_nibbles(&block.codes).map(|code| f32::from(code) - 7.5),
                mean,
            ) * block.scale.to_f32()
        };
        let row =
            |row: &[int4::Block]| row.iter().zip(mean.chunks(BLOCK)).map(term).sum::<f32>() / 16.0;
        self.blocks.chunks(mean.len() / BLOCK).map(row).collect()
    }

    /// Measures `μ` on the backend, and returns the bias that corrects its logits.
    pub async fn calibrate<B: Backend>(
        self,
        backend: &mut B,
        tokenizer: &Tokenizer,
    ) -> Result<Vec<f32>, Error> {
        let mut mean = vec![0.0; backend.sizes().width];
        let Some(tokens) = passage(PASSAGE, PASSAGE_TOKENS, tokenizer, backend.sizes())? else {
            return Ok(self.times(&mean));
        };
        let mut cache = B::Cache::default();
        let outputs = tokens.len() - 1;
        let states = backend
            .run(
                &mut [SequenceInput {
                    cache: &mut cache,
                    tokens: &tokens,
                    outputs,
                }],
                Output::Hidden,
            )
            .await?;

        for state in states.chunks(mean.len()) {
            for (mean, value) in mean.iter_mut().zip(state) {
                *mean += value / outputs as f32;
            }
        }
        Ok(self.times(&mean))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Format;

    #[test]
    fn it_keeps_each_rounding_error_to_a_thirty_second_of_a_step() {
        let mut random = fastrand::Rng::with_seed(4);
        let weights: Vec<f32> = [1.0, 1e-3, 0.0]
            .iter()
            .flat_map(|size| [size; 64])
            .map(|size| size * (random.f32() - 0.5))
            .collect();
        let rounded = Matrix::quantize(&weights, &[1.0; 64], Format::Q8_0).unwrap();
        let errors = rounded.errors(weights.clone());
        for column in 0..64 {
            let mut residual = Residual::new(rounded.shape).unwrap();
            residual.write_rows(0, weights.clone(), &rounded);
            let found = residual.times(&std::array::from_fn::<_, 64, _>(|at| {
                f32::from(at == column)
            }));
            for (row, step) in [0.5 / 127.0, 0.5e-3 / 127.0, 0.0].into_iter().enumerate() {
                assert!((found[row] - errors[row * 64 + column]).abs() <= step / 31.0);
            }
        }
    }
}
