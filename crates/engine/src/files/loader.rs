//! Turns the tensors of weight files into the rows of a plan's matrices, as they arrive.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use half::f16;
use sha2::{Digest, Sha256};

use super::tensors::{Header, Parser, Reader, Tensor, Visitor};
use crate::blocks::int8;
use crate::matrix::Matrix;
use crate::model::names::Names;
use crate::model::order::RowOrder;
use crate::model::tensor::{Presence, TensorSpec};
use crate::quant::calibration::Residual;
use crate::{Consumer, Error, Format, Plan, Rows, Shape, Spec, math};

/// Where a tensor's rows go.
#[derive(Clone, Copy)]
struct Destination {
    /// Its index among the plan's bands.
    band: usize,
    is_head: bool,
    shape: Shape,
    format: Format,
    first_row: usize,
}

/// What a tensor is needed for. A vector has no destination.
type Use = (TensorSpec, Option<Destination>);

/// A tensor of the file that is being read, or one of its halves.
struct Incoming {
    wanted: TensorSpec,
    destination: Option<Destination>,
    format: Format,
    /// Its bytes that the device does not have yet.
    pending: Vec<u8>,
    rows_written: usize,
}

/// Takes a band's index, the first row of a batch, and its rows.
pub type WriteRows<'a> = &'a mut dyn FnMut(usize, usize, Rows<'_>) -> Result<(), Error>;

pub struct Loader<'a> {
    write: WriteRows<'a>,
    spec: &'a Spec,
    names: &'a Names,
    plan: &'a Plan,
    /// The tensors that no file has offered yet, by name.
    awaited: HashMap<String, Vec<Use>>,
    has_listing: bool,
    file: String,
    /// By index in the file: the bytes that have come, and what takes them.
    incoming: Vec<(u64, Vec<Incoming>)>,
    /// By tensor. It can start with those that a file keeps elsewhere.
    pub vectors: HashMap<String, Vec<f32>>,
    residual: Option<Residual>,
    /// Where a tied model stores its table under both names: each name, its index in the current
    /// file, and its bytes' hash.
    twins: Vec<(String, Option<usize>, Sha256)>,
}

/// Checkpoints differ in whether their names have a prefix, and early ones of BERT in what they
/// call a norm's tensors.
fn canonical_name(name: &str) -> String {
    let mut name = name;
    for prefix in [
        "distilbert.",
        "bert.",
        "roberta.",
        "transformer.",
        "model.",
        "language_model.",
    ] {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    name.replace("LayerNorm.gamma", "LayerNorm.weight")
        .replace("LayerNorm.beta", "LayerNorm.bias")
}

impl<'a> Loader<'a> {
    pub fn new(write: WriteRows<'a>, spec: &'a Spec, names: &'a Names, plan: &'a Plan) -> Self {
        let (bands, vectors) = plan.0.leaves();
        let vectors = vectors.into_iter().flat_map(|vector| vector.tensors());
        let mut awaited: HashMap<_, _> = vectors
            .map(|wanted| (wanted.name.clone(), vec![(wanted.clone(), None)]))
            .collect();
        for (index, band) in bands.into_iter().enumerate() {
            let is_head = !spec.gives_states() && band.name() == plan.0.projection().name();
            let mut destination = Destination {
                band: index,
                is_head,
                shape: band.shape(),
                format: band.loaded_as,
                first_row: 0,
            };
            for wanted in &band.tensors {
                awaited
                    .entry(wanted.name.clone())
                    .or_default()
                    .push((wanted.clone(), Some(destination)));
                destination.first_row += wanted.shape().rows;
            }
        }
        Self {
            write,
            spec,
            names,
            plan,
            awaited,
            has_listing: false,
            file: String::new(),
            incoming: Vec::new(),
            vectors: HashMap::new(),
            residual: None,
            twins: Vec::new(),
        }
    }

    /// Checks the names of all tensors, over all shards, before any data. `file` is where they are
    /// listed.
    pub fn check_listing<'n>(
        &mut self,
        file: &str,
        listed: impl Iterator<Item = &'n String>,
    ) -> Result<(), Error> {
        let mut listed: HashSet<String> = listed.map(|name| canonical_name(name)).collect();
        // Saving a tied model keeps the shared table under either of its two names.
        let table = self.plan.0.table.name();
        let head = format!("{}.weight", self.names.head);
        if self.spec.is_tied() && listed.contains(&head[..]) {
            if listed.insert(table.to_owned()) {
                let alias = self.awaited.remove(table).map(|tensor| (head, tensor));
                self.awaited.extend(alias);
            } else {
                self.twins = [table.to_owned(), head]
                    .map(|name| (name, None, Sha256::new()))
                    .into();
            }
        }
        let is_missing = |one: &&TensorSpec| {
            one.presence == Presence::Required && !listed.contains(&one.name[..])
        };
        if let Some(wanted) = self.names.layout(self.spec).tensors().find(is_missing) {
            return Err(missing(file, wanted));
        }
        if listed.contains(
            &format!(
                "{}.weight",
                self.names
                    .in_layer(self.spec.layers.len(), self.names.mixer_norm)
            )[..],
        ) {
            return Err(Error::bad_file(
                file,
                "it has more layers than the model's config says",
            ));
        }
        self.has_listing = true;
        Ok(())
    }

    /// What takes the bytes of one file.
    pub fn consumer(&mut self, file: &str, parse: Parser<Header>) -> impl Consumer {
        file.clone_into(&mut self.file);
        (Reader::new(file, parse), self)
    }

    /// The plan's vectors in order, and what rounding to int8 took from the vocabulary projection.
    pub fn finish(self) -> Result<(Vec<Vec<f32>>, Option<Residual>), Error> {
        let Self {
            spec,
            plan,
            file,
            mut vectors,
            residual,
            awaited,
            twins,
            ..
        } = self;
        if twins
            .into_iter()
            .map(|twin| twin.2.finalize())
            .collect::<HashSet<_>>()
            .len()
            > 1
        {
            return Err(Error::HeadNotTied);
        }
        if let Some((wanted, _)) = awaited
            .values()
            .flatten()
            .find(|(wanted, _)| wanted.presence == Presence::Required)
        {
            return Err(missing(&file, wanted));
        }
        let mut stored = |wanted: &TensorSpec| {
            vectors
                .remove(&wanted.name)
                .unwrap_or_else(|| vec![0.0; wanted.len()])
        };
        let vectors = plan
            .0
            .leaves()
            .1
            .into_iter()
            .map(|vector| vector.values(spec, &mut stored));
        Ok((vectors.collect::<Result<_, _>>()?, residual))
    }

    /// Passes on as much of `pending` as can be.
    fn take(&mut self, incoming: &mut Incoming) -> Result<(), Error> {
        let Incoming {
            wanted,
            destination,
            format,
            pending,
            ..
        } = incoming;
        let is_needed_whole = destination.is_none() || wanted.order != RowOrder::Same;
        if is_needed_whole && pending.len() != format.bytes(wanted.len()) {
            return Ok(());
        }
        if !matches!(wanted.order, RowOrder::Same | RowOrder::Transposed) {
            let rows = wanted.dimensions[0];
            *pending = wanted.order.arrange(pending, rows, wanted.len() / rows);
        }
        if let Some(destination) = *destination {
            return self.write_rows(incoming, destination);
        }
        let values = self.decode(wanted, *format, &std::mem::take(pending))?;
        self.vectors.insert(wanted.name.clone(), values);
        Ok(())
    }

    /// A token table can be half of the model, so rows go to the device while their tensor is still
    /// arriving.
    fn write_rows(
        &mut self,
        incoming: &mut Incoming,
        destination: Destination,
    ) -> Result<(), Error> {
        let Incoming {
            wanted,
            format,
            pending,
            rows_written,
            ..
        } = incoming;
        let shape = wanted.shape();
        let row_bytes = format.bytes(shape.columns);
        let mut rest = &pending[..];
        while *rows_written < shape.rows {
            let first_row = destination.first_row + *rows_written;
            let room = Rows::BATCH - first_row % Rows::BATCH;
            let rows = *rows_written..shape.rows.min(*rows_written + room);
            let Some(batch) = rest.split_off(..rows.len() * row_bytes) else {
                break;
            };
            *rows_written = rows.end;
            let batch = match (wanted.order, format.block_bytes()) {
                (RowOrder::Transposed, 2) => &transposed::<2>(pending, shape, rows),
                (RowOrder::Transposed, _) => &transposed::<4>(pending, shape, rows),
                _ => batch,
            };
            let place = Destination {
                first_row,
                ..destination
            };
            self.write_batch(wanted, &place, *format, batch)?;
        }
        if *rows_written == shape.rows {
            *pending = Vec::new();
        } else {
            pending.drain(..pending.len() - rest.len());
        }
        Ok(())
    }

    fn decode(&self, wanted: &TensorSpec, format: Format, bytes: &[u8]) -> Result<Vec<f32>, Error> {
        let mut values = Vec::new();
        format.decode(bytes, &mut values);
        match math::max_magnitude(&values) {
            ..=int8::MAX_WEIGHT => Ok(values),
            largest => Err(Error::bad_file(
                &self.file,
                format!("its tensor {} holds the value {largest}", wanted.name),
            )),
        }
    }

    fn write_batch(
        &mut self,
        wanted: &TensorSpec,
        destination: &Destination,
        format: Format,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let first_row = destination.first_row;
        let columns = destination.shape.columns;
        let batch = if format == destination.format {
            let copy = Matrix::of_bytes(bytes, columns, destination.format)?;
            if !copy.is_sound() {
                self.decode(wanted, format, bytes)?;
            }
            copy
        } else {
            let values = self.decode(wanted, format, bytes)?;
            if destination.format == Format::F16 && math::max_magnitude(&values) > f16::MAX.to_f32()
            {
                return Err(Error::BeyondF16(wanted.name.clone()));
            }
            let rounded = Matrix::quantize(&values, &vec![1.0; columns], destination.format)?;
            if destination.format == Format::Q8_0 && destination.is_head {
                let residual = match &mut self.residual {
                    Some(residual) => residual,
                    empty => empty.insert(Residual::new(destination.shape)?),
                };
                residual.write_rows(first_row, values, &rounded);
            }
            rounded
        };
        (self.write)(destination.band, first_row, batch.rows(0..batch.shape.rows))
    }
}

fn missing(file: &str, wanted: &TensorSpec) -> Error {
    Error::bad_file(
        file,
        format!(
            "it has no tensor {}, which the model's config calls for",
            wanted.name
        ),
    )
}

/// Some rows of a matrix that is stored as `[columns, rows]`, in values of `N` bytes.
fn transposed<const N: usize>(bytes: &[u8], shape: Shape, rows: Range<usize>) -> Vec<u8> {
    /// Columns per pass: a cache line of the output for each line of input.
    const STRIP: usize = 16;
    let mut out = vec![[0; N]; rows.len() * shape.columns];
    for (strip, stored) in bytes
        .as_chunks::<N>()
        .0
        .chunks(STRIP * shape.rows)
        .enumerate()
    {
        for (row, values) in rows.clone().zip(out.chunks_mut(shape.columns)) {
            for (column, value) in values[strip * STRIP..].iter_mut().take(STRIP).enumerate() {
                *value = stored[column * shape.rows + row];
            }
        }
    }
    out.into_flattened()
}

impl Visitor for Loader<'_> {
    fn plan(&mut self, tensors: &[Tensor]) -> Result<(), Error> {
        if !self.has_listing {
            self.check_listing(
                &self.file.clone(),
                tensors.iter().map(|tensor| &tensor.name),
            )?;
        }
        for (name, index, _) in &mut self.twins {
            *index = tensors
                .iter()
                .position(|tensor| canonical_name(&tensor.name) == *name);
        }
        self.incoming.clear();
        self.incoming.resize_with(tensors.len(), Default::default);
        let uses = |(index, tensor): (usize, &Tensor)| {
            self.awaited
                .remove(&canonical_name(&tensor.name))
                .into_iter()
                .flatten()
                .map(move |one| (index, one))
        };
        for (index, (wanted, destination)) in tensors.iter().enumerate().flat_map(uses) {
            let tensor = &tensors[index];
            let name = &wanted.name;
            let found = &tensor.shape;
            let dimensions = &wanted.dimensions;
            if !found
                .iter()
                .copied()
                .eq(dimensions.iter().map(|&size| size as u64))
            {
                let cause = format!(
                    "its tensor {name} has the shape {found:?}, but the model's config calls for \
                     {dimensions:?}"
                );
                return Err(Error::bad_file(&self.file, cause));
            }
            let format = tensor.format()?;
            if dimensions.len() == 1 && format.is_quantized() {
                return Err(Error::Unsupported(format!("quantized vectors ({name})")));
            }
            self.incoming[index].1.push(Incoming {
                wanted,
                destination,
                format,
                pending: Vec::new(),
                rows_written: 0,
            });
        }
        Ok(())
    }

    fn data(&mut self, index: usize, mut bytes: &[u8]) -> Result<(), Error> {
        for twin in self.twins.iter_mut().filter(|twin| twin.1 == Some(index)) {
            twin.2.update(bytes);
        }
        let (mut read, mut takers) = std::mem::take(&mut self.incoming[index]);
        while let (Some(Incoming { wanted, format, .. }), false) =
            (takers.first(), bytes.is_empty())
        {
            let turn = match wanted.dimensions[..] {
                [.., rows, columns] if wanted.half.is_some() => {
                    (rows / 2 * format.bytes(columns)) as u64
                }
                _ => u64::MAX,
            };
            // The plan has the halves in the file's order.
            let taker = &mut takers[(read / turn % 2) as usize];
            let length = (turn - read % turn).min(bytes.len() as u64);
            taker
                .pending
                .extend_from_slice(bytes.split_off(..length as usize).unwrap_or_default());
            read += length;
            self.take(taker)?;
        }
        self.incoming[index] = (read, takers);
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
