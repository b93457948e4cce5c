//! Goes through a model stage by stage, rounds each matrix in each format, and measures what that
//! costs.
//!
//! A matrix is put into the f32 model in one format, and the KL is measured. Its other formats cost
//! that much in proportion to their error at the matrix's output. The token table also feeds the
//! first layer, so each of its formats is run.

use std::ops::Range;

use photofinish_cpu::Cpu;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::steps::{Product, Slot};
use photofinish_engine::threads::each_run;
use photofinish_engine::{
    Backend, Description, Device, Error, Format, MatrixId, MatrixKind, Role, Rows, Shape, TokenId,
    Weights,
};

use crate::Texts;
use crate::budget::Offer;
use crate::feedback::{Feedback, Moments, view};
use crate::probes::Probes;
use crate::rounding::round;

/// How much a window's first position counts in a layer, beside all others together. Every later
/// position attends to it.
const FIRST_POSITION: f32 = 0.1;
/// Of a tensor in a GGUF file.
const ALIGNMENT: u64 = 32;

pub struct Tensor {
    pub id: MatrixId,
    pub shape: Shape,
    /// The smallest first.
    pub formats: Vec<Format>,
    /// Whether error feedback measured better than rounding each column by itself.
    pub has_feedback: bool,
    /// Among the rows of its product.
    first_row: usize,
    costs: Vec<f64>,
    /// By format. One of 8 bits or more is quick to make again, and is not kept.
    rounded: Vec<Option<Matrix>>,
}

impl Tensor {
    fn new(id: MatrixId, shape: Shape, first_row: usize) -> Self {
        let formats = Format::searched(shape.columns);
        Self {
            id,
            shape,
            formats,
            has_feedback: false,
            first_row,
            costs: Vec::new(),
            rounded: Vec::new(),
        }
    }

    pub fn bytes(&self, format: Format) -> u64 {
        (self.shape.rows as u64 * format.bytes(self.shape.columns) as u64)
            .next_multiple_of(ALIGNMENT)
    }

    fn kind(&self) -> MatrixKind {
        self.id.role.kind()
    }

    /// The bands of its product, or the table or the head alone.
    fn bands<'a, M>(&self, weights: &'a mut Weights<M>) -> &'a mut [M] {
        match self.id.layer {
            Some(layer) => weights.layers[layer]
                .linears_mut()
                .find(|own| own.0 == self.kind())
                .map_or(&mut [], |own| &mut own.1.matrices),
            None if self.id.role == Role::Head => std::slice::from_mut(weights.projection_mut()),
            None => std::slice::from_mut(&mut weights.table),
        }
    }

    fn read(&self, model: &mut Cpu) -> Vec<f32> {
        let band = &self.bands(model.weights_mut())[0];
        let mut values = vec![0.0; self.shape.rows * self.shape.columns];
        for (row, out) in (self.first_row..).zip(values.chunks_mut(self.shape.columns)) {
            band.read_row(row, out);
        }
        values
    }

    fn write(
        &self,
        model: &mut Cpu,
        batch: impl Fn(Range<usize>) -> Vec<f32>,
    ) -> Result<(), Error> {
        let band = &mut self.bands(model.weights_mut())[0];
        let ones = vec![1.0; self.shape.columns];
        for rows in (0..self.shape.rows)
            .step_by(Rows::BATCH)
            .map(|first| first..self.shape.rows.min(first + Rows::BATCH))
        {
            band.write_rows(
                self.first_row + rows.start,
                Matrix::quantize(&batch(rows.clone()), &ones, Format::F32)?.rows(0..rows.len()),
            );
        }
        Ok(())
    }

    /// The mean KL with only this tensor rounded. The probes are run from `stage` on.
    fn kl(
        &self,
        model: &mut Cpu,
        stage: usize,
        probes: &Probes,
        rounded: &Matrix,
        exact: &[f32],
    ) -> Result<f64, Error> {
        self.write(model, |rows| rounded.values(rows))?;
        let kl = probes.kl(model, std::slice::from_ref(&(stage..model.stages())))?;
        self.write(model, |rows| {
            exact[rows.start * self.shape.columns..rows.end * self.shape.columns].to_vec()
        })?;
        Ok(kl)
    }
}

/// What one product gets as input.
struct Inputs {
    plain: Feedback,
    feedback: Option<Feedback>,
    /// The rows of the probes, which neither was fitted to.
    probed: Vec<f32>,
}

impl Inputs {
    /// The squared error that reaches the output.
    fn error(&self, rounded: &Matrix, exact: &[f32]) -> f64 {
        let columns = rounded.shape.columns;
        let mut sums = vec![0.0; rounded.shape.rows];
        let errors = rounded.errors(exact.to_vec());
        each_run(&mut sums, 1, &|first, sums| {
            let reaching = view(&errors[first * columns..][..sums.len() * columns], columns)
                .dot(&view(&self.probed, columns).t());
            for (sum, row) in sums.iter_mut().zip(reaching.rows()) {
                *sum = f64::from(row.dot(&row));
            }
        });
        sums.iter().sum()
    }
}

pub struct Survey {
    pub tensors: Vec<Tensor>,
}

impl Survey {
    /// Nothing is measured yet. `model` is the description's lane in f32.
    pub fn new(description: &Description, model: &Cpu) -> Self {
        let mut tensors: Vec<Tensor> = Vec::new();
        for (id, shape) in description.gguf_matrices(model.spec()) {
            let above = tensors.last().filter(|above| {
                id.layer.is_some() && above.id.layer == id.layer && above.kind() == id.role.kind()
            });
            tensors.push(Tensor::new(
                id,
                shape,
                above.map_or(0, |above| above.first_row + above.shape.rows),
            ));
        }
        Self { tensors }
    }

    /// `on_tensor` is called as each is done. The model is afterwards as it was.
    pub async fn measure(
        &mut self,
        model: &mut Cpu,
        texts: &Texts,
        mut on_tensor: impl FnMut(),
    ) -> Result<(), Error> {
        let last = model.stages() - 1;
        let mut streams = vec![Vec::new(); texts.calibration.len()];
        let mut probes = Probes::new(model, &texts.probes).await?;
        for stage in 0..=last {
            let mut after = probes.streams.clone();
            let inputs = observe(
                model,
                stage,
                [
                    (&texts.calibration, &mut streams),
                    (&texts.probes, &mut after),
                ],
            )?;
            for tensor in self
                .tensors
                .iter_mut()
                .filter(|tensor| tensor.id.layer.map_or(last, |layer| layer + 1) == stage)
            {
                // The gate reads what the matrix before it does.
                let kind = if tensor.kind() == MatrixKind::Gate {
                    MatrixKind::Up
                } else {
                    tensor.kind()
                };
                let own = inputs
                    .iter()
                    .find(|own| own.0 == kind)
                    .expect("each matrix is in a product of its stage");
                measure(
                    tensor,
                    model,
                    if tensor.id.layer.is_some() { stage } else { 0 },
                    &own.1,
                    &probes,
                )?;
                on_tensor();
            }
            probes.streams = after;
        }
        Ok(())
    }

    pub fn offers(&self) -> Vec<Vec<Offer>> {
        let offers = |tensor: &Tensor| {
            tensor
                .formats
                .iter()
                .zip(&tensor.costs)
                .map(|(&format, &cost)| Offer {
                    bytes: tensor.bytes(format),
                    cost,
                })
                .collect()
        };
        self.tensors.iter().map(offers).collect()
    }

    /// The model on a device, with each tensor in the format of this index. Before `measure`, its
    /// matrices are zeros, which tells a file's size.
    pub fn assemble<D: Device>(
        &self,
        model: &mut Cpu,
        chosen: &[usize],
        device: D,
    ) -> Result<D::Backend, Error> {
        let none = |_: &_| {
            device.allocate(
                Shape {
                    rows: 0,
                    columns: 32,
                },
                Format::F32,
            )
        };
        let mut weights = model
            .weights_mut()
            .try_map(none, |vector| Ok(vector.clone()))?;
        for (_, linear) in weights
            .layers
            .iter_mut()
            .flat_map(|layer| layer.linears_mut())
        {
            linear.matrices.clear();
        }
        for (tensor, &at) in self.tensors.iter().zip(chosen) {
            let matrix = match tensor.rounded.get(at) {
                None => device.allocate(tensor.shape, tensor.formats[at])?,
                Some(Some(kept)) => kept.copy_to(&device)?,
                Some(None) => Matrix::quantize(
                    &tensor.read(model),
                    &vec![1.0; tensor.shape.columns],
                    tensor.formats[at],
                )?
                .copy_to(&device)?,
            };
            match tensor.id.layer.and_then(|layer| {
                weights.layers[layer]
                    .linears_mut()
                    .find(|own| own.0 == tensor.kind())
            }) {
                Some((_, linear)) => linear.matrices.push(matrix),
                None => tensor.bands(&mut weights)[0] = matrix,
            }
        }
        device.assemble(model.spec().clone(), weights)
    }
}

type Pass<'a> = (&'a [Vec<TokenId>], &'a mut [Vec<f32>]);

/// Takes the calibration and the probes through a stage, and gives the inputs of its products.
fn observe(
    model: &mut Cpu,
    stage: usize,
    passes: [Pass; 2],
) -> Result<Vec<(MatrixKind, Inputs)>, Error> {
    let sizes = model.sizes();
    let is_last = stage + 1 == model.stages();
    let mut seen: Vec<(MatrixKind, Moments, Vec<f32>)> = Vec::new();
    for (is_probe, (windows, streams)) in [false, true].into_iter().zip(passes) {
        for (window, stream) in windows.iter().zip(streams) {
            let note = &mut |product: Product, rows: &[f32]| {
                if product.kind == MatrixKind::Gate {
                    return;
                }
                // Each expert has inner channels of its own, so their moments together say nothing.
                let is_pooled = product.from == Slot::ExpertInner;
                let mut rows = rows.to_vec();
                let columns = if is_pooled {
                    sizes.hidden
                } else {
                    product.from.width(sizes)
                };
                let weight = if is_last {
                    1.0
                } else {
                    (FIRST_POSITION * window.len() as f32).max(1.0).sqrt()
                };
                for value in &mut rows[..columns] {
                    *value *= weight;
                }
                let at = seen
                    .iter()
                    .position(|own| own.0 == product.kind)
                    .unwrap_or_else(|| {
                        seen.push((product.kind, Moments::new(columns), Vec::new()));
                        seen.len() - 1
                    });
                match (is_probe, is_pooled) {
                    (true, _) => seen[at].2.extend(rows),
                    (_, false) => seen[at].1.add(&rows),
                    _ => {}
                }
            };
            model.run_stages(stage..stage + 1, window, stream, note)?;
        }
    }
    let mut feedbacks: Vec<_> = seen.iter().map(|_| None).collect();
    each_run(&mut feedbacks, 1, &|first, own| {
        own.iter_mut()
            .zip(&seen[first..])
            .for_each(|(own, seen)| *own = Feedback::of(&seen.1))
    });
    let inputs = |((kind, moments, probed), feedback)| {
        (
            kind,
            Inputs {
                plain: Feedback::none(&moments),
                feedback,
                probed,
            },
        )
    };
    Ok(seen.into_iter().zip(feedbacks).map(inputs).collect())
}

/// `stage` is the first that reads the tensor.
fn measure(
    tensor: &mut Tensor,
    model: &mut Cpu,
    stage: usize,
    inputs: &Inputs,
    probes: &Probes,
) -> Result<(), Error> {
    let exact = tensor.read(model);
    let is_in_layer = tensor.id.layer.is_some();
    let alike = Feedback::none(&Moments::new(tensor.shape.columns));
    // A table of its own is only looked up, so the head's inputs are not its own.
    let is_looked_up = tensor.id.role == Role::Table && !model.spec().is_tied();
    let (plain, feedback) = if is_looked_up {
        (&alike, None)
    } else {
        (&inputs.plain, inputs.feedback.as_ref())
    };
    let mut tried = |format, feedback| {
        let rounded = round(&exact, format, feedback, plain)?;
        let cost = if is_in_layer {
            inputs.error(&rounded, &exact)
        } else {
            tensor.kl(model, stage, probes, &rounded, &exact)?
        };
        Ok::<_, Error>((cost, rounded))
    };
    // The two ways to round are compared in one coded format, which is also the one whose KL is
    // measured.
    let gauge = tensor.formats.len().min(2) - 1;
    let alone = tried(tensor.formats[gauge], plain)?;
    let together = feedback
        .map(|feedback| tried(tensor.formats[gauge], feedback))
        .transpose()?
        .filter(|together| together.0 < alone.0);
    let better = feedback.filter(|_| together.is_some()).unwrap_or(plain);
    let has_feedback = together.is_some();
    let mut gauged = Some(together.unwrap_or(alone));
    let mut costs = Vec::new();
    let mut kept = Vec::new();
    for (at, &format) in tensor.formats.iter().enumerate() {
        let (cost, rounded) = gauged
            .take_if(|_| at == gauge)
            .map_or_else(|| tried(format, better), Ok)?;
        costs.push(cost);
        kept.push(Some(rounded).filter(|_| format.is_under_8_bits()));
    }
    if let (true, Some(rounded)) = (is_in_layer, &kept[gauge]) {
        // A matrix that the probes do not miss still gets bytes, if there are any to spare.
        let factor =
            tensor.kl(model, stage, probes, rounded, &exact)?.max(1e-9) / costs[gauge].max(1e-30);
        for cost in &mut costs {
            *cost *= factor;
        }
    }
    tensor.costs = costs;
    tensor.rounded = kept;
    tensor.has_feedback = has_feedback;
    Ok(())
}
