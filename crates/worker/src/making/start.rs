//! A student before it has learned anything.

use photofinish_cpu::CpuDevice;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Backend, Checkpoint, Error, Precision, Spec, Weights};
use photofinish_protocol::ModelFile;
use photofinish_protocol::making::Milestone;
use photofinish_search::choose_layers;
use web_sys::File;

use super::{announce, doing, file};
use crate::source::Model;

pub async fn make(model: &mut Model, layers: Option<usize>) -> Result<(), Error> {
    let all = model.description.spec.layers.len();
    let count = layers.unwrap_or(all / 2);
    model.read_template().await?;
    let checkpoint = Checkpoint::read(&model.description, &mut model.files, count).await?;
    let mut lane = model.load_once(&CpuDevice, Precision::F32).await?;
    let kept = choose_layers(&mut lane, count, |done, all| {
        doing("Measuring which layers matter most", done, all)
    })
    .await?;
    drop(lane);
    let whole = model.load_once(&PlainDevice, Precision::F32).await?.backend;
    let files = folder(
        &checkpoint,
        &whole.spec().shortened(count),
        &whole.weights.with_layers(&kept),
    )?;
    announce(&Milestone::Start(kept, all), &files);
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
