//! Trains an encoder's head on the host, by Adam, and gives the gradient that its layers learn by.

use photofinish_engine::task::{Heads, Pick, Pooling};
use photofinish_engine::{Affine, FieldHead, math};
use serde::{Deserialize, Serialize};

use crate::{Example, Parameter};

/// The peak learning rates. A token's state is many times as long as the pooled vector.
const LABEL_RATE: f32 = 0.04;
const LABEL_RATE_BESIDE_LAYERS: f32 = 0.005;
const SPAN_RATE: f32 = 0.003;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeadLearner {
    width: usize,
    /// The head's rows, with a row's bias after its weights.
    rows: Parameter,
    /// The labels' rows before they were fitted.
    label_means: Vec<f32>,
    steps: usize,
}

fn add_scaled(sums: &mut [f32], factor: f32, terms: &[f32]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += factor * term;
    }
}

fn pooled(states: &[f32], width: usize) -> Vec<f32> {
    Pooling::Mean.pool(None, states, width)
}

impl HeadLearner {
    /// Each label's row starts along the mean of its examples, which come with their states.
    pub(crate) fn new(
        heads: &Heads,
        width: usize,
        label_length: f32,
        seen: &[(&Example, Vec<f32>)],
    ) -> Self {
        let stride = width + 1;
        let mut values = vec![0.0; (heads.label_rows() + heads.span_rows()) * stride];
        for (example, states) in seen {
            let pooled = pooled(states, width);
            let mut first_row = 0;
            for (field, picks) in heads.fields.iter().zip(&example.picks) {
                if let [Pick::Label(label)] = picks[..] {
                    add_scaled(&mut values[(first_row + label) * stride..], 1.0, &pooled);
                }
                first_row += field.labels().len();
            }
        }
        for row in values.chunks_mut(stride) {
            let length = math::dot(&row[..width], row).sqrt().max(1e-12);
            row.iter_mut()
                .for_each(|value| *value *= label_length / length);
        }
        Self {
            width,
            label_means: values[..heads.label_rows() * stride].to_vec(),
            rows: Parameter::new(values),
            steps: 0,
        }
    }

    /// Before the layers learn, the labels go back to their means. Fitted rows already tell the
    /// examples apart, so the layers would learn little from them.
    pub fn make_way_for_layers(&mut self) {
        let mut values = std::mem::take(&mut self.rows.values);
        for (value, mean) in values.iter_mut().zip(std::mem::take(&mut self.label_means)) {
            *value = mean;
        }
        self.rows = Parameter::new(values);
        self.steps = 0;
    }

    /// Whether it is the learner of such a head, as one from a stored state should be.
    pub fn fits(&self, heads: &Heads, width: usize) -> bool {
        let len = (heads.label_rows() + heads.span_rows()) * (width + 1);
        self.width == width && self.rows.values.len() == len
    }

    pub fn head(&self) -> FieldHead {
        let rows = || self.rows.values.chunks(self.width + 1);
        let output = Affine {
            weights: rows().flat_map(|row| &row[..self.width]).copied().collect(),
            bias: rows().map(|row| row[self.width]).collect(),
        };
        FieldHead {
            pooler: None,
            output,
        }
    }

    /// One step on these examples, at this share of the peak rates. If the layers learn too, it
    /// returns the gradient of the mean loss at the states, one example after the other.
    pub fn step(
        &mut self,
        heads: &Heads,
        batch: &[(&Example, &[f32])],
        share: f32,
        layers_learn: bool,
    ) -> Vec<f32> {
        let head = self.head();
        let mut gradient = vec![0.0; self.rows.values.len()];
        let mut at_states = Vec::new();
        for &(example, states) in batch {
            let scores = heads.scores(&head, states);
            let mut at_scores = example.gradient_at_scores(heads, &scores, layers_learn);
            at_scores
                .iter_mut()
                .for_each(|term| *term /= batch.len() as f32);
            self.add_gradient(heads, states, &at_scores, &mut gradient);
            if layers_learn {
                at_states.extend(self.gradient_at_states(heads, states, &at_scores));
            }
        }
        self.descend(heads, &gradient, share, layers_learn);
        at_states
    }

    fn add_gradient(&self, heads: &Heads, states: &[f32], at_scores: &[f32], gradient: &mut [f32]) {
        let width = self.width;
        let add = |rows: &mut [f32], factors: &[f32], input: &[f32]| {
            for (row, &factor) in rows.chunks_mut(width + 1).zip(factors) {
                add_scaled(row, factor, input);
                row[width] += factor;
            }
        };
        let (at_labels, at_spans) = at_scores.split_at(heads.label_rows());
        let (label_rows, span_rows) = gradient.split_at_mut(at_labels.len() * (width + 1));
        add(label_rows, at_labels, &pooled(states, width));
        for (factors, state) in at_spans
            .chunks(heads.span_rows().max(1))
            .zip(states.chunks(width))
        {
            add(span_rows, factors, state);
        }
    }

    fn gradient_at_states(&self, heads: &Heads, states: &[f32], at_scores: &[f32]) -> Vec<f32> {
        let width = self.width;
        let add = |sums: &mut [f32], factors: &[f32], rows: &[f32]| {
            for (row, &factor) in rows.chunks(width + 1).zip(factors) {
                add_scaled(sums, factor, row);
            }
        };
        let (at_labels, at_spans) = at_scores.split_at(heads.label_rows());
        let (label_rows, span_rows) = self.rows.values.split_at(at_labels.len() * (width + 1));

        // The pooled vector is the states' sum over its length, so only what is across it counts.
        let pooled = pooled(states, width);
        let length: f32 = states
            .chunks(width)
            .map(|state| math::dot(state, &pooled))
            .sum();
        let mut at_sum = vec![0.0; width];
        add(&mut at_sum, at_labels, label_rows);
        let along = math::dot(&at_sum, &pooled);
        add_scaled(&mut at_sum, -along, &pooled);
        at_sum
            .iter_mut()
            .for_each(|term| *term /= length.max(1e-12));

        let mut all = at_sum.repeat(states.len() / width);
        for (sums, factors) in all
            .chunks_mut(width)
            .zip(at_spans.chunks(heads.span_rows().max(1)))
        {
            add(sums, factors, span_rows);
        }
        all
    }

    fn descend(&mut self, heads: &Heads, gradient: &[f32], share: f32, layers_learn: bool) {
        self.steps += 1;
        let stride = self.width + 1;
        let label_values = heads.label_rows() * stride;
        let is_label_weight = |at: usize| at < label_values && at % stride != stride - 1;
        let label_rate = if layers_learn {
            LABEL_RATE_BESIDE_LAYERS
        } else {
            LABEL_RATE
        };
        let rate = |at| {
            share
                * if is_label_weight(at) {
                    label_rate
                } else {
                    SPAN_RATE
                }
        };
        self.rows.descend(gradient, self.steps, rate);
    }
}

#[cfg(test)]
mod tests {
    use photofinish_engine::TokenId;
    use photofinish_engine::task::{Field, FieldKind, softmax};
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_gradient_at_the_states_is_that_of_the_loss() {
        let mut heads = Heads::classifier(Pooling::Mean, ["a", "b", "c"].map(String::from).into());
        heads.fields.push(Field {
            path: Vec::new(),
            kind: FieldKind::Span {
                is_number: false,
                absent: Value::Null,
            },
        });
        let picks = vec![
            vec![Pick::Label(1)],
            vec![Pick::Span(1, 2), Pick::Span(3, 3)],
        ];
        let example = Example {
            tokens: vec![TokenId(0); 5],
            picks,
            answer: Vec::new(),
        };
        let mut random = fastrand::Rng::with_seed(1);
        let mut values = |len: usize| (0..len).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
        let learner = HeadLearner {
            width: 8,
            rows: Parameter::new(values(5 * 9)),
            ..HeadLearner::default()
        };
        let states = values(5 * 8);

        let loss = |states: &[f32]| {
            let scores = heads.scores(&learner.head(), states);
            let of_field = |candidates: Vec<(_, bool)>| {
                let logits: Vec<f32> = candidates
                    .iter()
                    .map(|(one, _): &(photofinish_engine::task::Candidate, _)| one.logit(&scores))
                    .collect();
                let shares = softmax(&logits, 1.0).into_iter().zip(candidates);
                -shares
                    .filter(|(_, one)| one.1)
                    .map(|(share, _)| share)
                    .sum::<f64>()
                    .ln()
            };
            example
                .candidates(&heads)
                .into_iter()
                .map(of_field)
                .sum::<f64>()
        };
        let at_scores =
            example.gradient_at_scores(&heads, &heads.scores(&learner.head(), &states), false);
        for (at, found) in learner
            .gradient_at_states(&heads, &states, &at_scores)
            .into_iter()
            .enumerate()
        {
            let [above, below] = [0.01, -0.01].map(|shift| {
                let mut shifted = states.clone();
                shifted[at] += shift;
                loss(&shifted)
            });
            let known = (above - below) / 0.02;
            assert!(
                (f64::from(found) - known).abs() < 1e-3,
                "{at}: {found} for {known}"
            );
        }
    }
}
