//! All that a run needs to go on after it was killed, as a safetensors file.
//!
//! Its metadata has the format's `version`, a hash of the `run`'s inputs, one of the `teacher`'s
//! weights if it was noted, and the `progress` as JSON. From the first step on, each parameter that
//! learns has three tensors: `N.value`, `N.mean` and `N.square`.

use std::collections::HashMap;

use burn::optim::{AdamWState, AdaptiveMomentumState};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{Backend, Error, Weights, sha256};
use photofinish_finetune::Parameter;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::learner::Learner;
use crate::{Progress, Training};

const VERSION: &str = "1";
const PARTS: [&str; 3] = ["value", "mean", "square"];

/// Why a run cannot go on from a state.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unresumed {
    #[error("is damaged")]
    Damaged,
    #[error("is from a later release")]
    Later,
    #[error("is of a run with another model, text or settings")]
    OtherRun,
    #[error("is of a run with another teacher")]
    OtherTeacher,
}

/// What tells one run from another.
pub(crate) struct Identity<'a> {
    /// A hash of its inputs. The processor is not among them, so a run can go on on another.
    pub run: String,
    pub teacher_hash: &'a str,
}

fn unsaved(cause: impl std::fmt::Display) -> Error {
    Error::Unmade(format!("The run cannot be saved ({cause})."))
}

/// The progress that a state of this run has.
pub(crate) fn read_progress<P: DeserializeOwned>(
    state: &[u8],
    identity: &Identity,
) -> Result<P, Unresumed> {
    let (_, header) = SafeTensors::read_metadata(state).map_err(|_| Unresumed::Damaged)?;
    let entry = |key: &str| {
        header
            .metadata()
            .as_ref()
            .and_then(|all| all.get(key))
            .ok_or(Unresumed::Damaged)
    };
    if entry("version")? != VERSION {
        return Err(Unresumed::Later);
    }
    if *entry("run")? != identity.run {
        return Err(Unresumed::OtherRun);
    }
    if entry("teacher").is_ok_and(|noted| noted != identity.teacher_hash) {
        return Err(Unresumed::OtherTeacher);
    }
    serde_json::from_str(entry("progress")?).map_err(|_| Unresumed::Damaged)
}

/// Enough of a start to tell it from another.
pub(crate) fn start_bytes(weights: &Weights<Matrix>) -> Vec<u8> {
    let (matrices, vectors) = weights.leaves();
    let first_rows = matrices
        .into_iter()
        .flat_map(|matrix| matrix.rows(0..1).bytes())
        .copied();
    let vectors = vectors
        .into_iter()
        .flatten()
        .flat_map(|value| value.to_le_bytes());
    first_rows.chain(vectors).collect()
}

pub(crate) fn write(
    identity: Identity<'_>,
    progress: &impl Serialize,
    parameters: &[Parameter],
) -> Result<Vec<u8>, Error> {
    let mut views = Vec::new();
    for (
        index,
        Parameter {
            values,
            means,
            squares,
        },
    ) in parameters.iter().enumerate()
    {
        for (part, values) in PARTS.into_iter().zip([values, means, squares]) {
            let view =
                TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values));
            views.push((format!("{index}.{part}"), view.map_err(unsaved)?));
        }
    }
    let metadata = [
        ("version", VERSION.into()),
        ("run", identity.run),
        ("teacher", identity.teacher_hash.into()),
        (
            "progress",
            serde_json::to_string(progress).map_err(unsaved)?,
        ),
    ];
    let metadata: HashMap<String, String> = metadata.map(|(key, value)| (key.into(), value)).into();
    safetensors::serialize(views, Some(metadata)).map_err(unsaved)
}

/// Those of a state that is so many steps on. They must have these lengths, in any shape.
pub(crate) fn read_parameters(
    state: &[u8],
    steps: usize,
    lengths: &[usize],
) -> Result<Vec<Parameter>, Unresumed> {
    let tensors = SafeTensors::deserialize(state).map_err(|_| Unresumed::Damaged)?;
    let parameter = |(index, &len): (usize, &usize)| {
        let [values, means, squares] = PARTS.map(|part| {
            let view = tensors.tensor(&format!("{index}.{part}")).ok();
            let view =
                view.filter(|view| view.dtype() == Dtype::F32 && view.data().len() == 4 * len);
            view.map(|view| bytemuck::pod_collect_to_vec(view.data()))
                .ok_or(Unresumed::Damaged)
        });
        Ok(Parameter {
            values: values?,
            means: means?,
            squares: squares?,
        })
    };
    lengths
        .iter()
        .enumerate()
        .filter(|_| steps > 0)
        .map(parameter)
        .collect()
}

impl Learner {
    /// There are none before the first step.
    pub(crate) async fn parameters(&self) -> Result<Vec<Parameter>, Error> {
        let mut all = Vec::new();
        for (value, AdamWState { momentum }) in self.values().into_iter().zip(&self.moments) {
            all.push(Parameter {
                values: self.device.read(value).await?,
                means: self.device.read(momentum.moment_1.clone()).await?,
                squares: self.device.read(momentum.moment_2.clone()).await?,
            });
        }
        Ok(all)
    }

    pub(crate) fn restore(&mut self, state: &[u8], steps: usize) -> Result<(), Unresumed> {
        let shapes: Vec<[usize; 2]> = self.values().iter().map(|value| value.dims()).collect();
        let lengths: Vec<usize> = shapes
            .iter()
            .map(|[rows, columns]| rows * columns)
            .collect();
        let places = self
            .model
            .structure
            .learning
            .clone()
            .into_iter()
            .zip(shapes);
        for (parameter, ((at, _), [_, columns])) in read_parameters(state, steps, &lengths)?
            .into_iter()
            .zip(places)
        {
            self.set(at, self.device.table(parameter.values, columns));
            let momentum = AdaptiveMomentumState {
                time: steps,
                moment_1: self.device.table(parameter.means, columns),
                moment_2: self.device.table(parameter.squares, columns),
                max_moment_2: None,
            };
            self.moments.push(AdamWState { momentum });
        }
        Ok(())
    }
}

impl<B: Backend> Training<B> {
    fn identity<'a>(&self, teacher_hash: &'a str) -> Identity<'a> {
        let mut bytes = start_bytes(&self.student.start.weights);
        let text = self.lessons.text().into_iter().flatten().flatten();
        bytes.extend(text.flat_map(|id| id.0.to_le_bytes()));
        let counts = [
            self.teacher.spec.layers.len() as u64,
            self.schedule.tokens as u64,
            self.schedule.seed.into(),
        ];
        bytes.extend(counts.into_iter().flat_map(u64::to_le_bytes));
        Identity {
            run: sha256(&bytes),
            teacher_hash,
        }
    }

    pub async fn save(&self, teacher_hash: &str) -> Result<Vec<u8>, Error> {
        write(
            self.identity(teacher_hash),
            &self.progress,
            &self.student.parameters().await?,
        )
    }

    pub fn resume(&mut self, state: &[u8], teacher_hash: &str) -> Result<(), Unresumed> {
        let progress: Progress = read_progress(state, &self.identity(teacher_hash))?;
        self.student.restore(state, progress.steps)?;
        self.progress = progress;
        Ok(())
    }
}
