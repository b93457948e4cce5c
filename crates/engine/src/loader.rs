//! Puts the tensors of weight files on a device, converting them as they arrive.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use photofinish_protocol::Precision;

use crate::blocks::int8;
use crate::calibration::Residual;
use crate::encoding::Encoding;
use crate::layout::{Layout, Needed, Order, Stack};
use crate::matrix::Matrix;
use crate::tensors::{Header, Parser, Reader, Tensor, Visitor};
use crate::{Consumer, Decoder, Device, Error, Rows, Shape, family, math};

/// Where a tensor's rows go.
#[derive(Clone)]
struct Place {
    matrix: String,
    shape: Shape,
    precision: Precision,
    first_row: usize,
}

/// A tensor of the file that is being read. A vector has no place.
struct Role {
    needed: Needed,
    place: Option<Place>,
    encoding: Encoding,
}

pub struct Loader<'a, D: Device> {
    device: D,
    decoder: &'a Decoder,
    layout: Layout,
    /// The tensors that no file has offered yet, by name.
    awaited: HashMap<String, (Needed, Option<Place>)>,
    has_listing: bool,
    file: String,
    /// By index in the file.
    roles: HashMap<usize, Role>,
    /// The current tensor's bytes that the device does not have yet.
    pending: Vec<u8>,
    rows_written: usize,
    matrices: HashMap<String, D::Matrix>,
    vectors: HashMap<String, Vec<f32>>,
    residual: Option<Residual>,
}

impl<'a, D: Device> Loader<'a, D> {
    pub fn new(device: D, decoder: &'a Decoder, layout: Layout, precision: impl Fn(&Stack) -> Precision) -> Self {
        let (matrices, vectors) = layout.leaves();
        let vectors = vectors.into_iter().flat_map(|vector| vector.tensors());
        let mut awaited: HashMap<_, _> = vectors.map(|needed| (needed.name.clone(), (needed.clone(), None))).collect();
        for stack in matrices {
            let mut place =
                Place { matrix: stack.name().into(), shape: stack.shape(), precision: precision(stack), first_row: 0 };
            for needed in &stack.0 {
                awaited.insert(needed.name.clone(), (needed.clone(), Some(place.clone())));
                place.first_row += needed.shape().rows;
            }
        }
        Self {
            device,
            decoder,
            layout,
            awaited,
            has_listing: false,
            file: String::new(),
            roles: HashMap::new(),
            pending: Vec::new(),
            rows_written: 0,
            matrices: HashMap::new(),
            vectors: HashMap::new(),
            residual: None,
        }
    }

    /// Checks the names of all tensors, over all shards, before any data. `file` is where they are listed.
    pub fn check_listing<'n>(&mut self, file: &str, names: impl Iterator<Item = &'n String>) -> Result<(), Error> {
        let mut names: HashSet<&str> = names.map(|name| family::canonical_name(name)).collect();
        // Saving a tied model keeps the shared table under either of its two names.
        let table = self.layout.table.name();
        if self.decoder.tied && names.contains(family::HEAD) && names.insert(table) {
            let alias = self.awaited.remove(table).map(|tensor| (family::HEAD.to_owned(), tensor));
            self.awaited.extend(alias);
        }
        if let Some(needed) = self.layout.tensors().find(|one| !one.is_optional && !names.contains(&one.name[..])) {
            return Err(missing(file, needed));
        }
        let deeper = family::layout(&Decoder { layers: self.decoder.layers + 1, ..self.decoder.clone() });
        if names.contains(deeper.layers[self.decoder.layers].down.matrix.name()) {
            return Err(Error::bad_file(file, "it has more layers than the model's config says"));
        }
        self.has_listing = true;
        Ok(())
    }

    /// What takes the bytes of one file.
    pub fn consumer(&mut self, file: &str, parse: Parser<Header>) -> impl Consumer {
        file.clone_into(&mut self.file);
        (Reader::new(file, parse), self)
    }

    /// The backend, and what rounding to int8 took from its vocabulary projection.
    pub fn finish(self) -> Result<(D::Backend, Option<Residual>), Error> {
        let Self { device, decoder, layout, file, mut matrices, mut vectors, residual, awaited, pending, .. } = self;
        drop(pending);
        if let Some((needed, _)) = awaited.values().find(|(needed, _)| !needed.is_optional) {
            return Err(missing(&file, needed));
        }
        let mut stored = |needed: &Needed| Ok(vectors.remove(&needed.name).unwrap_or_else(|| vec![0.0; needed.len()]));
        let weights = layout.try_map(
            |stack| matrices.remove(stack.name()).ok_or_else(|| missing(&file, &stack.0[0])),
            |vector| vector.values(decoder, &mut stored),
        )?;
        Ok((device.assemble(decoder.clone(), weights)?, residual))
    }

    /// How many of the current tensor's rows go to the device next.
    fn batch_rows(&self, shape: Shape, place: &Place) -> usize {
        (Rows::BATCH - (place.first_row + self.rows_written) % Rows::BATCH).min(shape.rows - self.rows_written)
    }

    /// Passes on as much of `pending` as can be.
    fn take(&mut self, Role { needed, place, encoding }: &Role, pending: &mut Vec<u8>) -> Result<(), Error> {
        let (block_weights, block_bytes) = encoding.block();
        let is_whole = pending.len() == (needed.len() / block_weights).saturating_mul(block_bytes);
        if !is_whole && (place.is_none() || needed.order != Order::Same) {
            return Ok(());
        }
        if let Order::Paired(_) = needed.order {
            let rows: Vec<_> = pending.chunks(pending.len() / needed.dimensions[0]).collect();
            *pending = (0..rows.len()).flat_map(|row| rows[needed.order.stored_row(row)]).copied().collect();
        }
        let Some(place) = place else {
            self.vectors.insert(needed.name.clone(), self.decode(needed, *encoding, &std::mem::take(pending))?);
            return Ok(());
        };
        // A token table can be half of the model, so rows go to the device while their tensor is still arriving.
        let (shape, mut rest) = (needed.shape(), &pending[..]);
        let row_bytes = shape.columns / block_weights * block_bytes;
        while let Some(batch) = rest.split_off(..self.batch_rows(shape, place) * row_bytes) {
            let rows = self.rows_written..self.rows_written + batch.len() / row_bytes;
            let batch = match needed.order {
                Order::Transposed if block_bytes == 2 => &transposed::<2>(pending, shape, rows),
                Order::Transposed => &transposed::<4>(pending, shape, rows),
                _ => batch,
            };
            self.write_batch(needed, place, *encoding, batch)?;
        }
        pending.drain(..pending.len() - rest.len());
        Ok(())
    }

    fn decode(&self, needed: &Needed, encoding: Encoding, bytes: &[u8]) -> Result<Vec<f32>, Error> {
        let mut values = Vec::new();
        encoding.decode(bytes, &mut values);
        match math::max_magnitude(&values) {
            ..=int8::MAX_WEIGHT => Ok(values),
            largest => {
                Err(Error::bad_file(&self.file, format!("its tensor {} holds the value {largest}", needed.name)))
            }
        }
    }

    fn write_batch(&mut self, needed: &Needed, place: &Place, encoding: Encoding, bytes: &[u8]) -> Result<(), Error> {
        let (first_row, columns) = (place.first_row + self.rows_written, place.shape.columns);
        let batch = if encoding == Encoding::Native(place.precision) {
            let copy = Matrix::of_bytes(bytes, columns, place.precision)?;
            if !copy.is_sound() {
                self.decode(needed, encoding, bytes)?;
            }
            copy
        } else {
            let values = self.decode(needed, encoding, bytes)?;
            let rounded = Matrix::quantize(&values, &vec![1.0; columns], place.precision)?;
            if place.precision == Precision::Int8 && place.matrix == self.layout.head().name() {
                let residual = match &mut self.residual {
                    Some(residual) => residual,
                    empty => empty.insert(Residual::new(place.shape)?),
                };
                residual.write_rows(first_row, values, &rounded);
            }
            rounded
        };
        let rows = batch.shape.rows;
        let mut matrix = match self.matrices.remove(&place.matrix) {
            Some(matrix) => matrix,
            None => self.device.allocate(place.shape, place.precision)?,
        };
        self.device.write_rows(&mut matrix, first_row, batch.rows(0..rows));
        self.matrices.insert(place.matrix.clone(), matrix);
        self.rows_written = (self.rows_written + rows) % needed.shape().rows;
        Ok(())
    }
}

fn missing(file: &str, needed: &Needed) -> Error {
    Error::bad_file(file, format!("it has no tensor {}, which the model's config calls for", needed.name))
}

/// Some rows of a matrix that is stored as `[columns, rows]`, in values of `N` bytes.
fn transposed<const N: usize>(bytes: &[u8], shape: Shape, rows: Range<usize>) -> Vec<u8> {
    /// Columns per pass: a cache line of the output for each line of input.
    const STRIP: usize = 16;
    let mut out = vec![[0; N]; rows.len() * shape.columns];
    for (strip, stored) in bytes.as_chunks::<N>().0.chunks(STRIP * shape.rows).enumerate() {
        for (row, values) in rows.clone().zip(out.chunks_mut(shape.columns)) {
            for (column, value) in values[strip * STRIP..][..STRIP].iter_mut().enumerate() {
                *value = stored[column * shape.rows + row];
            }
        }
    }
    out.into_flattened()
}

impl<D: Device> Visitor for Loader<'_, D> {
    fn plan(&mut self, tensors: &[Tensor]) -> Result<(), Error> {
        if !self.has_listing {
            self.check_listing(&self.file.clone(), tensors.iter().map(|tensor| &tensor.name))?;
        }
        self.roles.clear();
        for (index, tensor) in tensors.iter().enumerate() {
            let Some((needed, place)) = self.awaited.remove(family::canonical_name(&tensor.name)) else { continue };
            let (name, found, wanted) = (&needed.name, &tensor.shape, &needed.dimensions);
            if !found.iter().copied().eq(wanted.iter().map(|&size| size as u64)) {
                let cause =
                    format!("its tensor {name} has the shape {found:?}, but the model's config calls for {wanted:?}");
                return Err(Error::bad_file(&self.file, cause));
            }
            let encoding = tensor.encoding()?;
            if wanted.len() == 1 && encoding.precision() != Precision::F32 {
                return Err(Error::Unsupported(format!("quantized vectors ({name})")));
            }
            self.roles.insert(index, Role { needed, place, encoding });
        }
        Ok(())
    }

    fn data(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        let Some(role) = self.roles.remove(&index) else { return Ok(()) };
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        self.take(&role, &mut pending)?;
        self.pending = pending;
        self.roles.insert(index, role);
        Ok(())
    }
}

impl<V: Visitor> Consumer for (Reader, &mut V) {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.0.feed(bytes, self.1)
    }

    fn end(&mut self) -> Result<(), Error> {
        self.0.end(self.1)
    }
}
