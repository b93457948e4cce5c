//! An encoder's layers as they learn on the CPU, with their gradients written out.
//!
//! burn spends most of such a step outside the matrix products, on one thread. This takes a third
//! of its time. A test holds the two against each other.

mod attention;
mod steps;

use std::cell::RefCell;
use std::convert::Infallible;
use std::ptr;

use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::Plain;
use photofinish_engine::threads::each_run;
use photofinish_engine::{
    Error, Format, Head, Layer, Linear, MatrixKind, Norm, Spec, TokenId, Weights,
};

use self::attention::Attention;
use self::steps::{Normalized, add};
use crate::Parameter;

/// A leaf's index among the parameters, if it learns.
type Place = Option<usize>;

/// What a layer's gradients need of its forward pass.
struct Trace {
    input: Vec<f32>,
    qkv: Vec<f32>,
    attended: Vec<f32>,
    mixed: Normalized,
    /// The feed-forward block's inner vector, and the activation's slope there.
    inner: Vec<f32>,
    slopes: Vec<f32>,
    fed: Normalized,
}

/// One pass over some messages.
pub struct Tape {
    lengths: Vec<usize>,
    embedded: Normalized,
    layers: Vec<Trace>,
}

impl Tape {
    /// Of each token of each message.
    pub fn states(&self) -> &[f32] {
        &self
            .layers
            .last()
            .map_or(&self.embedded, |last| &last.fed)
            .out
    }
}

pub struct EncoderLearner {
    spec: Spec,
    start: Weights<Matrix>,
    places: Weights<Place, Place>,
    /// In the order of the start's leaves. The token table and the positions do not learn.
    pub parameters: Vec<Parameter>,
    gradients: Vec<Vec<f32>>,
    pub steps: usize,
}

fn index(place: Place) -> usize {
    place.expect("all of a layer learns")
}

impl EncoderLearner {
    /// `start` is in f32, so each of its products has one band.
    pub fn new(start: &Plain) -> Self {
        let mut weights = start.weights.clone();
        weights.head = Head::States;
        let parameters = RefCell::new(Vec::new());
        let learn = |values: Vec<f32>| {
            let mut all = parameters.borrow_mut();
            all.push(Parameter::new(values));
            all.len() - 1
        };
        let matrix = |matrix: &Matrix| {
            Ok((!ptr::eq(matrix, &weights.table))
                .then(|| learn(matrix.values(0..matrix.shape.rows))))
        };
        let vector = |vector: &Vec<f32>| {
            let is_fixed = vector.is_empty() || ptr::eq(vector, &weights.positions);
            Ok((!is_fixed).then(|| learn(vector.clone())))
        };
        let Ok(places) = weights.try_map::<_, _, Infallible>(matrix, vector);
        let parameters = parameters.into_inner();
        Self {
            spec: start.spec.clone(),
            gradients: parameters
                .iter()
                .map(|one| vec![0.0; one.values.len()])
                .collect(),
            start: weights,
            places,
            parameters,
            steps: 0,
        }
    }

    /// As they are now.
    pub fn weights(&self) -> Result<Weights<Matrix>, Error> {
        let (matrices, vectors) = self.places.leaves();
        let mut matrices = matrices.into_iter().copied();
        let mut vectors = vectors.into_iter().copied();
        let matrix = |start: &Matrix| match matrices.next().flatten() {
            Some(at) => Matrix::quantize(
                &self.parameters[at].values,
                &vec![1.0; start.shape.columns],
                Format::F32,
            ),
            None => Ok(start.clone()),
        };
        let vector = |start: &Vec<f32>| {
            Ok(vectors
                .next()
                .flatten()
                .map_or(start, |at| &self.parameters[at].values)
                .clone())
        };
        self.start.try_map(matrix, vector)
    }

    fn values(&self, place: Place) -> &[f32] {
        &self.parameters[index(place)].values
    }

    pub fn forward(&self, messages: &[&[TokenId]]) -> Tape {
        let width = self.spec.sizes.width;
        let mut rows = Vec::new();
        for message in messages {
            for (id, position) in message.iter().zip(self.start.positions.chunks(width)) {
                let row = self.start.table.values(id.index()..id.index() + 1);
                rows.extend(
                    row.iter()
                        .zip(position)
                        .map(|(token, position)| token + position),
                );
            }
        }
        let mut tape = Tape {
            lengths: messages.iter().map(|message| message.len()).collect(),
            embedded: self.normalize(self.embedding_norm(), rows),
            layers: Vec::new(),
        };
        for layer in &self.places.layers {
            let trace = self.layer(layer, tape.states().to_vec(), &tape.lengths);
            tape.layers.push(trace);
        }
        tape
    }

    fn embedding_norm(&self) -> &Norm<Place> {
        self.places
            .embedding_norm
            .as_ref()
            .expect("an encoder has one")
    }

    fn attention<'a>(&self, qkv: &'a [f32], lengths: &'a [usize]) -> Attention<'a> {
        Attention {
            sizes: self.spec.sizes,
            qkv,
            lengths,
        }
    }

    fn layer(&self, layer: &Layer<Place, Place>, input: Vec<f32>, lengths: &[usize]) -> Trace {
        let qkv = self.multiply(linear(layer, MatrixKind::Qkv), &input);
        let attended = self.attention(&qkv, lengths).forward();
        let mut sum = self.multiply(linear(layer, MatrixKind::AttentionOut), &attended);
        add(&mut sum, &input);
        let mixed = self.normalize(&layer.mixer_norm, sum);
        let mut inner = self.multiply(linear(layer, MatrixKind::Up), &mixed.out);
        let slopes = steps::gelu(&mut inner, self.spec.sizes.hidden);
        let mut sum = self.multiply(linear(layer, MatrixKind::Down), &inner);
        add(&mut sum, &mixed.out);
        let fed = self.normalize(&layer.feed_norm, sum);
        Trace {
            input,
            qkv,
            attended,
            mixed,
            inner,
            slopes,
            fed,
        }
    }

    fn multiply(&self, linear: &Linear<Place, Place>, inputs: &[f32]) -> Vec<f32> {
        steps::multiply(
            self.values(linear.matrices[0]),
            self.values(linear.bias),
            inputs,
        )
    }

    fn normalize(&self, norm: &Norm<Place>, rows: Vec<f32>) -> Normalized {
        Normalized::of(
            rows,
            self.values(norm.gain),
            self.values(norm.bias),
            self.spec.final_norm.epsilon,
        )
    }

    /// One step down the loss that has this gradient at the tape's states.
    pub fn descend(&mut self, tape: &Tape, at_states: Vec<f32>, rate: f32) {
        let mut gradients = std::mem::take(&mut self.gradients);
        let mut backward = Backward {
            learner: self,
            gradients: &mut gradients,
        };
        let mut at_stream = at_states;
        for (layer, trace) in self.places.layers.iter().zip(&tape.layers).rev() {
            at_stream = backward.layer(layer, trace, &tape.lengths, &at_stream);
        }
        backward.normalize(self.embedding_norm(), &tape.embedded, &at_stream);

        self.steps += 1;
        let step = self.steps;
        each_run(&mut self.parameters, 1, &|first, parameters| {
            for (parameter, gradient) in parameters.iter_mut().zip(&gradients[first..]) {
                parameter.descend(gradient, step, |_| rate);
            }
        });
        self.gradients = gradients;
    }
}

fn linear(layer: &Layer<Place, Place>, kind: MatrixKind) -> &Linear<Place, Place> {
    layer.linear(kind).expect("an encoder's layer has it")
}

/// Each method takes the gradient at a step's result. It sets those of the step's parameters, and
/// returns that at its input.
struct Backward<'a> {
    learner: &'a EncoderLearner,
    gradients: &'a mut [Vec<f32>],
}

impl Backward<'_> {
    fn layer(
        &mut self,
        layer: &Layer<Place, Place>,
        trace: &Trace,
        lengths: &[usize],
        at_result: &[f32],
    ) -> Vec<f32> {
        let at_sum = self.normalize(&layer.feed_norm, &trace.fed, at_result);
        let mut at_inner = self.multiply(linear(layer, MatrixKind::Down), &trace.inner, &at_sum);
        for (term, slope) in at_inner.iter_mut().zip(&trace.slopes) {
            *term *= slope;
        }
        let mut at_mixed =
            self.multiply(linear(layer, MatrixKind::Up), &trace.mixed.out, &at_inner);
        add(&mut at_mixed, &at_sum);

        let at_sum = self.normalize(&layer.mixer_norm, &trace.mixed, &at_mixed);
        let at_attended = self.multiply(
            linear(layer, MatrixKind::AttentionOut),
            &trace.attended,
            &at_sum,
        );
        let at_qkv = self
            .learner
            .attention(&trace.qkv, lengths)
            .backward(&at_attended);
        let mut at_input = self.multiply(linear(layer, MatrixKind::Qkv), &trace.input, &at_qkv);
        add(&mut at_input, &at_sum);
        at_input
    }

    fn multiply(
        &mut self,
        linear: &Linear<Place, Place>,
        inputs: &[f32],
        at_result: &[f32],
    ) -> Vec<f32> {
        let at_bias = &mut self.gradients[index(linear.bias)];
        let rows = at_bias.len();
        steps::sum_rows(at_result, at_bias);
        let matrix = linear.matrices[0];
        steps::gradient_at_matrix(inputs, at_result, rows, &mut self.gradients[index(matrix)]);
        steps::gradient_at_inputs(self.learner.values(matrix), at_result, rows)
    }

    fn normalize(
        &mut self,
        norm: &Norm<Place>,
        normalized: &Normalized,
        at_result: &[f32],
    ) -> Vec<f32> {
        steps::sum_rows(at_result, &mut self.gradients[index(norm.bias)]);
        normalized.backward(
            self.learner.values(norm.gain),
            at_result,
            &mut self.gradients[index(norm.gain)],
        )
    }
}
