//! Which tensors of a file make each of a model's weights.

mod layer;

use std::ops::Range;

use self::layer::LayerNames;
use super::names::Names;
use super::sizes::Sizes;
use super::spec::{Encoder, HeadSpec, NormKind, Positions, Spec};
use super::tensor::{MatrixId, Role, TensorSpec, Vector};
use super::weights::{Affine, FieldHead, Head, Linear, Norm, Weights};
use crate::Error;
use crate::matrix::Matrix;

type StoredMatrix = (MatrixId, TensorSpec);

pub type Layout = Weights<StoredMatrix, Vector>;

/// Where a loaded model has the values of a file's matrix.
pub struct TensorRows<'a> {
    pub role: Role,
    pub tensor: &'a TensorSpec,
    pub band: &'a Matrix,
    pub rows: Range<usize>,
}

impl Layout {
    /// For each matrix of the file, in order. A band can hold several, but none can span two bands.
    pub fn rows_in<'a>(
        &'a self,
        weights: &'a Weights<Matrix>,
    ) -> Result<Vec<TensorRows<'a>>, Error> {
        let (bands, _) = weights.leaves();
        let mut all = Vec::new();
        let mut index = 0;
        let mut first = 0;
        for (id, tensor) in self.leaves().0 {
            let band = bands[index];
            let end = first + tensor.shape().rows;
            if end > band.shape.rows {
                return Err(Error::Unsupported(format!(
                    "several formats in one tensor ({})",
                    tensor.name
                )));
            }
            all.push(TensorRows {
                role: id.role,
                tensor,
                band,
                rows: first..end,
            });
            first = end % band.shape.rows;
            index += usize::from(first == 0);
        }
        Ok(all)
    }

    pub fn tensors(&self) -> impl Iterator<Item = &TensorSpec> {
        let (matrices, vectors) = self.leaves();
        matrices
            .into_iter()
            .map(|(_, tensor)| tensor)
            .chain(vectors.into_iter().flat_map(Vector::tensors))
    }
}

fn weight(name: &str, dimensions: &[usize]) -> TensorSpec {
    TensorSpec::new(format!("{name}.weight"), dimensions)
}

fn bias(name: &str, len: usize) -> TensorSpec {
    TensorSpec::new(format!("{name}.bias"), &[len])
}

fn stored(tensor: TensorSpec) -> Vector {
    Vector::Stored(vec![tensor])
}

fn outside_layers(role: Role, tensor: TensorSpec) -> StoredMatrix {
    (MatrixId { layer: None, role }, tensor)
}

impl Names {
    pub fn layout(&self, spec: &Spec) -> Layout {
        let Sizes {
            vocabulary, width, ..
        } = spec.sizes;
        let norm = |name| self.norm(name, spec.final_norm.kind, width);
        let layer = |(index, layer)| {
            LayerNames {
                names: self,
                sizes: spec.sizes,
                index,
            }
            .layer(layer)
        };
        Layout {
            table: outside_layers(Role::Table, weight(self.table, &[vocabulary, width])),
            positions: self.positions(spec),
            embedding_norm: spec.encoder.map(|_| norm(self.encoder.embedding_norm)),
            layers: spec.layers.iter().enumerate().map(layer).collect(),
            final_norm: match spec.gives_states() {
                true => Norm {
                    gain: Vector::Zeros(0),
                    bias: Vector::Zeros(0),
                },
                false => norm(self.final_norm),
            },
            head: self.head(spec),
        }
    }

    fn positions(&self, spec: &Spec) -> Vector {
        let Sizes {
            context,
            width,
            head_width,
            ..
        } = spec.sizes;
        match (spec.positions, spec.encoder) {
            (Positions::Learned, None | Some(Encoder { token_types: 0, .. })) => {
                stored(weight(self.positions, &[context, width]))
            }
            (Positions::Learned, Some(encoder)) => Vector::TypedPositions([
                weight(self.positions, &[encoder.first_position + context, width]),
                weight(self.encoder.token_types, &[encoder.token_types, width]),
            ]),
            (Positions::Rotary, _) => {
                let is_stored =
                    spec.rotary_scaling.is_a_tensor() && !self.rotary_divisors.is_empty();
                Vector::Divisors(is_stored.then(|| weight(self.rotary_divisors, &[head_width / 2])))
            }
        }
    }

    fn head(&self, spec: &Spec) -> Head<StoredMatrix, Vector> {
        let Sizes {
            vocabulary, width, ..
        } = spec.sizes;
        match spec.head {
            HeadSpec::Tied => Head::Tied,
            HeadSpec::Untied => Head::Untied(outside_layers(
                Role::Head,
                weight(self.head, &[vocabulary, width]),
            )),
            HeadSpec::States => Head::States,
            HeadSpec::Fields { rows, has_pooler } => Head::Fields(FieldHead {
                pooler: has_pooler.then(|| self.affine(self.encoder.pooler, width, width)),
                output: self.affine(self.encoder.classifier, rows, width),
            }),
            HeadSpec::Masked => {
                let name = self.encoder.transform;
                let matrix = outside_layers(Role::HeadTransform, weight(name, &[width, width]));
                Head::Masked {
                    transform: Linear {
                        matrices: vec![matrix],
                        bias: stored(bias(name, width)),
                    },
                    logit_bias: stored(TensorSpec::new(
                        self.encoder.logit_bias.to_owned(),
                        &[vocabulary],
                    )),
                }
            }
        }
    }

    fn affine(&self, name: &str, rows: usize, columns: usize) -> Affine<Vector> {
        let presence = self.encoder.task_head;
        Affine {
            weights: stored(TensorSpec {
                presence,
                ..weight(name, &[rows, columns])
            }),
            bias: stored(TensorSpec {
                presence,
                ..bias(name, rows)
            }),
        }
    }

    fn norm(&self, name: &str, kind: NormKind, width: usize) -> Norm<Vector> {
        Norm {
            gain: stored(TensorSpec {
                offset: self.gain_offset,
                ..weight(name, &[width])
            }),
            bias: match kind {
                NormKind::Layer => stored(bias(name, width)),
                NormKind::Rms => Vector::Zeros(width),
            },
        }
    }
}
