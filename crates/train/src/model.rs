//! A model's weights as a burn Module, and which of them learn.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ptr;

use burn::module::{Module, Param, ParamId};
use burn::tensor::Tensor;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{Error, Format, Spec, Weights};

use crate::BurnDevice;
use crate::pass::Pass;

/// What training changes. The norms' gains and the biases learn in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learns {
    /// The layers' matrices. The token table and the head stay the teacher's.
    Layers,
    /// A factor for each block of each quantized matrix.
    Scales,
}

/// The indices of a matrix among the parameters, and of its blocks' factors.
type Place = (usize, Option<usize>);

#[derive(Module, Debug)]
pub struct BurnModel {
    /// A vector is a table of one row.
    pub(crate) parameters: Vec<Param<Tensor<2>>>,
    #[module(skip)]
    pub(crate) structure: Structure,
}

#[derive(Clone, Debug)]
pub(crate) struct Structure {
    pub spec: Spec,
    places: Weights<Place, usize>,
    /// Of the rotation's speeds.
    divisors: Vec<f32>,
    /// The index of each parameter that learns, and the root of its mean square at the start.
    pub learning: Vec<(usize, f32)>,
}

/// Puts a model's tensors on the device, one parameter after the other.
struct Builder<'a> {
    device: &'a BurnDevice,
    learns: Option<Learns>,
    parameters: Vec<Param<Tensor<2>>>,
    learning: Vec<(usize, f32)>,
}

impl Builder<'_> {
    /// Returns the parameter's index.
    fn add(&mut self, values: Vec<f32>, columns: usize, is_learning: bool) -> usize {
        let index = self.parameters.len();
        if is_learning {
            self.learning.push((index, root_mean_square(&values)));
        }
        let mut table = self.device.table(values, columns);
        if is_learning {
            table = table.require_grad();
        }
        let id = ParamId::from(index as u64);
        self.parameters.push(Param::initialized(id, table));
        index
    }

    fn add_matrix(&mut self, matrix: &Matrix, is_in_layer: bool) -> Place {
        let shape = matrix.shape;
        let blocks = shape.columns / matrix.format.block();
        let has_scales = !matrix.format.scales_at().is_empty();
        let has_factors = self.learns == Some(Learns::Scales) && has_scales;
        let factors = has_factors.then(|| self.add(vec![1.0; shape.rows * blocks], blocks, true));
        let is_learning = self.learns == Some(Learns::Layers) && is_in_layer;
        let values = self.add(matrix.values(0..shape.rows), shape.columns, is_learning);
        (values, factors)
    }

    fn add_vector(&mut self, vector: &[f32], is_learning: bool) -> usize {
        // burn has no empty tensors, and nothing reads such a vector.
        if vector.is_empty() {
            return self.add(vec![0.0], 1, false);
        }
        self.add(vector.to_vec(), vector.len(), is_learning)
    }
}

fn root_mean_square(values: &[f32]) -> f32 {
    let squares: f64 = values.iter().map(|&value| f64::from(value * value)).sum();
    (squares / values.len() as f64).sqrt() as f32
}

impl BurnModel {
    /// Nothing of it learns.
    pub(crate) fn fixed(device: &BurnDevice, spec: &Spec, weights: &Weights<Matrix>) -> Self {
        Self::new(device, spec, weights, None, &[])
    }

    /// `vectors` says of each, in the order of `Weights::leaves`, whether it may learn.
    pub(crate) fn new(
        device: &BurnDevice,
        spec: &Spec,
        weights: &Weights<Matrix>,
        learns: Option<Learns>,
        vectors: &[bool],
    ) -> Self {
        let builder = RefCell::new(Builder {
            device,
            learns,
            parameters: Vec::new(),
            learning: Vec::new(),
        });
        let mut vectors = vectors.iter();
        let matrix = |matrix: &Matrix| {
            let is_outer = ptr::eq(matrix, &weights.table) || ptr::eq(matrix, weights.projection());
            Ok(builder.borrow_mut().add_matrix(matrix, !is_outer))
        };
        let vector = |vector: &Vec<f32>| {
            let is_learning = vectors.next() == Some(&true) && !ptr::eq(vector, &weights.positions);
            Ok(builder.borrow_mut().add_vector(vector, is_learning))
        };
        let Ok(places) = weights.try_map::<_, _, Infallible>(matrix, vector);
        let Builder {
            parameters,
            learning,
            ..
        } = builder.into_inner();
        let is_rotary = spec
            .attentions()
            .any(|attention| attention.rotary_base.is_some());
        let divisors = if is_rotary {
            weights.positions.clone()
        } else {
            Vec::new()
        };
        let structure = Structure {
            spec: spec.clone(),
            places,
            divisors,
            learning,
        };
        Self {
            parameters,
            structure,
        }
    }

    /// `device` records if its tensors do.
    pub(crate) fn pass(&self, device: &BurnDevice) -> Pass {
        let Structure {
            spec,
            places,
            divisors,
            ..
        } = &self.structure;
        let value = |at: usize| self.parameters[at].val();
        let matrix = |&(at, factors): &Place| {
            let Some(factors) = factors.map(value) else {
                return Ok(value(at));
            };
            let [rows, columns] = value(at).dims();
            let [_, blocks] = factors.dims();
            let scaled = value(at).reshape([rows * blocks, columns / blocks])
                * factors.reshape([rows * blocks, 1]);
            Ok(scaled.reshape([rows, columns]))
        };
        let Ok(weights) = places.try_map::<_, _, Infallible>(matrix, |&at| Ok(value(at)));
        Pass::new(device.clone(), spec.clone(), weights, divisors)
    }

    /// The weights that it started from, with these values for what learns, in the order of
    /// `Structure::learning`.
    pub(crate) fn with_values(
        &self,
        start: &Weights<Matrix>,
        values: &[Vec<f32>],
    ) -> Result<Weights<Matrix>, Error> {
        let Structure {
            places, learning, ..
        } = &self.structure;
        let learned = |at: usize| Some(&values[learning.iter().position(|own| own.0 == at)?]);
        let (matrices, vectors) = places.leaves();
        let mut matrices = matrices.into_iter();
        let mut vectors = vectors.into_iter();
        let matrix = |matrix: &Matrix| {
            let &(at, factors) = matrices
                .next()
                .expect("the places are those of these weights");
            if let Some(values) = learned(at) {
                return Matrix::of_bytes(
                    bytemuck::cast_slice(values),
                    matrix.shape.columns,
                    Format::F32,
                );
            }
            let mut matrix = matrix.clone();
            if let Some(factors) = factors.and_then(learned) {
                matrix.rescale(factors);
            }
            Ok(matrix)
        };
        start.try_map(matrix, |vector| {
            Ok(vectors
                .next()
                .and_then(|&at| learned(at))
                .unwrap_or(vector)
                .clone())
        })
    }
}
