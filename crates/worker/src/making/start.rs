//! A student before it has learned anything.

use photofinish_cpu::{Cpu, CpuDevice};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Backend, Checkpoint, Device, Error, Precision, Spec, Weights, lens};
use photofinish_protocol::ModelFile;
use photofinish_protocol::making::Milestone;
use photofinish_search::{choose_layers, short_writing};
use web_sys::File;

use super::{Stage, announce, file};
use crate::source::Model;

const CHOOSING: Stage = Stage::new("Measuring which layers matter most", 0..450);
const TESTING: Stage = Stage::new("Measuring the untrained student", 450..1000);

pub async fn make(model: &mut Model, layers: Option<usize>) -> Result<(), Error> {
    let all = model.description.spec.layers.len();
    let count = layers.unwrap_or(all / 2);
    model.read_template().await?;
    let checkpoint = Checkpoint::read(&model.description, &mut model.files, count).await?;
    let mut lane = model.load_once(&CpuDevice, Precision::F32).await?;
    let kept = choose_layers(&mut lane, count, |done, all| CHOOSING.report(done, all)).await?;
    drop(lane);
    let whole = model.load_once(&PlainDevice, Precision::F32).await?.backend;
    let spec = whole.spec().shortened(count);
    let weights = whole.weights.with_layers(&kept);
    let files = folder(&checkpoint, &spec, &weights)?;
    announce(&Milestone::Start(kept, all), &files);
    let weights = weights.copy_to(&CpuDevice)?;
    measure(model, CpuDevice.assemble(spec, weights)?).await
}

/// The layers were chosen on another text.
async fn measure(model: &mut Model, mut student: Cpu) -> Result<(), Error> {
    TESTING.report(0, 1);
    let mut teacher = model.load_once(&CpuDevice, Precision::F32).await?;
    let windows = short_writing(&mut teacher).await?;
    let windows: Vec<_> = windows.iter().map(Vec::as_slice).collect();
    let found = lens::compare(&mut teacher.backend, &mut student, &windows, 0, |_| ()).await?;
    announce(&Milestone::Untrained(found.divergence.mean_kl.value), &[]);
    Ok(())
}

pub fn folder(
    checkpoint: &Checkpoint,
    spec: &Spec,
    weights: &Weights<Matrix>,
) -> Result<Vec<File>, Error> {
    let weights = (
        ModelFile::Weights.name(),
        checkpoint.weights(spec, weights)?,
    );
    [weights]
        .into_iter()
        .chain(checkpoint.files(spec))
        .map(|(name, bytes)| file(name, &bytes))
        .collect()
}
