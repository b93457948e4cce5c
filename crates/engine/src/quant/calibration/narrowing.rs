//! Takes a model from int8 to fewer bits, knowing what each matrix gets as input.
//!
//! The steady part of an input goes through the int8 matrix once and becomes a bias, as in the mean
//! correction. What is left of each input channel says how much an error in its column costs, and
//! guides the choice of scales. All of it runs on the plain backend, so every processor and backend
//! arrives at the same weights.

use std::collections::HashMap;

use super::{Residual, passage};
use crate::matrix::Matrix;
use crate::plain::Plain;
use crate::quant::plan::Band;
use crate::steps::Slot;
use crate::{Error, Output, Plan, Rows, SequenceInput, Sizes, TokenId, Tokenizer, math};

const PASSAGE: &str = include_str!("mixed.txt");
const PASSAGE_TOKENS: usize = 160;

/// How much the first position counts in a layer, beside all others together. Attention reads it
/// from every later position, so an error there is an error everywhere.
const FIRST_POSITION: f32 = 0.1;
/// The share of the median importance that is added to each, since a short passage leaves some
/// channels quiet.
const DAMPING: f32 = 0.1;

/// What a matrix gets as input, by column.
struct Inputs {
    steady: Vec<f32>,
    importance: Vec<f32>,
}

impl Inputs {
    fn unknown(columns: usize) -> Self {
        Self {
            steady: vec![0.0; columns],
            importance: vec![1.0; columns],
        }
    }

    /// `has_bias` is whether the steady part can be taken out.
    fn measure(rows: &[f32], tokens: usize, first_position: f32, has_bias: bool) -> Self {
        let columns = rows.len() / tokens;
        let average = |term: &dyn Fn(usize, f32) -> f32| {
            let mut sums = vec![0.0; columns];
            for (position, row) in rows.chunks(columns).enumerate() {
                let share = if position == 0 {
                    first_position
                } else {
                    1.0 / (tokens - 1) as f32
                };
                for (column, (sum, &value)) in sums.iter_mut().zip(row).enumerate() {
                    *sum += term(column, value) * share / (1.0 + first_position);
                }
            }
            sums
        };
        // A mean that is small beside its channel's spread belongs to this passage, not to the
        // model.
        let means = average(&|_, value| value);
        let squares = average(&|_, value| value * value);
        let shrunk = |(mean, square): (&f32, &f32)| {
            if *square > 0.0 && has_bias {
                mean * (mean * mean / square)
            } else {
                0.0
            }
        };
        let steady: Vec<f32> = means.iter().zip(&squares).map(shrunk).collect();
        let spreads = average(&|column, value| (value - steady[column]) * (value - steady[column]));
        let mut sorted = spreads.clone();
        sorted.sort_by(f32::total_cmp);
        let median = sorted[columns / 2].max(1e-12);
        let importance: Vec<f32> = spreads
            .iter()
            .map(|spread| spread / median + DAMPING)
            .collect();
        if math::all_finite(&importance) {
            Self { steady, importance }
        } else {
            Self::unknown(columns)
        }
    }

    /// Rounds `matrix` to its band's format, and adds to `bias` what that takes from its product
    /// with the steady input.
    fn narrow(&self, matrix: &mut Matrix, bias: &mut [f32], band: &Band) -> Result<(), Error> {
        let format = band.format;
        if matrix.format == format {
            return Ok(());
        }
        let mut narrowed = Matrix::zeros(matrix.shape, format)?;
        for rows in matrix.batches(Rows::BATCH) {
            let values = matrix.values(rows.clone());
            let batch = Matrix::quantize(&values, &self.importance, format)?;
            narrowed.write_rows(rows.start, batch.rows(0..rows.len()));
            // Experts have no bias.
            for (bias, errors) in bias
                .iter_mut()
                .skip(rows.start)
                .zip(batch.errors(values).chunks(self.steady.len()))
            {
                *bias += math::dot(errors, &self.steady);
            }
        }
        *matrix = narrowed;
        Ok(())
    }
}

/// A few lines each of prose and code, or `None` if the model cannot read them.
pub fn mixed_passage(tokenizer: &Tokenizer, sizes: Sizes) -> Result<Option<Vec<TokenId>>, Error> {
    passage(PASSAGE, PASSAGE_TOKENS, tokenizer, sizes)
}

pub fn narrow(
    model: &mut Plain,
    residual: Option<Residual>,
    plan: &Plan,
    tokenizer: &Tokenizer,
) -> Result<(), Error> {
    let mut inputs = HashMap::new();
    let sizes = model.spec.sizes;
    let mut last = Inputs::unknown(sizes.width);
    if let Some(tokens) = mixed_passage(tokenizer, sizes)? {
        let mut input = SequenceInput {
            cache: &mut Vec::new(),
            tokens: &tokens,
            outputs: tokens.len(),
        };
        let output = if model.spec.gives_states() {
            Output::States
        } else {
            Output::Hidden
        };
        let hidden = model.forward(&mut input, output, &mut |product, rows| {
            // Each expert has inner channels of its own, and the passage sends too few tokens
            // through one to measure those.
            if product.from != Slot::ExpertInner {
                let measured =
                    Inputs::measure(rows, tokens.len(), FIRST_POSITION, !product.is_sparse());
                inputs.insert((product.layer, product.kind), measured);
            }
        });
        last = Inputs::measure(&hidden, tokens.len(), 0.0, true);
    }
    if let Some(residual) = residual {
        model.logit_bias = residual.times(&last.steady);
    }
    let Plain {
        spec,
        weights,
        logit_bias,
        ..
    } = model;
    // The layers' bands come first, in this order.
    let mut bands = plan.bands().into_iter();
    for (index, layer) in weights.layers.iter_mut().enumerate() {
        for (kind, linear) in layer.linears_mut() {
            let unknown = || Inputs::unknown(linear.matrices[0].shape.columns);
            let inputs = inputs.remove(&(index, kind)).unwrap_or_else(unknown);
            let mut first_row = 0;
            for (matrix, band) in linear.matrices.iter_mut().zip(&mut bands) {
                inputs.narrow(matrix, &mut linear.bias[first_row..], band)?;
                first_row += matrix.shape.rows;
            }
        }
    }
    if !spec.gives_states() {
        last.narrow(weights.projection_mut(), logit_bias, plan.0.projection())?;
    }
    // An untied table is only looked up, so it has no inputs and no bias.
    Inputs::unknown(sizes.width).narrow(&mut weights.table, &mut logit_bias.clone(), &plan.0.table)
}
