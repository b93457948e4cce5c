//! All that a run needs to go on after it was killed, as a safetensors file.
//!
//! Its metadata has the format's `version`, a hash of the `run`'s inputs, one of the `teacher`'s
//! weights if it was noted, and the `progress` as JSON. From the first step on, each parameter that
//! learns has three tensors: `N.value`, `N.mean` and `N.square`.

use std::collections::HashMap;

use burn::optim::{AdamWState, AdaptiveMomentumState};
use photofinish_engine::{Backend, Error, sha256};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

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

impl<B: Backend> Training<B> {
    /// The processor is not part of it, so a run can go on on another.
    fn identity(&self) -> String {
        let (matrices, vectors) = self.start.weights.leaves();
        let mut bytes: Vec<u8> = matrices
            .into_iter()
            .flat_map(|matrix| matrix.rows(0..1).bytes())
            .copied()
            .collect();
        bytes.extend(
            vectors
                .into_iter()
                .flatten()
                .flat_map(|value| value.to_le_bytes()),
        );
        bytes.extend(
            self.lessons
                .text()
                .into_iter()
                .flatten()
                .flatten()
                .flat_map(|id| id.0.to_le_bytes()),
        );
        let counts = [
            self.teacher.spec.layers.len() as u64,
            self.schedule.tokens as u64,
            self.schedule.seed.into(),
        ];
        bytes.extend(counts.into_iter().flat_map(u64::to_le_bytes));
        sha256(&bytes)
    }

    pub async fn save(&self, teacher_hash: &str) -> Result<Vec<u8>, Error> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Unmade(format!("The run cannot be saved ({cause})."))
        };
        let mut tables = Vec::new();
        for (index, (value, AdamWState { momentum })) in
            self.values().into_iter().zip(&self.moments).enumerate()
        {
            for (part, table) in
                PARTS
                    .into_iter()
                    .zip([value, momentum.moment_1.clone(), momentum.moment_2.clone()])
            {
                tables.push((
                    format!("{index}.{part}"),
                    table.dims(),
                    self.device.read(table).await?,
                ));
            }
        }
        let mut views = Vec::new();
        for (name, shape, values) in &tables {
            let view = TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values));
            views.push((name, view.map_err(|cause| failed(&cause))?));
        }
        let progress = serde_json::to_string(&self.progress).map_err(|cause| failed(&cause))?;
        let metadata = [
            ("version", VERSION.into()),
            ("run", self.identity()),
            ("teacher", teacher_hash.into()),
            ("progress", progress),
        ];
        let metadata: HashMap<String, String> =
            metadata.map(|(key, value)| (key.into(), value)).into();
        safetensors::serialize(views, Some(metadata)).map_err(|cause| failed(&cause))
    }

    pub fn resume(&mut self, state: &[u8], teacher_hash: &str) -> Result<(), Unresumed> {
        let header = SafeTensors::read_metadata(state)
            .map_err(|_| Unresumed::Damaged)?
            .1;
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
        if *entry("run")? != self.identity() {
            return Err(Unresumed::OtherRun);
        }
        if entry("teacher").is_ok_and(|noted| noted != teacher_hash) {
            return Err(Unresumed::OtherTeacher);
        }
        let progress: Progress =
            serde_json::from_str(entry("progress")?).map_err(|_| Unresumed::Damaged)?;
        let tensors = SafeTensors::deserialize(state).map_err(|_| Unresumed::Damaged)?;
        for (index, (at, _)) in self
            .student
            .structure
            .learning
            .clone()
            .into_iter()
            .enumerate()
            .filter(|_| progress.steps > 0)
        {
            let shape = self.student.parameters[at].val().dims();
            let [value, mean, square] = PARTS.map(|part| {
                let view = tensors.tensor(&format!("{index}.{part}")).ok();
                let view = view
                    .filter(|view| view.shape() == shape && view.dtype() == Dtype::F32)
                    .ok_or(Unresumed::Damaged)?;
                Ok(self
                    .device
                    .table(bytemuck::pod_collect_to_vec(view.data()), shape[1]))
            });
            self.set(at, value?);
            let momentum = AdaptiveMomentumState {
                time: progress.steps,
                moment_1: mean?,
                moment_2: square?,
                max_moment_2: None,
            };
            self.moments.push(AdamWState { momentum });
        }
        self.progress = progress;
        Ok(())
    }
}
