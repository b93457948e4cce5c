//! A plan gives each matrix of a model its format. A precision is the name that a user gives a
//! plan.

use photofinish_protocol::Precision;

use super::format::Format;
use super::matrix::Shape;
use crate::Error;
use crate::model::layout::Layout;
use crate::model::tensor::{MatrixId, Role, TensorSpec, Vector};
use crate::model::weights::Weights;

/// What a user asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub precision: Precision,
    /// Whether the token table and the value projections go under 8 bits with the rest, also where
    /// they would stay in int8.
    pub is_pure: bool,
}

impl From<Precision> for Recipe {
    fn from(precision: Precision) -> Self {
        Self {
            precision,
            is_pure: false,
        }
    }
}

impl Recipe {
    pub(crate) fn formats(
        self,
        layout: &Layout,
    ) -> impl Fn(MatrixId, &TensorSpec) -> Format + use<> {
        /// What a file may grow by for value projections in int8.
        const VALUES_SHARE: f64 = 0.03;
        let layers = Format::of(self.precision);
        let weights = |(_, tensor): &(MatrixId, TensorSpec)| {
            tensor.shape().rows as u64 * tensor.shape().columns as u64
        };
        let all = layout.total(weights, |_| 0);
        let is_mixed = self.precision.bits() < 8 && !self.is_pure;
        // In the catalog's models, a table of up to a quarter of the weights loses more in int4,
        // for its size, than the layers do. A larger one loses less, and in int8 would undo
        // much of the saving. In MXFP4, any table loses much.
        let is_worth_it = layers != Format::MXFP4 && 4 * weights(layout.projection()) > all;
        let table = if is_mixed && !is_worth_it {
            Format::Q8_0
        } else {
            layers
        };
        // Where heads share their values, that projection is small, and yet it gives much of the
        // KL.
        let values = layout.total(
            |matrix| {
                if matrix.0.role == Role::Value {
                    weights(matrix)
                } else {
                    0
                }
            },
            |_| 0,
        );
        let growth = values as f64 / all as f64
            * (Format::Q8_0.bytes(256) as f64 / layers.bytes(256) as f64 - 1.0);
        let keeps_values = is_mixed && layers != Format::MXFP4 && growth <= VALUES_SHARE;
        move |id, tensor| {
            let wanted = match id.role {
                // A masked model's small matrix before the projection is not calibrated.
                Role::HeadTransform if layers.is_under_8_bits() => Format::Q8_0,
                Role::Table | Role::Head | Role::HeadTransform => table,
                // These have a row for each head, and an error in one reaches the whole head.
                Role::AttentionGate | Role::Strength | Role::TimeStep if is_mixed => Format::Q8_0,
                Role::Value if keeps_values => Format::Q8_0,
                _ => layers,
            };
            // GGUF has no partial blocks. Of the formats in blocks of 32, Q5_1 is the one with six
            // bits for a weight.
            let formats = [
                wanted,
                if wanted == Format::Q6_K {
                    Format::Q5_1
                } else {
                    wanted
                },
            ];
            formats
                .into_iter()
                .find(|format| tensor.shape().columns.is_multiple_of(format.block()))
                .unwrap_or(Format::F16)
        }
    }
}

impl Format {
    /// That of the layers' matrices in this precision.
    pub fn of(precision: Precision) -> Self {
        match precision {
            Precision::F32 => Self::F32,
            Precision::F16 => Self::F16,
            Precision::Bf16 => Self::BF16,
            Precision::Int8 => Self::Q8_0,
            Precision::Int4 => Self::Q4_0,
            Precision::Mxfp4 => Self::MXFP4,
            Precision::Int5 => Self::Q5_0,
            Precision::Int6 => Self::Q6_K,
        }
    }

    /// The precision that a file mostly in this format is in. A coded format tells none, since
    /// other programs' mixes use it too.
    pub fn precision(self) -> Option<Precision> {
        Precision::ALL
            .into_iter()
            .find(|&precision| Self::of(precision) == self && self.coding().is_none())
    }
}

/// Tensors that lie on top of each other in one matrix of a backend.
#[derive(Clone, Debug)]
pub(crate) struct Band {
    pub tensors: Vec<TensorSpec>,
    pub format: Format,
    /// What it is loaded in. Where that is not its format, it is measured there and then rounded.
    pub loaded_as: Format,
}

impl Band {
    pub fn name(&self) -> &str {
        &self.tensors[0].name
    }

    pub fn shape(&self) -> Shape {
        Shape {
            rows: self.tensors.iter().map(|tensor| tensor.shape().rows).sum(),
            ..self.tensors[0].shape()
        }
    }
}

pub struct Plan(pub(crate) Weights<Band, Vector>);

impl Plan {
    /// `choose` gives each matrix its format. `stored` gives the format that a file has it in,
    /// where that is known.
    pub(crate) fn new(
        layout: &Layout,
        choose: &dyn Fn(MatrixId, &TensorSpec) -> Format,
        stored: &dyn Fn(&TensorSpec) -> Option<Format>,
    ) -> Result<Self, Error> {
        let band = |(id, tensor): &(MatrixId, TensorSpec)| {
            let format = choose(*id, tensor);
            let columns = tensor.shape().columns;
            if !columns.is_multiple_of(format.block()) {
                return Err(Error::Unsupported(format!(
                    "{format} in rows of {columns} ({})",
                    tensor.name
                )));
            }
            let is_measured = format.is_calibrated() && stored(tensor) != Some(format);
            Ok(Band {
                tensors: vec![tensor.clone()],
                format,
                loaded_as: if is_measured { Format::Q8_0 } else { format },
            })
        };
        let mut bands = layout.try_map(band, |vector| Ok(vector.clone()))?;
        // Neighbours in one format are one product, if the later one starts a backend's panel.
        const PANEL_ROWS: usize = 8;
        for (_, linear) in bands
            .layers
            .iter_mut()
            .flat_map(|layer| layer.linears_mut())
        {
            linear.matrices.dedup_by(|next, band| {
                let is_alike = (next.format, next.loaded_as) == (band.format, band.loaded_as)
                    && band.shape().rows.is_multiple_of(PANEL_ROWS);
                if is_alike {
                    band.tensors.append(&mut next.tensors);
                }
                is_alike
            });
        }
        Ok(Self(bands))
    }

    pub(crate) fn bands(&self) -> Vec<&Band> {
        self.0.leaves().0
    }

    /// Whether the model is first loaded in int8, and measured there, to find its narrower weights.
    pub(crate) fn is_narrowed(&self) -> bool {
        self.bands()
            .iter()
            .any(|band| band.loaded_as != band.format)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::families::read_config;

    /// Of the table, the queries, the values and the feed-forward block's result.
    fn formats(sizes: &str, precision: Precision, is_pure: bool) -> [Format; 4] {
        let config = format!(
            r#"{{"model_type": "llama", "vocab_size": 49152, "tie_word_embeddings": true, {sizes}}}"#
        );
        let (family, spec, _) = read_config(config.as_bytes()).unwrap();
        let layout = family.checkpoint_names.layout(&spec);
        let choose = Recipe { precision, is_pure }.formats(&layout);
        [Role::Table, Role::Query, Role::Value, Role::Down].map(|role| {
            let (id, tensor) = layout
                .leaves()
                .0
                .into_iter()
                .find(|matrix| matrix.0.role == role)
                .unwrap();
            choose(*id, tensor)
        })
    }

    #[test]
    fn values_stay_in_int8_where_that_costs_little_and_int6_fits_its_rows() {
        use Format::*;
        let all = r#""hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9"#;
        let shared = &format!(r#"{all}, "num_key_value_heads": 3"#);
        assert_eq!(
            formats(shared, Precision::Int4, false),
            [Q8_0, Q4_0, Q8_0, Q4_0]
        );
        assert_eq!(formats(shared, Precision::Int4, true), [Q4_0; 4]);
        assert_eq!(
            formats(all, Precision::Int4, false),
            [Q8_0, Q4_0, Q4_0, Q4_0]
        );
        assert_eq!(
            formats(shared, Precision::Int6, false),
            [Q8_0, Q5_1, Q8_0, Q6_K]
        );
        assert_eq!(
            formats(shared, Precision::Mxfp4, false),
            [Q8_0, MXFP4, MXFP4, MXFP4]
        );
    }
}
