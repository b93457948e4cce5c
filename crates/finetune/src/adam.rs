//! Adam, for parameters on the host. burn's has the same constants.

use serde::{Deserialize, Serialize};

pub const BETAS: [f32; 2] = [0.9, 0.98];
pub const EPSILON: f32 = 1e-8;

/// Some values that learn.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parameter {
    pub values: Vec<f32>,
    /// The running means of their gradient, and of its square.
    pub means: Vec<f32>,
    pub squares: Vec<f32>,
}

impl Parameter {
    pub fn new(values: Vec<f32>) -> Self {
        Self {
            means: vec![0.0; values.len()],
            squares: vec![0.0; values.len()],
            values,
        }
    }

    /// `step` counts from 1. `rate` gives that of the value with an index.
    pub fn descend(&mut self, gradient: &[f32], step: usize, rate: impl Fn(usize) -> f32) {
        let [mean_factor, square_factor] = BETAS.map(|beta| 1.0 / (1.0 - beta.powi(step as i32)));
        let moments = self.means.iter_mut().zip(&mut self.squares);
        for (at, ((value, term), (mean, square))) in self
            .values
            .iter_mut()
            .zip(gradient)
            .zip(moments)
            .enumerate()
        {
            *mean += (1.0 - BETAS[0]) * (term - *mean);
            *square += (1.0 - BETAS[1]) * (term * term - *square);
            *value -= rate(at) * mean_factor * *mean / ((*square * square_factor).sqrt() + EPSILON);
        }
    }
}
