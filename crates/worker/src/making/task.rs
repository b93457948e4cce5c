//! A task model from the visitor's examples.

use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Error, Precision};
use photofinish_finetune::work::{FITTING, READING, ROUNDING, TRAINING};
use photofinish_finetune::{Finding, Job, Rows, Settings, TaskFile};
use photofinish_protocol::making::{Examples, Milestone};
use photofinish_tasks::{Naming, TestSet};

use super::{Stage, announce, file, one_bar};
use crate::source::Model;

const FROZEN: [Stage; 3] = [
    Stage::new(READING, 0..650),
    Stage::new(FITTING, 650..800),
    Stage::new(ROUNDING, 800..1000),
];
/// A set of few rows is learned a second time, with all of them.
const FROZEN_TWICE: [Stage; 6] = [
    Stage::new(READING, 0..150),
    Stage::new(FITTING, 150..300),
    Stage::new(ROUNDING, 300..550),
    Stage::new(READING, 550..700),
    Stage::new(FITTING, 700..850),
    Stage::new(ROUNDING, 850..1000),
];
const TRAINED: [Stage; 3] = [
    Stage::new(READING, 0..80),
    Stage::new(FITTING, 80..100),
    Stage::new(TRAINING, 100..1000),
];

/// The bar of a job in which all layers learn.
pub fn training_bar() -> impl Fn(&str, usize, usize) {
    one_bar(&TRAINED)
}

/// Examples that it cannot learn are refused before the weights download.
pub async fn prepare(
    model: &mut Model,
    examples: &Examples,
    megabytes: Option<f64>,
) -> Result<Job, Error> {
    let naming = Naming {
        prompt: examples.prompt_column.clone(),
        expected: examples.expected_column.clone(),
    };
    let set = TestSet::read_large(&examples.name, &examples.text, &naming)
        .map_err(|error| Error::Unmade(error.to_string()))?;
    let rows = Rows::of(&set.tasks)?;
    rows.check_enough()?;
    let finding = Finding::of(&rows.rows);
    finding.check_pickable()?;
    if model.description.spec.encoder.is_none() {
        return Err(Error::Unmade(
            "This lab trains encoders, such as all-minilm-l6-v2. The command photofinish \
             finetune also trains a model that writes."
                .into(),
        ));
    }
    let whole = model.load_once(&PlainDevice, Precision::F32).await?;
    let settings = Settings {
        most_bytes: megabytes.map(|megabytes| (megabytes * 1e6) as u64),
        epochs: None,
        seed: 0,
        threads: 1,
    };
    let job = Job::new(&model.description, whole, rows, &finding, settings)?;
    let mut said = Vec::from_iter(set.columns.sentence());
    said.extend([finding.sentence(), job.sentence()]);
    said.extend(job.notes.iter().cloned());
    announce(&Milestone::Found(said.join(" ")), &[]);
    Ok(job)
}

pub fn hand_over(made: TaskFile) -> Result<(), Error> {
    announce(
        &Milestone::Task(made.account),
        &[file("task.gguf", &made.bytes)?],
    );
    Ok(())
}

pub(super) async fn make_frozen(
    model: &mut Model,
    examples: &Examples,
    megabytes: Option<f64>,
) -> Result<(), Error> {
    let job = prepare(model, examples, megabytes).await?;
    let stages: &[Stage] = match job.recipe.learns_all_at_last {
        true => &FROZEN_TWICE,
        false => &FROZEN,
    };
    hand_over(job.frozen_file(&one_bar(stages)).await?)
}
