//! Which tensors of a file make each of a model's weights.

use std::ops::Range;

use super::names::{Names, Qkv};
use super::sizes::Sizes;
use super::spec::{
    AttentionSpec, Encoder, FeedForwardSpec, HeadSpec, LayerSpec, MixerSpec, MlpSpec, NormKind,
    Positions, Spec,
};
use super::tensor::{MatrixId, Presence, Role, RowOrder, TensorSpec, Vector};
use super::weights::{
    Affine, FeedForward, FieldHead, Head, Layer, Linear, Mixer, Mlp, Norm, Weights,
};
use crate::matrix::Matrix;
use crate::{Error, Shape};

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

/// One tensor of a product.
#[derive(Clone, Copy)]
struct Piece<'a> {
    role: Role,
    name: &'a str,
    shape: Shape,
}

fn piece(role: Role, name: &str, rows: usize, columns: usize) -> Piece<'_> {
    Piece {
        role,
        name,
        shape: Shape { rows, columns },
    }
}

/// Names the tensors of one layer.
struct LayerNames<'a> {
    names: &'a Names,
    sizes: Sizes,
    index: usize,
}

impl LayerNames<'_> {
    fn layer(&self, layer: &LayerSpec) -> Layer<StoredMatrix, Vector> {
        let names = self.names;
        let width = self.sizes.width;
        Layer {
            mixer_norm: self.norm(names.mixer_norm, layer.mixer_norm.kind, width),
            mixer: match layer.mixer {
                MixerSpec::Attention(attention) => self.attention(attention),
                MixerSpec::Convolution { taps } => self.convolution(taps),
            },
            feed_norm: self.norm(names.feed_norm, layer.feed_norm.kind, width),
            feed_forward: match layer.feed_forward {
                FeedForwardSpec::Dense(mlp) => FeedForward::Dense(self.mlp(mlp)),
                FeedForwardSpec::Experts(mlp) => self.experts(mlp),
            },
            output_norms: layer.output_norm.map(|norm| {
                names
                    .output_norms
                    .map(|name| self.norm(name, norm.kind, width))
            }),
        }
    }

    fn attention(&self, attention: AttentionSpec) -> Mixer<StoredMatrix, Vector> {
        let Self { names, sizes, .. } = *self;
        let qkv: &[Piece] = match names.qkv {
            Qkv::Fused(name) => &[piece(Role::Qkv, name, sizes.qkv_width(), sizes.width)],
            Qkv::Apart([query, key, value]) => &[
                piece(Role::Query, query, sizes.query_width(), sizes.width),
                piece(Role::Key, key, sizes.kv_width(), sizes.width),
                piece(Role::Value, value, sizes.kv_width(), sizes.width),
            ],
        };
        let head_norm = |name| self.norm(name, NormKind::Rms, sizes.head_width);
        Mixer::Attention {
            qkv: self.linear(qkv, names.qkv_bias),
            head_norms: attention
                .head_norm_epsilon
                .map(|_| names.head_norms.map(head_norm)),
            out: self.single(piece(
                Role::AttentionOut,
                names.attention_out,
                sizes.width,
                sizes.query_width(),
            )),
        }
    }

    fn convolution(&self, taps: usize) -> Mixer<StoredMatrix, Vector> {
        let [gates_name, taps_name, out_name] = self.names.convolution;
        let width = self.sizes.width;
        let dimensions: &[usize] = if self.names.has_deep_taps {
            &[width, 1, taps]
        } else {
            &[width, taps]
        };
        Mixer::Convolution {
            gates: self.single(piece(Role::ConvolutionIn, gates_name, 3 * width, width)),
            taps: stored(weight(&self.full_name(taps_name), dimensions)),
            out: self.single(piece(Role::ConvolutionOut, out_name, width, width)),
        }
    }

    fn mlp(&self, mlp: MlpSpec) -> Mlp<StoredMatrix, Vector> {
        let Sizes { width, hidden, .. } = self.sizes;
        Mlp {
            gate: mlp
                .is_gated
                .then(|| self.inward(piece(Role::Gate, self.names.gate, hidden, width), 0)),
            up: self.inward(piece(Role::Up, self.names.up, hidden, width), 1),
            down: self.single(piece(Role::Down, self.names.down, width, hidden)),
        }
    }

    /// A matrix that gives the inner vector. In a file that has both such in one tensor, it is this
    /// `half`.
    fn inward(&self, piece: Piece, half: usize) -> Linear<StoredMatrix, Vector> {
        let mut linear = self.single(piece);
        if self.names.is_gate_fused {
            let (_, tensor) = &mut linear.matrices[0];
            tensor.half = Some(half);
            tensor.dimensions[0] *= 2;
        }
        linear
    }

    fn experts(&self, mlp: MlpSpec) -> FeedForward<StoredMatrix, Vector> {
        let Sizes {
            experts: count,
            width,
            ..
        } = self.sizes;
        let mut experts = self.mlp(mlp);
        for linear in experts
            .gate
            .iter_mut()
            .chain([&mut experts.up, &mut experts.down])
        {
            let (_, tensor) = &mut linear.matrices[0];
            tensor.dimensions.insert(0, count);
            linear.bias = Vector::Zeros(0);
        }
        let router = stored(weight(&self.full_name(self.names.router), &[count, width]));
        FeedForward::Experts { router, experts }
    }

    fn single(&self, piece: Piece) -> Linear<StoredMatrix, Vector> {
        self.linear(&[piece], self.names.other_biases)
    }

    /// The pieces lie on top of each other.
    fn linear(&self, pieces: &[Piece], biases: Option<Presence>) -> Linear<StoredMatrix, Vector> {
        Linear {
            matrices: pieces.iter().map(|&piece| self.matrix(piece)).collect(),
            bias: match biases {
                Some(presence) => Vector::Stored(
                    pieces
                        .iter()
                        .map(|&piece| self.bias(piece, presence))
                        .collect(),
                ),
                None => Vector::Zeros(pieces.iter().map(|piece| piece.shape.rows).sum()),
            },
        }
    }

    fn matrix(&self, piece: Piece) -> StoredMatrix {
        let Shape { rows, columns } = piece.shape;
        let name = self.full_name(piece.name);
        let tensor = if self.names.is_transposed {
            TensorSpec {
                order: RowOrder::Transposed,
                ..weight(&name, &[columns, rows])
            }
        } else {
            TensorSpec {
                order: self.row_order(piece.role),
                ..weight(&name, &[rows, columns])
            }
        };
        (
            MatrixId {
                layer: Some(self.index),
                role: piece.role,
            },
            tensor,
        )
    }

    fn bias(&self, piece: Piece, presence: Presence) -> TensorSpec {
        let order = self.row_order(piece.role);
        TensorSpec {
            presence,
            order,
            ..bias(&self.full_name(piece.name), piece.shape.rows)
        }
    }

    fn row_order(&self, role: Role) -> RowOrder {
        match role {
            Role::Query | Role::Key if self.names.is_paired => {
                RowOrder::Paired(self.sizes.head_width)
            }
            _ => RowOrder::Same,
        }
    }

    fn norm(&self, name: &str, kind: NormKind, width: usize) -> Norm<Vector> {
        self.names.norm(&self.full_name(name), kind, width)
    }

    fn full_name(&self, name: &str) -> String {
        self.names.in_layer(self.index, name)
    }
}
