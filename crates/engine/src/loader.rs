//! Turns the bytes of a weights file into a backend, quantizing tensor by tensor as they arrive.

use std::collections::HashMap;

use photofinish_protocol::{ModelFile, Precision};

use crate::calibration::Residual;
use crate::gpt2::{self, Needed};
use crate::safetensors::{Reader, Tensor, Visitor};
use crate::{Consumer, Decoder, Device, Error, Rows, Shape, Tokenizer, Weights, int8, math};

pub struct Loader<D: Device> {
    reader: Reader,
    parts: Parts<D>,
    decoder: Decoder,
}

impl<D: Device> Loader<D> {
    pub fn new(device: D, decoder: Decoder, precision: Precision) -> Self {
        let parts = Parts {
            device,
            precision,
            needed: gpt2::tensors(&decoder),
            roles: HashMap::new(),
            pending: Vec::new(),
            rows_written: 0,
            matrices: HashMap::new(),
            vectors: HashMap::new(),
            residual: None,
        };
        Self { reader: Reader::default(), parts, decoder }
    }

    pub async fn finish(self, tokenizer: &Tokenizer) -> Result<D::Backend, Error> {
        self.reader.finish()?;
        let Parts { device, needed, mut matrices, mut vectors, residual, pending, .. } = self.parts;
        drop(pending);
        let weights = needed.try_map(
            |leaf| matrices.remove(&leaf.name).ok_or_else(|| missing(leaf)),
            |leaf| vectors.remove(&leaf.name).ok_or_else(|| missing(leaf)),
        )?;
        let mut backend = device.assemble(self.decoder, weights)?;
        if let Some(residual) = residual {
            residual.calibrate(&mut backend, tokenizer).await?;
        }
        Ok(backend)
    }
}

impl<D: Device> Consumer for Loader<D> {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.reader.feed(bytes, &mut self.parts)
    }

    fn end(&mut self) -> Result<(), Error> {
        self.reader.finish()
    }
}

fn missing(needed: &Needed) -> Error {
    Error::bad_file(ModelFile::Weights, format!("it has no tensor {}, which config.json calls for", needed.name))
}

#[derive(Clone)]
enum Role {
    Matrix(Needed),
    Vector(Needed),
}

/// The tensors that have arrived.
struct Parts<D: Device> {
    device: D,
    precision: Precision,
    needed: Weights<Needed, Needed>,
    /// By index in the file.
    roles: HashMap<usize, Role>,
    /// The current tensor's values that the device does not have yet.
    pending: Vec<f32>,
    rows_written: usize,
    matrices: HashMap<String, D::Matrix>,
    vectors: HashMap<String, Vec<f32>>,
    residual: Option<Residual>,
}

impl<D: Device> Visitor for Parts<D> {
    fn plan(&mut self, tensors: &[Tensor]) -> Result<Vec<bool>, Error> {
        let mut indices: HashMap<&str, usize> =
            tensors.iter().enumerate().map(|(index, tensor)| (gpt2::canonical_name(&tensor.name), index)).collect();
        // Saving a tied model keeps the shared table under either of its two names.
        if let (None, Some(&index)) = (&self.needed.untied_head, indices.get("lm_head.weight")) {
            indices.entry(&self.needed.table.name).or_insert(index);
        }
        let find = |needed: &Needed| {
            let index = *indices.get(needed.name.as_str()).ok_or_else(|| missing(needed))?;
            let (name, found, wanted) = (&needed.name, &tensors[index].shape, &needed.dimensions);
            if !found.iter().copied().eq(wanted.iter().map(|&size| size as u64)) {
                let cause = format!("its tensor {name} has the shape {found:?}, but config.json calls for {wanted:?}");
                return Err(Error::bad_file(ModelFile::Weights, cause));
            }
            Ok((index, needed.clone()))
        };
        let (mut matrices, mut vectors) = (Vec::new(), Vec::new());
        self.needed.try_map(
            |leaf| find(leaf).map(|(index, leaf)| matrices.push((index, Role::Matrix(leaf)))),
            |leaf| find(leaf).map(|(index, leaf)| vectors.push((index, Role::Vector(leaf)))),
        )?;
        let next_layer = format!("h.{}.", self.needed.layers.len());
        if indices.keys().any(|name| name.starts_with(&next_layer)) {
            return Err(Error::bad_file(ModelFile::Weights, "it has more layers than config.json says"));
        }
        self.roles = matrices.into_iter().chain(vectors).collect();
        Ok((0..tensors.len()).map(|index| self.roles.contains_key(&index)).collect())
    }

    fn values(&mut self, index: usize, values: &[f32]) -> Result<(), Error> {
        let role = self.roles[&index].clone();
        let (Role::Matrix(needed) | Role::Vector(needed)) = &role;
        let largest = math::max_magnitude(values);
        if largest.is_nan() || largest > int8::MAX_WEIGHT {
            return Err(Error::bad_file(
                ModelFile::Weights,
                format!("its tensor {} holds the value {largest}", needed.name),
            ));
        }
        self.pending.extend_from_slice(values);
        let is_whole = self.pending.len() == needed.dimensions.iter().product::<usize>();
        match role {
            Role::Vector(needed) if is_whole => {
                self.vectors.insert(needed.name, self.pending.to_vec());
                self.pending.clear();
            }
            Role::Matrix(needed) if !needed.transposed => self.write_arrived_rows(&needed)?,
            Role::Matrix(needed) if is_whole => self.write_transposed(&needed)?,
            _ => {}
        }
        Ok(())
    }
}

impl<D: Device> Parts<D> {
    /// The token table is half of the model, so it goes to the device while it is still arriving.
    fn write_arrived_rows(&mut self, needed: &Needed) -> Result<(), Error> {
        let shape = Shape { rows: needed.dimensions[0], columns: needed.dimensions[1] };
        let mut pending = std::mem::take(&mut self.pending);
        while !pending.is_empty() {
            let batch = Rows::BATCH.min(shape.rows - self.rows_written) * shape.columns;
            if pending.len() < batch {
                break;
            }
            self.write_batch(needed, shape, &pending[..batch])?;
            pending.drain(..batch);
        }
        self.pending = pending;
        Ok(())
    }

    fn write_transposed(&mut self, needed: &Needed) -> Result<(), Error> {
        /// Columns per pass: a cache line of the output for each line of input.
        const STRIP: usize = 16;
        let shape = Shape { rows: needed.dimensions[1], columns: needed.dimensions[0] };
        let mut batch = Vec::new();
        for first in (0..shape.rows).step_by(Rows::BATCH) {
            batch.resize(Rows::BATCH.min(shape.rows - first) * shape.columns, 0.0);
            for (strip, stored) in self.pending.chunks(STRIP * shape.rows).enumerate() {
                for (row, values) in batch.chunks_mut(shape.columns).enumerate() {
                    for (column, value) in values[strip * STRIP..][..STRIP].iter_mut().enumerate() {
                        *value = stored[column * shape.rows + first + row];
                    }
                }
            }
            self.write_batch(needed, shape, &batch)?;
        }
        self.pending.clear();
        Ok(())
    }

    fn write_batch(&mut self, needed: &Needed, shape: Shape, values: &[f32]) -> Result<(), Error> {
        let mut matrix = match self.matrices.remove(&needed.name) {
            Some(matrix) => matrix,
            None => self.device.allocate(shape, self.precision)?,
        };
        match self.precision {
            Precision::F32 => self.device.write_rows(&mut matrix, self.rows_written, Rows::F32(values)),
            Precision::Int8 => {
                let blocks = int8::quantize(values);
                self.device.write_rows(&mut matrix, self.rows_written, Rows::Int8(&blocks));
                if needed.name == self.needed.head().name {
                    let residual = match &mut self.residual {
                        Some(residual) => residual,
                        empty => empty.insert(Residual::new(shape)?),
                    };
                    residual.write_rows(self.rows_written, values, &blocks);
                }
            }
        }
        self.matrices.insert(needed.name.clone(), matrix);
        self.rows_written = (self.rows_written + values.len() / shape.columns) % shape.rows;
        Ok(())
    }
}
