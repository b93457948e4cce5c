//! The commands that train, and what `distill` and `mend` share: the lessons, and a run on them.

mod distill;
mod finetune;
mod mend;
mod run;
mod teacher;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{Backend, Device, Precision, Weights, threads};
use photofinish_search::Writer;
use photofinish_train::{BurnDevice, Lessons, Schedule, Start, Training};
use run::{Run, write};
use serde_json::Value;

use crate::arguments::{Command, TrainingFlags};
use crate::model::Model;
use crate::{own_text, terminal};

/// `writing` is where the teacher writes a text, if the user has none.
pub async fn run(command: &Command, writing: impl Device, burn: BurnDevice) -> Result<()> {
    match command {
        Command::Distill(options) => {
            distill::run(
                options,
                Setup::new(&options.training, options.tokens, writing, burn),
            )
            .await
        }
        Command::Mend(options) => {
            mend::run(
                options,
                Setup::new(&options.training, options.tokens, writing, burn),
            )
            .await
        }
        Command::Finetune(options) => finetune::run(options, writing, burn).await,
        _ => unreachable!("no other command trains"),
    }
}

struct Setup<'a, D: Device> {
    flags: &'a TrainingFlags,
    schedule: Schedule,
    writing: D,
    burn: BurnDevice,
    given: Option<Lessons<D::Backend>>,
    began: Instant,
}

impl<'a, D: Device> Setup<'a, D> {
    fn new(flags: &'a TrainingFlags, tokens: usize, writing: D, burn: BurnDevice) -> Self {
        threads::set_loading_threads(flags.threads.count());
        Self {
            flags,
            schedule: Schedule {
                tokens,
                seed: flags.seed,
            },
            writing,
            burn,
            given: None,
            began: Instant::now(),
        }
    }

    /// It needs none of the teacher's weights.
    async fn read_text(&mut self, teacher: &mut Model, path: Option<&Path>) -> Result<()> {
        teacher.read_template().await?;
        let Some(path) = path else {
            return Ok(());
        };
        let lessons =
            Lessons::given(own_text::read(path, &teacher.description)?).with_context(|| {
                format!(
                    "{} is too short to learn from. Give at least two rows, or a few pages of \
                     text.",
                    path.display()
                )
            })?;
        let tokens: usize = lessons.text().into_iter().flatten().map(Vec::len).sum();
        if let times @ 4.. = self.schedule.tokens / tokens {
            say!(
                "note: {} leaves only {tokens} tokens to learn from, so each is read {times} \
                 times. More text teaches more.",
                path.display()
            );
        }
        self.given = Some(lessons);
        Ok(())
    }

    /// Gives `keep` each student that is the best so far, and prints what came of it. `about` has
    /// more fields for the JSON.
    async fn train(
        self,
        teacher: &mut Model,
        start: Start,
        state: &Path,
        about: Value,
        keep: impl FnMut(Weights<Matrix>) -> Result<()>,
    ) -> Result<()> {
        let is_given = self.given.is_some();
        let lessons = match self.given {
            Some(lessons) => lessons,
            None => {
                let mut lane = teacher.load(&self.writing, Precision::Int8).await?;
                lane.backend.set_threads(self.flags.threads.count());
                Lessons::written(Writer(lane)).await?
            }
        };
        let teacher_hash = teacher.hash_weights().await?;
        let teacher = teacher.load(&self.burn, Precision::F32).await?.backend;
        let training = Training::new(teacher, start, lessons, self.schedule);
        let mut run = Run::resume(training, self.schedule, state, teacher_hash).await?;
        run.finish(keep).await?;
        let report = if self.flags.json {
            run.to_json(about, self.began.elapsed())?
        } else {
            run.summary(if is_given {
                "your text"
            } else {
                "the teacher’s own text"
            })?
        };
        Ok(terminal::print(&report)?)
    }
}
