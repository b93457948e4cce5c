//! A model's quantized and calibrated weights, recorded on their way to a device so that a later
//! load only copies them.
//!
//! A recording is a run of records: six little-endian words (kind, matrix, rows, columns, first
//! row, length), then that many bytes. It can always be made again from the model's files.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};

use bytemuck::{cast_slice, pod_collect_to_vec, pod_read_unaligned};

use crate::matrix::Matrix;
use crate::model::tensor::Vector;
use crate::quant::plan::Band;
use crate::{Backend, Device, Error, Format, Plan, Rows, Shape, Spec, Weights, math};

/// Goes up when the records change, or the weights that a plan arrives at. Other versions are made
/// again, and so is a recording of another plan.
pub const VERSION: u32 = 1;

// The kinds of record, besides those of `batch_kind`.
/// The number of each matrix, in the order of the plan.
const ORDER: u32 = 100;
/// The next vector of the plan.
const VECTOR: u32 = 101;
const LOGIT_BIAS: u32 = 102;

/// The kind of a batch of rows in this format.
fn batch_kind(format: Format) -> u32 {
    const FIRST: [Format; 4] = [Format::F32, Format::Q8_0, Format::Q4_0, Format::MXFP4];
    FIRST
        .iter()
        .position(|&listed| listed == format)
        .map_or(200 + format.gguf_type(), |kind| kind as u32)
}

/// Takes a record's head and its bytes.
pub type RecordSink<'a> = &'a dyn Fn(&[u8], &[u8]);

fn record(
    sink: Option<RecordSink>,
    [kind, matrix, rows, columns, first_row]: [u32; 5],
    bytes: &[u8],
) {
    if let Some(sink) = sink {
        sink(
            cast_slice(&[kind, matrix, rows, columns, first_row, bytes.len() as u32]),
            bytes,
        );
    }
}

pub(crate) fn record_logit_bias(sink: Option<RecordSink>, bias: &[f32]) {
    record(sink, [LOGIT_BIAS, 0, 0, 0, 0], cast_slice(bias));
}

/// A device, and a sink that gets whatever the device does.
#[derive(Clone)]
pub(crate) struct Recorder<'a, D> {
    pub device: D,
    pub sink: Option<RecordSink<'a>>,
    pub matrices: Cell<u32>,
}

pub(crate) struct Numbered<M> {
    head: [u32; 5],
    /// `None` once the backend has it.
    matrix: Cell<Option<M>>,
}

impl<D: Device> Device for Recorder<'_, D> {
    type Matrix = Numbered<D::Matrix>;
    type Backend = D::Backend;

    async fn verify(&self, spec: &Spec, format: Format) -> Result<(), Error> {
        self.device.verify(spec, format).await
    }

    fn allocate(&self, shape: Shape, format: Format) -> Result<Self::Matrix, Error> {
        let number = self.matrices.replace(self.matrices.get() + 1);
        let head = [
            batch_kind(format),
            number,
            shape.rows as u32,
            shape.columns as u32,
            0,
        ];
        Ok(Numbered {
            head,
            matrix: Some(self.device.allocate(shape, format)?).into(),
        })
    }

    fn write_rows(
        &self,
        Numbered { head, matrix }: &mut Self::Matrix,
        first_row: usize,
        rows: Rows<'_>,
    ) {
        head[4] = first_row as u32;
        record(self.sink, *head, rows.bytes());
        for matrix in matrix.get_mut().iter_mut() {
            self.device.write_rows(matrix, first_row, rows);
        }
    }

    fn assemble(self, spec: Spec, weights: Weights<Self::Matrix>) -> Result<D::Backend, Error> {
        let (matrices, vectors) = weights.leaves();
        let order: Vec<u32> = matrices.iter().map(|matrix| matrix.head[1]).collect();
        record(self.sink, [ORDER, 0, 0, 0, 0], cast_slice(&order));
        for vector in vectors {
            record(self.sink, [VECTOR, 0, 0, 0, 0], cast_slice(vector));
        }
        let bare = weights.try_map(
            |numbered| numbered.matrix.take().ok_or_else(damaged),
            |vector| Ok(vector.clone()),
        )?;
        self.device.assemble(spec, bare)
    }
}

fn damaged() -> Error {
    Error::Stored {
        file: "copy of the prepared weights".into(),
        cause: "it does not fit the model".into(),
    }
}

struct Arriving<M> {
    matrix: M,
    form: (Shape, Format),
    /// Which of its rows have come.
    rows: Vec<bool>,
}

/// Puts a recording on a device. One that is damaged, or is of another model, gives
/// `Error::Stored`.
pub struct Replay<'a, D: Device> {
    device: D,
    spec: &'a Spec,
    plan: &'a Plan,
    matrices: HashMap<u32, Arriving<D::Matrix>>,
    order: VecDeque<u32>,
    vectors: VecDeque<Vec<f32>>,
    logit_bias: Option<Vec<f32>>,
}

impl<'a, D: Device> Replay<'a, D> {
    pub(crate) fn new(device: D, spec: &'a Spec, plan: &'a Plan) -> Self {
        Self {
            device,
            spec,
            plan,
            matrices: Default::default(),
            order: Default::default(),
            vectors: Default::default(),
            logit_bias: None,
        }
    }

    /// Takes any number of whole records.
    pub async fn feed(&mut self, mut records: &[u8]) -> Result<(), Error> {
        while !records.is_empty() {
            let head: [u32; 6] = pod_read_unaligned(
                records
                    .split_off(..size_of::<[u32; 6]>())
                    .ok_or_else(damaged)?,
            );
            let [_, _, rows, columns, first_row, length] = head.map(|word| word as usize);
            let bytes = records.split_off(..length).ok_or_else(damaged)?;
            match head[0] {
                ORDER => self.order = pod_collect_to_vec(bytes).into(),
                VECTOR => self.vectors.push_back(pod_collect_to_vec(bytes)),
                LOGIT_BIAS => self.logit_bias = Some(pod_collect_to_vec(bytes)),
                kind => {
                    let format =
                        Format::find(|format| batch_kind(format) == kind).ok_or_else(damaged)?;
                    self.write(head[1], (Shape { rows, columns }, format), first_row, bytes)
                        .await?;
                }
            }
        }
        Ok(())
    }

    async fn write(
        &mut self,
        number: u32,
        form: (Shape, Format),
        first_row: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let (shape, format) = form;
        if !self.matrices.contains_key(&number) {
            let bands = self.plan.bands();
            if number as usize >= bands.len()
                || bands.iter().all(|band| (band.shape(), band.format) != form)
            {
                return Err(damaged());
            }
            self.device.verify(self.spec, format).await?;
            self.matrices.insert(
                number,
                Arriving {
                    matrix: self.device.allocate(shape, format)?,
                    form,
                    rows: vec![false; shape.rows],
                },
            );
        }
        let arriving = self
            .matrices
            .get_mut(&number)
            .filter(|arriving| arriving.form == form)
            .ok_or_else(damaged)?;
        let row_bytes = format.bytes(shape.columns);
        let rows = bytes.len() / row_bytes;
        let room = shape
            .rows
            .saturating_sub(first_row)
            .min(Rows::BATCH - first_row % Rows::BATCH);
        if !(1..=room).contains(&rows)
            || rows * row_bytes != bytes.len()
            || !first_row.is_multiple_of(8)
        {
            return Err(damaged());
        }
        let batch = Matrix::of_bytes(bytes, shape.columns, format)?;
        self.device
            .write_rows(&mut arriving.matrix, first_row, batch.rows(0..rows));
        arriving.rows[first_row..][..rows].fill(true);
        Ok(())
    }

    pub fn finish(self) -> Result<D::Backend, Error> {
        let Self {
            device,
            spec,
            plan,
            mut matrices,
            mut order,
            mut vectors,
            logit_bias,
        } = self;
        let matrix = |band: &Band| match order
            .pop_front()
            .and_then(|number| matrices.remove(&number))
        {
            Some(Arriving { matrix, form, rows })
                if form == (band.shape(), band.format) && !rows.contains(&false) =>
            {
                Ok(matrix)
            }
            _ => Err(damaged()),
        };
        let sound = |values: Option<Vec<f32>>, len| {
            values
                .filter(|values| values.len() == len && math::all_finite(values))
                .ok_or_else(damaged)
        };
        let vector = |vector: &Vector| {
            let mut values = vectors.pop_front();
            let len = vector.len(spec);
            if let (Some(values), Vector::Divisors(_)) = (&mut values, vector) {
                // A recording can have whole tables of rotations before them, which backends make
                // as they go.
                values.drain(..values.len().saturating_sub(len));
            }
            sound(values, len)
        };
        let weights = plan.0.try_map(matrix, vector)?;
        let mut backend = device.assemble(spec.clone(), weights)?;
        backend.set_logit_bias(sound(logit_bias, spec.sizes.vocabulary)?)?;
        Ok(backend)
    }
}
