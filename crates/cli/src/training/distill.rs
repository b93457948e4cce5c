//! `photofinish distill`

use std::fs::{self, File, TryLockError};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use photofinish_cpu::CpuDevice;
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Backend, Checkpoint, Device, Precision};
use photofinish_protocol::ModelFile;
use photofinish_protocol::making::layer_spans;
use photofinish_search::choose_layers;
use photofinish_train::Start;
use serde_json::json;

use super::{Setup, write};
use crate::arguments::Distill;
use crate::model;
use crate::progress;

/// In the folder until the run ends.
const STATE: &str = "training.state";

pub async fn run(options: &Distill, mut setup: Setup<'_, impl Device>) -> Result<()> {
    let mut teacher = model::open(&options.model).await?;
    setup
        .read_text(&mut teacher, options.text.text.as_deref())
        .await?;
    let checkpoint =
        Checkpoint::read(&teacher.description, &mut teacher.files, options.layers).await?;
    let _lock = claim(&options.out)?;

    let mut lane = teacher.load(&CpuDevice, Precision::F32).await?;
    lane.backend.set_threads(options.training.threads.count());
    let bar = progress::count("Choosing layers", 1, "trials");
    let on_trial = |done: usize, all: usize| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    let kept = choose_layers(&mut lane, options.layers, on_trial).await?;
    drop((bar, lane));
    say!(
        "The student starts from these of the teacher’s {} layers: {}",
        teacher.description.spec.layers.len(),
        layer_spans(&kept)
    );

    let whole = teacher.load(&PlainDevice, Precision::F32).await?.backend;
    let start = Start::student(&teacher.description, whole, &kept);
    let spec = start.spec.clone();
    let keep = |weights| {
        for (name, bytes) in checkpoint.files(&spec) {
            write(&options.out.join(name), &bytes)?;
        }
        write(
            &options.out.join(ModelFile::Weights.name()),
            &checkpoint.weights(&spec, &weights)?,
        )
    };
    setup
        .train(
            &mut teacher,
            start,
            &options.out.join(STATE),
            json!({"teacher_layers": kept}),
            keep,
        )
        .await?;
    say!("Wrote {}", options.out.display());
    Ok(())
}

/// Makes the folder, unless it holds anything but an unfinished run. No other run can have it while
/// the lock is held.
fn claim(folder: &Path) -> Result<Option<File>> {
    let name = folder.display();
    let unusable =
        |error| anyhow!("Cannot write to the folder {name} ({error}). Give --out another name.");
    let entries = fs::create_dir_all(folder)
        .and_then(|()| fs::read_dir(folder))
        .map_err(unusable)?;
    let is_used = entries
        .flatten()
        .any(|entry| !entry.file_name().to_string_lossy().starts_with(STATE));
    if is_used && !folder.join(STATE).exists() {
        bail!(
            "{name} already holds files, which a student would replace. Give --out a new folder, \
             or an empty one."
        );
    }
    // Not every system can lock a folder.
    let lock = File::open(folder).ok();
    if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
        bail!("Another run is writing to {name}. Wait for it, or give --out another name.");
    }
    Ok(lock)
}
