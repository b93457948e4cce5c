//! What a model expects of a tensor in a file.

use photofinish_protocol::lens::MatrixKind;

use super::order::RowOrder;
use super::rotary::RotaryScaling;
use super::spec::Spec;
use crate::{Error, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    /// A bias that is zero unless the file has it.
    Optional,
    /// An optional bias, or a task's head, that other programs would refuse as a tensor of a GGUF
    /// file, so it is in the metadata.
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
    /// The square matrix of a masked model's head.
    HeadTransform,
    /// The next three as one tensor.
    Qkv,
    /// A gate for each head.
    AttentionGate,
    /// With the gates of its values, where those have some.
    Query,
    Key,
    Value,
    AttentionOut,
    ConvolutionIn,
    ConvolutionOut,
    /// A recurrence's queries, keys and values. The next three follow it in one product.
    RecurrenceIn,
    RecurrenceGate,
    Strength,
    TimeStep,
    RecurrenceOut,
    Gate,
    Up,
    Down,
}

impl Role {
    /// The product that such a tensor is in.
    pub fn kind(self) -> MatrixKind {
        match self {
            Self::Table | Self::Head => MatrixKind::Vocabulary,
            Self::HeadTransform => MatrixKind::HeadTransform,
            Self::Qkv | Self::AttentionGate | Self::Query | Self::Key | Self::Value => {
                MatrixKind::Qkv
            }
            Self::RecurrenceIn | Self::RecurrenceGate | Self::Strength | Self::TimeStep => {
                MatrixKind::RecurrenceIn
            }
            Self::RecurrenceOut => MatrixKind::RecurrenceOut,
            Self::AttentionOut => MatrixKind::AttentionOut,
            Self::ConvolutionIn => MatrixKind::ConvolutionIn,
            Self::ConvolutionOut => MatrixKind::ConvolutionOut,
            Self::Gate => MatrixKind::Gate,
            Self::Up => MatrixKind::Up,
            Self::Down => MatrixKind::Down,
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
    /// Of a tensor that holds two matrices, the one that is meant. They take turns, after half of
    /// the last but one dimension.
    pub half: Option<usize>,
}

impl TensorSpec {
    pub(crate) fn new(name: String, dimensions: &[usize]) -> Self {
        let order = RowOrder::Same;
        let presence = Presence::Required;
        Self {
            name,
            dimensions: dimensions.to_vec(),
            order,
            presence,
            offset: 0.0,
            half: None,
        }
    }

    pub fn len(&self) -> usize {
        self.dimensions.iter().product()
    }

    /// For a matrix. Experts lie on top of each other.
    pub fn shape(&self) -> Shape {
        match self.dimensions[..] {
            [columns, rows] if self.order == RowOrder::Transposed => Shape { rows, columns },
            [ref outer @ .., columns] => Shape {
                rows: outer.iter().product::<usize>() >> u8::from(self.half.is_some()),
                columns,
            },
            [] => Shape {
                rows: 1,
                columns: 1,
            },
        }
    }
}

#[derive(Clone, Debug)]
pub enum Vector {
    /// One tensor, or several end to end.
    Stored(Vec<TensorSpec>),
    /// A bias that this family does not have.
    Zeros(usize),
    /// Negative numbers, of which a tensor has the logarithms without the sign.
    Logarithms(TensorSpec),
    /// Of the rotation's speeds, in a model whose GGUF file has them as a tensor. It is there if
    /// this file has it.
    Divisors(Option<TensorSpec>),
    /// An encoder's positions, and its token types.
    TypedPositions([TensorSpec; 2]),
}

impl Vector {
    pub fn tensors(&self) -> &[TensorSpec] {
        match self {
            Self::Stored(tensors) => tensors,
            Self::Logarithms(tensor) => std::slice::from_ref(tensor),
            Self::Divisors(divisors) => divisors.as_slice(),
            Self::TypedPositions(tensors) => tensors,
            Self::Zeros(_) => &[],
        }
    }

    pub fn len(&self, spec: &Spec) -> usize {
        match self {
            Self::Stored(tensors) => tensors.iter().map(TensorSpec::len).sum(),
            Self::Zeros(len) => *len,
            Self::Logarithms(tensor) => tensor.len(),
            Self::TypedPositions(_) => spec.sizes.context * spec.sizes.width,
            Self::Divisors(_) => {
                usize::from(spec.rotary_scaling.is_a_tensor()) * spec.sizes.head_width / 2
            }
        }
    }

    /// Its values, given a way to get a stored tensor's.
    pub fn values(
        &self,
        spec: &Spec,
        mut stored: impl FnMut(&TensorSpec) -> Vec<f32>,
    ) -> Result<Vec<f32>, Error> {
        match self {
            Self::Stored(tensors) => Ok(tensors
                .iter()
                .flat_map(|tensor| {
                    stored(tensor).into_iter().map(|value| {
                        if tensor.offset == 0.0 {
                            value
                        } else {
                            value + tensor.offset
                        }
                    })
                })
                .collect()),
            Self::Zeros(len) => Ok(vec![0.0; *len]),
            Self::Logarithms(tensor) => {
                // The bound keeps it finite.
                let negative = |log: f32| -f64::from(log.min(80.0)).exp() as f32;
                Ok(stored(tensor).into_iter().map(negative).collect())
            }
            Self::TypedPositions([positions, types]) => {
                let rows = stored(positions).split_off(positions.len() - self.len(spec));
                let types = stored(types);
                Ok(rows
                    .iter()
                    .zip(types[..spec.sizes.width].iter().cycle())
                    .map(|(row, kind)| row + kind)
                    .collect())
            }
            Self::Divisors(tensor) => {
                let computed = || {
                    spec.rotary_scaling.divisors(
                        spec.rotaries().first().map_or(1.0, |&(base, _)| base),
                        self.len(spec),
                    )
                };
                RotaryScaling::checked(tensor.as_ref().map_or_else(computed, stored))
            }
        }
    }
}
