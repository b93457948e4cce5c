//! The plain backend's `Step::Recur`. It keeps no state: each call starts at the first position.

use super::plain::{exp, sigmoid};
use crate::model::sizes::RecurrentSizes;
use crate::{RecurrentVectors, math};

pub struct Recurrence<'a> {
    pub sizes: RecurrentSizes,
    pub vectors: &'a RecurrentVectors,
    pub epsilon: f32,
    /// By position.
    pub inputs: Vec<&'a [f32]>,
}

fn silu(x: f32) -> f32 {
    x * sigmoid(x)
}

fn to_unit_length(values: Vec<f32>) -> Vec<f32> {
    let length = (math::dot(&values, &values) + 1e-6).sqrt();
    values.iter().map(|value| value / length).collect()
}

impl Recurrence<'_> {
    /// The rows of the positions from `start` on.
    pub fn results(&self, start: usize) -> Vec<f32> {
        let width = self.sizes.head_width;
        let mut states = vec![vec![0.0; width * width]; self.sizes.heads];
        let mut results = Vec::new();
        for position in 0..self.inputs.len() {
            for (head, state) in states.iter_mut().enumerate() {
                let read = self.step(head, position, state);
                if position >= start {
                    results.extend(self.gated_norm(head, position, &read));
                }
            }
        }
        results
    }

    /// A head's worth of channels.
    fn convolved(&self, position: usize, first: usize) -> Vec<f32> {
        let count = self.sizes.taps;
        let one = |channel: usize| {
            let taps = self.vectors.taps[channel * count..][..count].iter().rev();
            let earlier = self.inputs[..=position].iter().rev();
            silu(taps.zip(earlier).map(|(tap, row)| tap * row[channel]).sum())
        };
        (first..first + self.sizes.head_width).map(one).collect()
    }

    /// `state` has a row for each of a value's numbers. Returns what the query reads.
    fn step(&self, head: usize, position: usize, state: &mut [f32]) -> Vec<f32> {
        let sizes = self.sizes;
        let [query, key, value] = sizes.starts(head).map(|at| self.convolved(position, at));
        let query = to_unit_length(query);
        let key = to_unit_length(key);
        let by_head = &self.inputs[position][sizes.channels() + sizes.value_width()..];
        let strength = sigmoid(by_head[head]);
        let time_step = by_head[sizes.heads + head] + self.vectors.step_bias[head];
        let decay = exp(self.vectors.rates[head] * math::softplus(time_step));
        let mut read = Vec::new();
        for (row, value) in state.chunks_mut(sizes.head_width).zip(value) {
            let correction = strength * (value - decay * math::dot(row, &key));
            for (kept, key) in row.iter_mut().zip(&key) {
                *kept = decay * *kept + correction * key;
            }
            read.push(math::dot(row, &query) / (sizes.head_width as f32).sqrt());
        }
        read
    }

    fn gated_norm(&self, head: usize, position: usize, read: &[f32]) -> Vec<f32> {
        let gates = &self.inputs[position][self.sizes.channels() + head * read.len()..];
        let deviation = (math::dot(read, read) / read.len() as f32 + self.epsilon).sqrt();
        (0..read.len())
            .map(|at| read[at] / deviation * self.vectors.gain[at] * silu(gates[at]))
            .collect()
    }
}
