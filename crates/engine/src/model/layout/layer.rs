//! Which tensors of a file make the weights of one layer.

use super::{StoredMatrix, bias, stored, weight};
use crate::Shape;
use crate::model::names::{Names, Qkv};
use crate::model::order::{Grouping, NarrowRotation, RowOrder};
use crate::model::rotary::Turning;
use crate::model::sizes::Sizes;
use crate::model::spec::{AttentionSpec, FeedForwardSpec, LayerSpec, MixerSpec, MlpSpec, NormKind};
use crate::model::tensor::{MatrixId, Presence, Role, TensorSpec, Vector};
use crate::model::weights::{FeedForward, Layer, Linear, Mixer, Mlp, Norm, RecurrentVectors};

/// One tensor of a product.
#[derive(Clone, Copy)]
struct Piece<'a> {
    role: Role,
    name: &'a str,
    shape: Shape,
    order: RowOrder,
}

impl Piece<'_> {
    fn in_order(self, order: RowOrder) -> Self {
        Self { order, ..self }
    }
}

fn piece(role: Role, name: &str, rows: usize, columns: usize) -> Piece<'_> {
    Piece {
        role,
        name,
        shape: Shape { rows, columns },
        order: RowOrder::Same,
    }
}

/// Names the tensors of one layer.
pub struct LayerNames<'a> {
    pub names: &'a Names,
    pub sizes: Sizes,
    pub index: usize,
}

impl LayerNames<'_> {
    pub fn layer(&self, layer: &LayerSpec) -> Layer<StoredMatrix, Vector> {
        let names = self.names;
        let width = self.sizes.width;
        Layer {
            mixer_norm: self.norm(names.mixer_norm, layer.mixer_norm.kind, width),
            mixer: match layer.mixer {
                MixerSpec::Attention(attention) => self.attention(attention),
                MixerSpec::Convolution { taps } => self.convolution(taps),
                MixerSpec::Recurrence { .. } => self.recurrence(),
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
        let order = self
            .narrow_rotation(attention)
            .map_or(RowOrder::Same, RowOrder::Narrow);
        let head_norm = |name| Norm {
            gain: stored(TensorSpec {
                order,
                offset: names.gain_offset,
                ..weight(&self.full_name(name), &[sizes.head_width])
            }),
            bias: Vector::Zeros(sizes.head_width),
        };
        Mixer::Attention {
            qkv: self.linear(&self.qkv_pieces(attention), names.qkv_bias),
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

    fn narrow_rotation(&self, attention: AttentionSpec) -> Option<NarrowRotation> {
        let head_width = self.sizes.head_width;
        match attention.turning {
            Turning::Narrow(pairs) => Some(NarrowRotation { head_width, pairs }),
            Turning::All | Turning::Fastest(_) => None,
        }
    }

    fn qkv_pieces(&self, attention: AttentionSpec) -> Vec<Piece<'_>> {
        let Self { names, sizes, .. } = *self;
        let rows = |role, name, count| piece(role, name, count, sizes.width);
        let [query, key, value] = match names.qkv {
            Qkv::Fused(name) => return vec![rows(Role::Qkv, name, sizes.qkv_width())],
            Qkv::Apart(names) => names,
        };
        let narrow = self.narrow_rotation(attention);
        let order = match narrow {
            Some(rotation) => RowOrder::Narrow(rotation),
            None if names.is_paired => RowOrder::Paired(sizes.head_width),
            None => RowOrder::Same,
        };
        let mut pieces = vec![
            rows(Role::Query, query, sizes.query_width()).in_order(order),
            rows(Role::Key, key, sizes.kv_width()).in_order(order),
            rows(Role::Value, value, sizes.kv_width()),
        ];
        match narrow {
            _ if !attention.is_gated => {}
            Some(rotation) if names.attention_gate.is_empty() => {
                let order = RowOrder::NarrowWithGates(rotation, sizes.heads);
                pieces[0] = rows(Role::Query, query, 2 * sizes.query_width()).in_order(order);
            }
            _ => {
                let gates = sizes.attention_gates;
                pieces.insert(0, rows(Role::AttentionGate, names.attention_gate, gates));
            }
        }
        pieces
    }

    fn convolution(&self, taps: usize) -> Mixer<StoredMatrix, Vector> {
        let [gates_name, taps_name, out_name] = self.names.convolution;
        let width = self.sizes.width;
        Mixer::Convolution {
            gates: self.single(piece(Role::ConvolutionIn, gates_name, 3 * width, width)),
            taps: stored(self.taps(taps_name, width, taps)),
            out: self.single(piece(Role::ConvolutionOut, out_name, width, width)),
        }
    }

    fn taps(&self, name: &str, channels: usize, taps: usize) -> TensorSpec {
        let dimensions: &[usize] = if self.names.has_deep_taps {
            &[channels, 1, taps]
        } else {
            &[channels, taps]
        };
        weight(&self.full_name(name), dimensions)
    }

    /// Of recurrent heads that have so many rows each, from row `first` on.
    fn grouping(&self, order: fn(Grouping) -> RowOrder, first: usize, rows: usize) -> RowOrder {
        let sizes = self.sizes.recurrent;
        if !self.names.recurrence.is_as_trained || sizes.heads == sizes.key_heads {
            return RowOrder::Same;
        }
        order(Grouping {
            first,
            rows,
            heads: sizes.heads,
            key_heads: sizes.key_heads,
        })
    }

    fn recurrence(&self) -> Mixer<StoredMatrix, Vector> {
        let names = &self.names.recurrence;
        let sizes = self.sizes.recurrent;
        let width = self.sizes.width;
        let channels = self.grouping(RowOrder::Grouped, 2 * sizes.key_width(), sizes.head_width);
        let values = self.grouping(RowOrder::Grouped, 0, sizes.head_width);
        let heads = self.grouping(RowOrder::Grouped, 0, 1);
        let columns = self.grouping(RowOrder::GroupedColumns, 0, sizes.head_width);
        let [qkv, gate, strength, time_step] = names.inputs;
        let input = [
            piece(Role::RecurrenceIn, qkv, sizes.channels(), width).in_order(channels),
            piece(Role::RecurrenceGate, gate, sizes.value_width(), width).in_order(values),
            piece(Role::Strength, strength, sizes.heads, width).in_order(heads),
            piece(Role::TimeStep, time_step, sizes.heads, width).in_order(heads),
        ];
        let out = piece(Role::RecurrenceOut, names.out, width, sizes.value_width());
        let by_head = |name| TensorSpec {
            order: heads,
            ..TensorSpec::new(self.full_name(name), &[sizes.heads])
        };
        let vectors = RecurrentVectors {
            taps: stored(TensorSpec {
                order: channels,
                ..self.taps(names.taps, sizes.channels(), sizes.taps)
            }),
            rates: match names.is_as_trained {
                true => Vector::Logarithms(by_head(names.rates)),
                false => stored(by_head(names.rates)),
            },
            step_bias: stored(by_head(names.step_bias)),
            gain: stored(weight(&self.full_name(names.norm), &[sizes.head_width])),
        };
        Mixer::Recurrence {
            input: self.linear(&input, self.names.other_biases),
            vectors,
            out: self.single(out.in_order(columns)),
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
                order: piece.order,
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
        TensorSpec {
            presence,
            order: piece.order,
            ..bias(&self.full_name(piece.name), piece.shape.rows)
        }
    }

    fn norm(&self, name: &str, kind: NormKind, width: usize) -> Norm<Vector> {
        self.names.norm(&self.full_name(name), kind, width)
    }

    fn full_name(&self, name: &str) -> String {
        self.names.in_layer(self.index, name)
    }
}
