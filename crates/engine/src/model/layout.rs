//! Which tensors of a file make each of a model's weights.

use super::config::Sizes;
use super::rotary::RotaryScaling;
use super::spec::{Masked, NormKind, Positions, Spec};
use super::weights::{Layer, Linear, MaskedParts, Norm, Weights};
use crate::{Error, Shape};

pub type Layout = Weights<(MatrixId, TensorSpec), Vector>;

/// How one kind of file names a family's tensors, without `.weight` and `.bias`.
pub struct Names {
    /// What transformers puts before every name but the head's. A file need not have it.
    pub prefix: &'static str,
    /// The key of `config.json` that counts the layers.
    pub layer_count: &'static str,
    pub table: &'static str,
    /// Empty unless they are learned.
    pub positions: &'static str,
    /// Empty where the config describes any scaling of the rotation.
    pub rotary_divisors: &'static str,
    pub final_norm: &'static str,
    /// An untied vocabulary projection.
    pub head: &'static str,
    pub masked: MaskedNames,
    /// The names below follow this, a dot, the layer's index and another dot.
    pub layer: &'static str,
    pub attention_norm: &'static str,
    pub qkv: Qkv,
    /// Of the queries and the keys, in a layer that has them.
    pub head_norms: [&'static str; 2],
    pub attention_out: &'static str,
    pub feed_norm: &'static str,
    /// Empty unless a layer has one.
    pub gate: &'static str,
    pub up: &'static str,
    pub down: &'static str,
    /// In a sparse layer, whose `gate`, `up` and `down` have a dimension of experts.
    pub router: &'static str,
    /// In a layer that has one: the gates' matrix, the taps, and the result's matrix.
    pub convolution: [&'static str; 3],
    /// Whether the taps have a dimension of 1 in the middle, as PyTorch's have.
    pub has_deep_taps: bool,
    /// Whether `gate` and `up` are one tensor, which has the gate's rows first.
    pub is_gate_fused: bool,
    /// After attention and after the feed-forward block, in a layer that has them.
    pub output_norms: [&'static str; 2],
    /// What a norm's gain is above its stored values.
    pub gain_offset: f32,
    /// `None` where the file has no place for them.
    pub qkv_bias: Option<Presence>,
    /// Those of a layer's other matrices.
    pub other_biases: Option<Presence>,
    /// Whether a layer's matrices are in `RowOrder::Transposed`.
    pub is_transposed: bool,
    /// Whether the queries and keys are in `RowOrder::Paired`.
    pub is_paired: bool,
}

/// What only a masked model has.
pub struct MaskedNames {
    pub token_types: &'static str,
    pub embedding_norm: &'static str,
    pub transform: &'static str,
    /// In full.
    pub logit_bias: &'static str,
}

pub enum Qkv {
    Fused(&'static str),
    Apart([&'static str; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    /// A bias that is zero unless the file has it.
    Optional,
    /// An optional bias that other programs would refuse as a tensor of a GGUF file, so it is in the metadata.
    InMetadata,
}

/// Which of a model's matrices a tensor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixId {
    /// `None` for the table and the head.
    pub layer: Option<usize>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Table,
    Head,
    /// The next three as one tensor, or a convolution's gates.
    Qkv,
    Query,
    Key,
    Value,
    AttentionOut,
    Gate,
    Up,
    Down,
}

/// How a file's order of values differs from a backend's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOrder {
    Same,
    /// Stored as `[columns, rows]`, which is how GPT-2's Conv1D layers keep their weights.
    Transposed,
    /// In heads of this width, the two rows that rotate together lie side by side, not half a head apart.
    Paired(usize),
}

impl RowOrder {
    /// Where the file has a backend's row.
    pub fn stored_row(self, row: usize) -> usize {
        match self {
            Self::Paired(width) => row / width * width + row % (width / 2) * 2 + row % width / (width / 2),
            Self::Same | Self::Transposed => row,
        }
    }
}

/// A tensor that the model takes from the file.
#[derive(Clone, Debug)]
pub struct TensorSpec {
    pub name: String,
    /// As stored in the file.
    pub dimensions: Vec<usize>,
    pub order: RowOrder,
    pub presence: Presence,
    /// Added to each value of a vector.
    pub offset: f32,
    /// Of a tensor that holds two matrices, the one that is meant. They take turns, after half of the last but one dimension.
    pub half: Option<usize>,
}

impl TensorSpec {
    fn new(name: String, dimensions: &[usize]) -> Self {
        let (order, presence) = (RowOrder::Same, Presence::Required);
        Self { name, dimensions: dimensions.to_vec(), order, presence, offset: 0.0, half: None }
    }

    pub fn len(&self) -> usize {
        self.dimensions.iter().product()
    }

    /// For a matrix. Experts lie on top of each other.
    pub fn shape(&self) -> Shape {
        match self.dimensions[..] {
            [columns, rows] if self.order == RowOrder::Transposed => Shape { rows, columns },
            [ref outer @ .., columns] => {
                Shape { rows: outer.iter().product::<usize>() >> u8::from(self.half.is_some()), columns }
            }
            [] => Shape { rows: 1, columns: 1 },
        }
    }
}

#[derive(Clone, Debug)]
pub enum Vector {
    /// One tensor, or several end to end.
    Stored(Vec<TensorSpec>),
    /// A bias that this family does not have.
    Zeros(usize),
    /// Of the rotation's speeds, in a model whose GGUF file has them as a tensor. It is there if this file has it.
    Divisors(Option<TensorSpec>),
    /// A masked model's positions, and its token types.
    TypedPositions([TensorSpec; 2]),
}

impl Vector {
    pub fn tensors(&self) -> &[TensorSpec] {
        match self {
            Self::Stored(tensors) => tensors,
            Self::Divisors(divisors) => divisors.as_slice(),
            Self::TypedPositions(tensors) => tensors,
            Self::Zeros(_) => &[],
        }
    }

    pub fn len(&self, spec: &Spec) -> usize {
        match self {
            Self::Stored(tensors) => tensors.iter().map(TensorSpec::len).sum(),
            Self::Zeros(len) => *len,
            Self::TypedPositions(_) => spec.sizes.context * spec.sizes.width,
            Self::Divisors(_) => usize::from(spec.rotary_scaling.is_a_tensor()) * spec.sizes.head_width / 2,
        }
    }

    /// Its values, given a way to get a stored tensor's.
    pub fn values(&self, spec: &Spec, mut stored: impl FnMut(&TensorSpec) -> Vec<f32>) -> Result<Vec<f32>, Error> {
        match self {
            Self::Stored(tensors) => Ok(tensors
                .iter()
                .flat_map(|tensor| {
                    stored(tensor)
                        .into_iter()
                        .map(|value| if tensor.offset == 0.0 { value } else { value + tensor.offset })
                })
                .collect()),
            Self::Zeros(len) => Ok(vec![0.0; *len]),
            Self::TypedPositions([positions, types]) => {
                let (rows, types) = (stored(positions).split_off(positions.len() - self.len(spec)), stored(types));
                Ok(rows.iter().zip(types[..spec.sizes.width].iter().cycle()).map(|(row, kind)| row + kind).collect())
            }
            Self::Divisors(tensor) => {
                let computed = || {
                    spec.rotary_scaling.divisors(spec.rotary_bases().first().map_or(1.0, |&base| base), self.len(spec))
                };
                RotaryScaling::checked(tensor.as_ref().map_or_else(computed, stored))
            }
        }
    }
}

impl Names {
    /// What a family's names start from.
    pub const NONE: Self = Self {
        prefix: "model.",
        layer_count: "num_hidden_layers",
        table: "",
        positions: "",
        rotary_divisors: "",
        final_norm: "",
        head: "",
        masked: MaskedNames { token_types: "", embedding_norm: "", transform: "", logit_bias: "" },
        layer: "",
        attention_norm: "",
        qkv: Qkv::Fused(""),
        head_norms: [""; 2],
        attention_out: "",
        feed_norm: "",
        gate: "",
        up: "",
        down: "",
        router: "",
        convolution: [""; 3],
        has_deep_taps: false,
        is_gate_fused: false,
        output_norms: [""; 2],
        gain_offset: 0.0,
        qkv_bias: None,
        other_biases: None,
        is_transposed: false,
        is_paired: false,
    };

    /// GGUF's standard names, with no bias that other programs would see.
    pub const GGUF: Self = Self {
        table: "token_embd",
        positions: "position_embd",
        rotary_divisors: "rope_freqs",
        final_norm: "output_norm",
        head: "output",
        layer: "blk",
        attention_norm: "attn_norm",
        qkv: Qkv::Apart(["attn_q", "attn_k", "attn_v"]),
        head_norms: ["attn_q_norm", "attn_k_norm"],
        attention_out: "attn_output",
        feed_norm: "ffn_norm",
        gate: "ffn_gate",
        up: "ffn_up",
        down: "ffn_down",
        router: "ffn_gate_inp",
        convolution: ["shortconv.in_proj", "shortconv.conv", "shortconv.out_proj"],
        output_norms: ["post_attention_norm", "post_ffw_norm"],
        qkv_bias: Some(Presence::InMetadata),
        other_biases: Some(Presence::InMetadata),
        ..Self::NONE
    };

    pub fn in_layer(&self, index: usize, name: &str) -> String {
        format!("{}.{index}.{name}", self.layer)
    }

    pub fn layout(&self, spec: &Spec) -> Layout {
        let Sizes { vocabulary, context, width, .. } = spec.sizes;
        let rows = |name: &str, count| TensorSpec::new(format!("{name}.weight"), &[count, width]);
        let table = |name, role| (MatrixId { layer: None, role }, rows(name, vocabulary));
        Layout {
            table: table(self.table, Role::Table),
            positions: match (spec.positions, spec.masked) {
                (Positions::Learned, None) => Vector::Stored(vec![rows(self.positions, context)]),
                (Positions::Learned, Some(Masked { first_position, token_types })) => Vector::TypedPositions([
                    rows(self.positions, first_position + context),
                    rows(self.masked.token_types, token_types),
                ]),
                (Positions::Rotary, _) => {
                    Vector::Divisors((spec.rotary_scaling.is_a_tensor() && !self.rotary_divisors.is_empty()).then(
                        || TensorSpec::new(format!("{}.weight", self.rotary_divisors), &[spec.sizes.head_width / 2]),
                    ))
                }
            },
            layers: (0..spec.layers.len()).map(|index| self.layer_layout(spec, index)).collect(),
            final_norm: self.norm_layout(self.final_norm, spec.final_norm.kind, width),
            untied_head: (!spec.tied).then(|| table(self.head, Role::Head)),
            masked: spec.masked.map(|_| {
                let MaskedNames { embedding_norm, transform, logit_bias, .. } = self.masked;
                let vector = |name, len| Vector::Stored(vec![TensorSpec::new(name, &[len])]);
                let matrix = (MatrixId { layer: None, role: Role::Head }, rows(transform, width));
                MaskedParts {
                    embedding_norm: self.norm_layout(embedding_norm, spec.final_norm.kind, width),
                    transform: Linear { matrices: vec![matrix], bias: vector(format!("{transform}.bias"), width) },
                    logit_bias: vector(logit_bias.to_owned(), vocabulary),
                }
            }),
        }
    }

    fn layer_layout(&self, spec: &Spec, index: usize) -> Layer<(MatrixId, TensorSpec), Vector> {
        let (sizes, layer) = (spec.sizes, spec.layers[index]);
        let Sizes { width, hidden, .. } = sizes;
        let linear = |tensors: &[(Role, &str, usize)], columns: usize, bias: Option<Presence>| {
            let (mut matrices, mut biases) = (Vec::new(), Vec::new());
            for &(role, name, rows) in tensors {
                let tensor = |part: &str, dimensions: &[usize], order| TensorSpec {
                    order,
                    ..TensorSpec::new(format!("{}.{part}", self.in_layer(index, name)), dimensions)
                };
                let is_paired = self.is_paired && matches!(role, Role::Query | Role::Key);
                let order = if is_paired { RowOrder::Paired(sizes.head_width) } else { RowOrder::Same };
                let matrix = match self.is_transposed {
                    true => tensor("weight", &[columns, rows], RowOrder::Transposed),
                    false => tensor("weight", &[rows, columns], order),
                };
                matrices.push((MatrixId { layer: Some(index), role }, matrix));
                biases.extend(bias.map(|presence| TensorSpec { presence, ..tensor("bias", &[rows], order) }));
            }
            let zeros = Vector::Zeros(tensors.iter().map(|tensor| tensor.2).sum());
            Linear { matrices, bias: if bias.is_some() { Vector::Stored(biases) } else { zeros } }
        };
        let single = |role, name, rows, columns| linear(&[(role, name, rows)], columns, self.other_biases);
        let weight =
            |name, dimensions: &[usize]| TensorSpec::new(format!("{}.weight", self.in_layer(index, name)), dimensions);
        let feed = |role, name, rows: usize, columns| {
            let half = [Role::Gate, Role::Up].iter().position(|&fused| self.is_gate_fused && fused == role);
            let mut linear = single(role, name, rows, columns);
            let tensor = &mut linear.matrices[0].1;
            (tensor.half, tensor.dimensions[0]) = (half, tensor.dimensions[0] << u8::from(half.is_some()));
            if layer.is_sparse {
                tensor.dimensions.insert(0, sizes.experts);
                linear.bias = Vector::Zeros(0);
            }
            linear
        };
        let ([gates, taps, convolved], is_convolved) = (self.convolution, layer.convolution_taps.is_some());
        let taps =
            |count| if self.has_deep_taps { weight(taps, &[width, 1, count]) } else { weight(taps, &[width, count]) };
        let (queries, keys) = (sizes.query_width(), sizes.kv_width());
        let qkv: &[_] = match self.qkv {
            Qkv::Fused(name) => &[(Role::Qkv, name, sizes.qkv_width())],
            Qkv::Apart([q, k, v]) => &[(Role::Query, q, queries), (Role::Key, k, keys), (Role::Value, v, keys)],
        };
        let norm = |name, kind, width| self.norm_layout(&self.in_layer(index, name), kind, width);
        Layer {
            attention_norm: norm(self.attention_norm, layer.attention_norm.kind, width),
            head_norms: layer
                .head_norm_epsilon
                .map(|_| self.head_norms.map(|name| norm(name, NormKind::Rms, sizes.head_width))),
            output_norms: layer.output_norm.map(|spec| self.output_norms.map(|name| norm(name, spec.kind, width))),
            qkv: if is_convolved {
                single(Role::Qkv, gates, 3 * width, width)
            } else {
                linear(qkv, width, self.qkv_bias)
            },
            taps: layer.convolution_taps.map(|count| Vector::Stored(vec![taps(count)])),
            attention_out: match is_convolved {
                true => single(Role::AttentionOut, convolved, width, width),
                false => single(Role::AttentionOut, self.attention_out, width, queries),
            },
            router: layer.is_sparse.then(|| Vector::Stored(vec![weight(self.router, &[sizes.experts, width])])),
            feed_norm: norm(self.feed_norm, layer.feed_norm.kind, width),
            gate: layer.is_gated.then(|| feed(Role::Gate, self.gate, hidden, width)),
            up: feed(Role::Up, self.up, hidden, width),
            down: feed(Role::Down, self.down, width, hidden),
        }
    }

    fn norm_layout(&self, name: &str, kind: NormKind, width: usize) -> Norm<Vector> {
        let vector = |part, offset| {
            Vector::Stored(vec![TensorSpec { offset, ..TensorSpec::new(format!("{name}.{part}"), &[width]) }])
        };
        let bias = if kind == NormKind::Layer { vector("bias", 0.0) } else { Vector::Zeros(width) };
        Norm { gain: vector("weight", self.gain_offset), bias }
    }
}

impl Layout {
    pub fn tensors(&self) -> impl Iterator<Item = &TensorSpec> {
        let (matrices, vectors) = self.leaves();
        matrices.into_iter().map(|(_, tensor)| tensor).chain(vectors.into_iter().flat_map(Vector::tensors))
    }
}
