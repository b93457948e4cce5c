//! Writes a model with fewer layers than its teacher as a folder in Hugging Face layout.

use std::borrow::Cow;
use std::collections::HashMap;

use photofinish_protocol::ModelFile;
use safetensors::{Dtype, View};
use serde_json::{Map, Value};

use super::source::{Files, read_extra, read_whole};
use crate::matrix::Matrix;
use crate::model::layout::TensorRows;
use crate::model::names::Names;
use crate::model::order::RowOrder;
use crate::model::tensor::{Presence, Role, TensorSpec};
use crate::{Description, Error, Spec, Weights};

const COPIED_IF_THERE: [ModelFile; 5] = [
    ModelFile::TokenizerConfig,
    ModelFile::Template,
    ModelFile::GenerationConfig,
    ModelFile::SpecialTokens,
    ModelFile::AddedTokens,
];

/// Why the model can have no student of so many layers.
fn refusal(teacher: &Description, layers: usize) -> Option<String> {
    if teacher.gguf.is_some() {
        let original = teacher.quantized().and_then(|file| file.source_model);
        let original = original.map_or(String::new(), |name| format!(", which is {name}"));
        return Some(format!(
            "A GGUF file cannot be a teacher, since it lacks the config and the tokenizer that a \
             student’s folder needs. Choose its original{original}."
        ));
    }
    let all = teacher.spec.layers.len();
    if all == 1 {
        let cause = "This model has only one layer, so a student cannot have fewer.";
        return Some(format!("{cause} Choose another model."));
    }
    let most = all - 1;
    (!(1..=most).contains(&layers)).then(|| {
        format!(
            "The teacher has {all} layers, so a student can have from 1 to {most}, and not \
             {layers}."
        )
    })
}

/// All of a student's folder but its weights.
pub struct Checkpoint {
    names: &'static Names,
    config: Map<String, Value>,
    /// The tokenizer's files and the like, as the teacher has them.
    copies: Vec<(&'static str, Vec<u8>)>,
}

/// A tensor of the file: the values of its parts, which are made only as it is written.
struct Stored<'a> {
    spec: &'a TensorSpec,
    parts: Vec<Box<dyn Fn() -> Vec<f32> + 'a>>,
}

impl View for Stored<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.spec.dimensions
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let values: Vec<f32> = self.parts.iter().flat_map(|part| part()).collect();
        let shape = self.spec.shape();
        let value = |at: usize| match self.spec.order {
            RowOrder::Transposed => values[at % shape.rows * shape.columns + at / shape.rows],
            _ => values[at] - self.spec.offset,
        };
        (0..values.len())
            .flat_map(|at| value(at).to_le_bytes())
            .collect()
    }

    fn data_len(&self) -> usize {
        4 * self.spec.len()
    }
}

impl Description {
    /// Fails for a mixture of experts and for a recurrent model.
    pub fn check_trainable(&self) -> Result<(), Error> {
        let cause = if self.spec.layers.iter().any(|layer| layer.has_experts()) {
            "is a mixture of experts, and only dense models can be trained"
        } else if self.spec.is_recurrent() {
            "has recurrent layers, which cannot be trained here"
        } else {
            return self.check_gguf();
        };
        let title = self.family.title;
        Err(Error::Unmade(format!(
            "A {title} model {cause}. Choose another model."
        )))
    }

    /// Which vectors of a lane with this spec every program reads, in the order of
    /// `Weights::leaves`. Only those may learn.
    pub fn own_vectors(&self, spec: &Spec) -> Vec<bool> {
        let is_own = |tensors: &[TensorSpec]| {
            tensors
                .first()
                .is_some_and(|tensor| tensor.presence == Presence::Required)
        };
        self.family
            .checkpoint_names
            .layout(spec)
            .leaves()
            .1
            .into_iter()
            .map(|vector| is_own(vector.tensors()))
            .collect()
    }
}

impl Checkpoint {
    /// It fails unless the teacher can have a student with this many layers.
    pub async fn read(
        teacher: &Description,
        files: &mut impl Files,
        layers: usize,
    ) -> Result<Self, Error> {
        teacher.spec.check_causal("be trained here")?;
        teacher.check_trainable()?;
        if let Some(refusal) = refusal(teacher, layers) {
            return Err(Error::Unmade(refusal));
        }
        let parse = |bytes: &[u8]| {
            serde_json::from_slice(bytes)
                .map_err(|cause| Error::unparsed(ModelFile::Config, bytes, cause))
        };
        let config = read_whole(files, ModelFile::Config, parse).await?;
        let copy = |bytes: &[u8]| Ok(bytes.to_vec());
        let tokenizer = read_whole(files, ModelFile::Tokenizer, copy).await?;
        let mut copies = vec![(ModelFile::Tokenizer.name(), tokenizer)];
        for file in COPIED_IF_THERE {
            if let Some(bytes) = read_extra(files, (file, ModelFile::Tokenizer), copy).await? {
                copies.push((file.name(), bytes));
            }
        }
        Ok(Self {
            names: &teacher.family.checkpoint_names,
            config,
            copies,
        })
    }

    /// The files beside the weights, by name. `student` is the spec of the teacher's lane,
    /// shortened.
    pub fn files(&self, student: &Spec) -> Vec<(&'static str, Vec<u8>)> {
        let mut config = self.config.clone();
        let layers = student.layers.len();
        config.insert(self.names.layer_count.into(), layers.into());
        for (key, value) in &mut config {
            match (&key[..], value) {
                ("layer_types" | "layers_block_type" | "no_rope_layers", Value::Array(kinds)) => {
                    kinds.truncate(layers)
                }
                ("full_attn_idxs", Value::Array(indices)) => {
                    indices.retain(|index| index.as_u64() < Some(layers as u64))
                }
                ("dtype" | "torch_dtype", value) => *value = "float32".into(),
                ("tie_embedding", value) => *value = student.is_tied().into(),
                _ => {}
            }
        }
        config.insert("tie_word_embeddings".into(), student.is_tied().into());
        let config = (
            ModelFile::Config.name(),
            format!("{:#}\n", Value::Object(config)).into_bytes(),
        );
        self.copies.iter().cloned().chain([config]).collect()
    }

    /// `model.safetensors`. Each product of `weights` has one band.
    pub fn weights(&self, student: &Spec, weights: &Weights<Matrix>) -> Result<Vec<u8>, Error> {
        let layout = self.names.layout(student);
        let (_, stored_vectors) = layout.leaves();
        let (_, vectors) = weights.leaves();
        let mut tensors: HashMap<String, Stored> = HashMap::new();
        let mut add = |name, spec, part| {
            tensors
                .entry(name)
                .or_insert(Stored {
                    spec,
                    parts: Vec::new(),
                })
                .parts
                .push(part)
        };
        for TensorRows {
            role,
            tensor,
            band,
            rows,
        } in layout.rows_in(weights)?
        {
            let prefix = if role == Role::Head {
                ""
            } else {
                self.names.prefix
            };
            add(
                format!("{prefix}{}", tensor.name),
                tensor,
                Box::new(move || band.values(rows.clone())),
            );
        }
        for (stored, vector) in stored_vectors.into_iter().zip(vectors) {
            let mut rest = &vector[..];
            for tensor in stored.tensors() {
                let values = rest.split_off(..tensor.len()).unwrap_or_default();
                if tensor.presence == Presence::Required || values.iter().any(|&value| value != 0.0)
                {
                    add(
                        format!("{}{}", self.names.prefix, tensor.name),
                        tensor,
                        Box::new(move || values.to_vec()),
                    );
                }
            }
        }
        safetensors::serialize(tensors, Some([("format".into(), "pt".into())].into())).map_err(
            |cause| {
                Error::Unmade(format!(
                    "The student cannot be written ({cause}). Choose fewer layers."
                ))
            },
        )
    }
}
