//! Which tensors of a file make each of a model's weights.

use super::config::Sizes;
use super::spec::{NormKind, Positions, Spec};
use super::weights::{Layer, Linear, Norm, Weights};
use crate::{Error, Shape};

pub type Layout = Weights<(MatrixId, TensorSpec), Vector>;

/// How one kind of file names a family's tensors, without `.weight` and `.bias`.
pub struct Names {
    pub table: &'static str,
    /// Empty unless they are learned.
    pub positions: &'static str,
    /// Empty where the config describes any scaling of the rotation.
    pub rotary_divisors: &'static str,
    pub final_norm: &'static str,
    /// An untied vocabulary projection.
    pub head: &'static str,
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
    /// The next three as one tensor.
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
}

impl TensorSpec {
    fn new(name: String, dimensions: &[usize]) -> Self {
        Self { name, dimensions: dimensions.to_vec(), order: RowOrder::Same, presence: Presence::Required, offset: 0.0 }
    }

    pub fn len(&self) -> usize {
        self.dimensions.iter().product()
    }

    /// For a tensor of two dimensions.
    pub fn shape(&self) -> Shape {
        let (rows, columns) = if self.order == RowOrder::Transposed { (1, 0) } else { (0, 1) };
        Shape { rows: self.dimensions[rows], columns: self.dimensions[columns] }
    }
}

#[derive(Clone, Debug)]
pub enum Vector {
    /// One tensor, or several end to end.
    Stored(Vec<TensorSpec>),
    /// A bias that this family does not have.
    Zeros(usize),
    /// [`Spec::rotations`], with the tensor of their divisors if the file has one.
    Rotations(Option<TensorSpec>),
}

impl Vector {
    pub fn tensors(&self) -> &[TensorSpec] {
        match self {
            Self::Stored(tensors) => tensors,
            Self::Rotations(divisors) => divisors.as_slice(),
            Self::Zeros(_) => &[],
        }
    }

    pub fn len(&self, spec: &Spec) -> usize {
        match self {
            Self::Stored(tensors) => tensors.iter().map(TensorSpec::len).sum(),
            Self::Zeros(len) => *len,
            Self::Rotations(_) => spec.rotations_len(),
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
            Self::Rotations(divisors) => spec.rotations(divisors.as_ref().map(stored)),
        }
    }
}

impl Names {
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
        output_norms: ["post_attention_norm", "post_ffw_norm"],
        gain_offset: 0.0,
        qkv_bias: Some(Presence::InMetadata),
        other_biases: Some(Presence::InMetadata),
        is_transposed: false,
        is_paired: false,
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
            positions: match spec.positions {
                Positions::Learned => Vector::Stored(vec![rows(self.positions, context)]),
                Positions::Rotary => {
                    Vector::Rotations((spec.rotary_scaling.is_a_tensor() && !self.rotary_divisors.is_empty()).then(
                        || TensorSpec::new(format!("{}.weight", self.rotary_divisors), &[spec.sizes.head_width / 2]),
                    ))
                }
            },
            layers: (0..spec.layers.len()).map(|index| self.layer_layout(spec, index)).collect(),
            final_norm: self.norm_layout(self.final_norm, spec.final_norm.kind, width),
            untied_head: (!spec.tied).then(|| table(self.head, Role::Head)),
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
            qkv: linear(qkv, width, self.qkv_bias),
            attention_out: single(Role::AttentionOut, self.attention_out, width, queries),
            feed_norm: norm(self.feed_norm, layer.feed_norm.kind, width),
            gate: layer.is_gated.then(|| single(Role::Gate, self.gate, hidden, width)),
            up: single(Role::Up, self.up, hidden, width),
            down: single(Role::Down, self.down, width, hidden),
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
