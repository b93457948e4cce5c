//! Turns the bytes of a weights file into a backend, quantizing tensor by tensor as they arrive.

use std::collections::HashMap;

use photofinish_protocol::{ModelFile, Precision};

use crate::calibration::Residual;
use crate::family::{self, Layout, Needed, Vector};
use crate::safetensors::{Reader, Tensor, Visitor};
use crate::{Consumer, Decoder, Device, Error, Rows, Shape, Tokenizer, int8, math};

pub struct Loader<D: Device> {
    reader: Reader,
    parts: Parts<D>,
    decoder: Decoder,
}

impl<D: Device> Loader<D> {
    pub fn new(device: D, decoder: Decoder, precision: Precision) -> Self {
        let deeper = family::layout(&Decoder { layers: decoder.layers + 1, ..decoder.clone() });
        let parts = Parts {
            device,
            precision,
            layout: family::layout(&decoder),
            beyond: deeper.layers[decoder.layers].down.matrix.name().to_owned(),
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
        let Parts { device, layout, mut matrices, mut vectors, residual, pending, .. } = self.parts;
        drop(pending);
        let weights = layout.try_map(
            |stack| matrices.remove(stack.name()).ok_or_else(|| missing(&stack.0[0])),
            |vector| vector.values(&self.decoder, |needed| vectors.remove(&needed.name).ok_or_else(|| missing(needed))),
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

/// Where a tensor's rows go.
#[derive(Clone)]
struct Place {
    matrix: String,
    shape: Shape,
    first_row: usize,
}

/// The tensors that have arrived.
struct Parts<D: Device> {
    device: D,
    precision: Precision,
    layout: Layout,
    /// A tensor that only a model with more layers would have.
    beyond: String,
    /// By index in the file. A vector has no place.
    roles: HashMap<usize, (Needed, Option<Place>)>,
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
            tensors.iter().enumerate().map(|(index, tensor)| (family::canonical_name(&tensor.name), index)).collect();
        // Saving a tied model keeps the shared table under either of its two names.
        if let (None, Some(&index)) = (&self.layout.untied_head, indices.get(family::HEAD)) {
            indices.entry(self.layout.table.name()).or_insert(index);
        }
        let find = |needed: &Needed| {
            let index = *indices.get(needed.name.as_str()).ok_or_else(|| missing(needed))?;
            let (name, found, wanted) = (&needed.name, &tensors[index].shape, &needed.dimensions);
            if !found.iter().copied().eq(wanted.iter().map(|&size| size as u64)) {
                let cause = format!("its tensor {name} has the shape {found:?}, but config.json calls for {wanted:?}");
                return Err(Error::bad_file(ModelFile::Weights, cause));
            }
            Ok(index)
        };
        let (mut matrices, mut vectors) = (Vec::new(), Vec::new());
        self.layout.try_map::<_, _, Error>(
            |stack| {
                let mut place = Place { matrix: stack.name().to_owned(), shape: stack.shape(), first_row: 0 };
                for needed in &stack.0 {
                    matrices.push((find(needed)?, (needed.clone(), Some(place.clone()))));
                    place.first_row += needed.shape().rows;
                }
                Ok(())
            },
            |vector| {
                if let Vector::Stored(needed) = vector {
                    vectors.push((find(needed)?, (needed.clone(), None)));
                }
                Ok(())
            },
        )?;
        if indices.contains_key(self.beyond.as_str()) {
            return Err(Error::bad_file(ModelFile::Weights, "it has more layers than config.json says"));
        }
        self.roles = matrices.into_iter().chain(vectors).collect();
        Ok((0..tensors.len()).map(|index| self.roles.contains_key(&index)).collect())
    }

    fn values(&mut self, index: usize, values: &[f32]) -> Result<(), Error> {
        let (needed, place) = self.roles[&index].clone();
        let largest = math::max_magnitude(values);
        if largest.is_nan() || largest > int8::MAX_WEIGHT {
            return Err(Error::bad_file(
                ModelFile::Weights,
                format!("its tensor {} holds the value {largest}", needed.name),
            ));
        }
        self.pending.extend_from_slice(values);
        let is_whole = self.pending.len() == needed.dimensions.iter().product::<usize>();
        match place {
            None if is_whole => {
                self.vectors.insert(needed.name, self.pending.to_vec());
                self.pending.clear();
            }
            Some(place) if !needed.transposed => self.write_arrived_rows(needed.shape(), &place)?,
            Some(place) if is_whole => self.write_transposed(needed.shape(), &place)?,
            _ => {}
        }
        Ok(())
    }
}

impl<D: Device> Parts<D> {
    /// How many of the current tensor's rows go to the device next.
    fn batch_rows(&self, shape: Shape, place: &Place) -> usize {
        (Rows::BATCH - (place.first_row + self.rows_written) % Rows::BATCH).min(shape.rows - self.rows_written)
    }

    /// A token table can be half of the model, so rows go to the device while their tensor is still arriving.
    fn write_arrived_rows(&mut self, shape: Shape, place: &Place) -> Result<(), Error> {
        let mut pending = std::mem::take(&mut self.pending);
        while let Some(batch) = pending.get(..self.batch_rows(shape, place) * shape.columns) {
            self.write_batch(shape, place, batch)?;
            pending.drain(..batch.len());
        }
        self.pending = pending;
        Ok(())
    }

    fn write_transposed(&mut self, shape: Shape, place: &Place) -> Result<(), Error> {
        /// Columns per pass: a cache line of the output for each line of input.
        const STRIP: usize = 16;
        let (mut batch, mut first) = (Vec::new(), 0);
        while first < shape.rows {
            batch.resize(self.batch_rows(shape, place) * shape.columns, 0.0);
            for (strip, stored) in self.pending.chunks(STRIP * shape.rows).enumerate() {
                for (row, values) in batch.chunks_mut(shape.columns).enumerate() {
                    for (column, value) in values[strip * STRIP..][..STRIP].iter_mut().enumerate() {
                        *value = stored[column * shape.rows + first + row];
                    }
                }
            }
            self.write_batch(shape, place, &batch)?;
            first += batch.len() / shape.columns;
        }
        self.pending.clear();
        Ok(())
    }

    fn write_batch(&mut self, shape: Shape, place: &Place, values: &[f32]) -> Result<(), Error> {
        let first_row = place.first_row + self.rows_written;
        let mut matrix = match self.matrices.remove(&place.matrix) {
            Some(matrix) => matrix,
            None => self.device.allocate(place.shape, self.precision)?,
        };
        match self.precision {
            Precision::F32 => self.device.write_rows(&mut matrix, first_row, Rows::F32(values)),
            Precision::Int8 => {
                let blocks = int8::quantize(values);
                self.device.write_rows(&mut matrix, first_row, Rows::Int8(&blocks));
                if place.matrix == self.layout.head().name() {
                    let residual = match &mut self.residual {
                        Some(residual) => residual,
                        empty => empty.insert(Residual::new(place.shape)?),
                    };
                    residual.write_rows(first_row, values, &blocks);
                }
            }
        }
        self.matrices.insert(place.matrix.clone(), matrix);
        self.rows_written = (self.rows_written + values.len() / shape.columns) % shape.rows;
        Ok(())
    }
}
