//! Trains all layers of a task model on its examples.

use photofinish_engine::{Error, sha256};
use photofinish_finetune::{
    Batches, Example, Formats, HeadLearner, Job, OnProgress, TaskFile, work,
};
use photofinish_protocol::making::{Checkup, Grades, TaskAccount};
use serde::{Deserialize, Serialize};

use crate::layers::{Layers, Loss};
use crate::learner::diverged;
use crate::state::{self, Identity, read_progress, start_bytes};
use crate::{BurnDevice, Unresumed};

/// The tests of a round, unless there would be more than so many steps between two.
const TESTS: usize = 4;
const TEST_STEPS: usize = 500;

/// How far a run has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskProgress {
    /// In the round that is under way.
    steps: usize,
    head: HeadLearner,
    pub curve: Vec<Checkup>,
    /// Of the file that was handed over last.
    pub kept: Option<(Formats, TaskAccount)>,
    /// Whether that is a later one than the start's.
    pub have_layers_helped: bool,
    /// Whether the round that learns from the held-out rows too has begun.
    is_last_round: bool,
    is_done: bool,
}

/// What a stretch of training ends with.
#[derive(Default)]
pub struct Stretch {
    pub checkup: Option<Checkup>,
    /// If it is the best so far.
    pub file: Option<TaskFile>,
}

pub struct Finetuning {
    pub job: Job,
    device: BurnDevice,
    layers: Layers,
    batches: Batches,
    pub progress: TaskProgress,
}

impl Finetuning {
    pub fn new(job: Job, device: BurnDevice) -> Self {
        Self {
            layers: Layers::new(&job, &device),
            device,
            batches: job.batches(false),
            progress: TaskProgress::default(),
            job,
        }
    }

    /// The steps that are done, and those of the whole run.
    pub fn steps(&self) -> (usize, usize) {
        let rounds = 1 + usize::from(self.job.recipe.learns_all_at_last);
        let earlier = usize::from(self.progress.is_last_round) * self.batches.0.len();
        (earlier + self.progress.steps, rounds * self.batches.0.len())
    }

    /// Trains up to the next test, or as far in the last round. The first is of the start, with
    /// heads on the frozen encoder. `None` is the end.
    pub async fn advance(&mut self, on_progress: OnProgress<'_>) -> Result<Option<Stretch>, Error> {
        let all = self.batches.0.len();
        if self.progress.is_done {
            return Ok(None);
        }
        if self.progress.curve.is_empty() {
            self.progress.head = self.job.fit_head(false, on_progress).await?;
            return self.test().await.map(Some);
        }
        if self.progress.steps == all {
            return self.end_round(on_progress).await;
        }
        let between = all.div_ceil(TESTS).min(TEST_STEPS);
        for _ in 0..between.min(all - self.progress.steps) {
            self.step().await.map_err(diverged)?;
            let (done, all) = self.steps();
            on_progress(work::TRAINING, done, all);
        }
        if self.progress.is_last_round {
            return Ok(Some(Stretch::default()));
        }
        self.test().await.map(Some).map_err(diverged)
    }

    async fn test(&mut self) -> Result<Stretch, Error> {
        let steps = self.progress.steps;
        let model = self
            .job
            .model(self.layers.weights().await?, &self.progress.head)?;
        let checkup = Checkup {
            rows_learned: self.batches.0[..steps].iter().map(Vec::len).sum(),
            grades: self.job.test(&model).await?,
        };
        let mut file = None;
        if self.is_best(checkup.grades) {
            let best = self.job.file(&model, steps == self.batches.0.len()).await?;
            self.progress.kept = Some((best.formats, best.account.clone()));
            self.progress.have_layers_helped = steps > 0;
            file = Some(best);
        }
        self.progress.curve.push(checkup);
        Ok(Stretch {
            checkup: Some(checkup),
            file,
        })
    }

    /// The model at the end is mostly the best, so another must beat it by more than chance. A last
    /// round can only repeat the start or the end.
    fn is_best(&self, grades: Grades) -> bool {
        let TaskProgress { steps, curve, .. } = &self.progress;
        let is_end = *steps == self.batches.0.len();
        if *steps > 0 && !is_end && self.job.recipe.learns_all_at_last {
            return false;
        }
        let chance = if is_end {
            (grades.rows as f64).sqrt().recip()
        } else {
            0.0
        };
        curve
            .iter()
            .all(|earlier| grades.loss < earlier.grades.loss + chance)
    }

    /// A set of few rows is learned a second time, from the start and with all of them.
    async fn end_round(&mut self, on_progress: OnProgress<'_>) -> Result<Option<Stretch>, Error> {
        if !self.job.recipe.learns_all_at_last {
            return Ok(None);
        }
        if !self.progress.is_last_round {
            self.begin_last_round();
            self.progress.steps = 0;
            self.progress.head = self.job.fit_head(true, on_progress).await?;
            if self.progress.have_layers_helped {
                return Ok(Some(Stretch::default()));
            }
        }
        let (formats, account) = self.progress.kept.as_mut().ok_or(Error::OutOfOrder)?;
        let model = self
            .job
            .model(self.layers.weights().await?, &self.progress.head)?;
        let file = self.job.file_like(&model, *formats, account.grades).await?;
        *account = file.account.clone();
        self.progress.is_done = true;
        Ok(Some(Stretch {
            checkup: None,
            file: Some(file),
        }))
    }

    fn begin_last_round(&mut self) {
        self.progress.is_last_round = true;
        self.layers = Layers::new(&self.job, &self.device);
        self.batches = self.job.batches(true);
    }

    async fn step(&mut self) -> Result<(), Error> {
        let TaskProgress { steps, head, .. } = &mut self.progress;
        if *steps == 0 {
            head.make_way_for_layers();
        }
        let share = self.batches.rate_share(*steps);
        let rate = f64::from(share) * self.job.recipe.rate;
        let batch = self.job.batch(&self.batches, *steps);
        let spec = self.job.spec();
        let loss: Loss = &mut |scored| match spec.heads() {
            Some(heads) => head.step(heads, scored, share, true),
            None => gradient_at_logits(scored),
        };
        self.layers
            .step(spec, &Vec::from_iter(&batch), rate, loss)
            .await?;
        *steps += 1;
        Ok(())
    }

    fn identity(&self) -> Identity<'static> {
        let settings = self.job.settings;
        let mut bytes = start_bytes(&self.job.start.backend.weights);
        let inputs = (
            &self.job.examples,
            &self.job.spec().task,
            settings.most_bytes,
            settings.epochs,
            settings.seed,
        );
        bytes.extend(serde_json::to_vec(&inputs).unwrap_or_default());
        Identity {
            run: sha256(&bytes),
            teacher_hash: "",
        }
    }

    pub async fn save(&self) -> Result<Vec<u8>, Error> {
        state::write(
            self.identity(),
            &self.progress,
            &self.layers.parameters().await?,
        )
    }

    pub fn resume(&mut self, state: &[u8]) -> Result<(), Unresumed> {
        let progress: TaskProgress = read_progress(state, &self.identity())?;
        if progress.is_last_round {
            self.begin_last_round();
        }
        let spec = self.job.spec();
        let has_head = spec
            .heads()
            .is_none_or(|heads| progress.head.fits(heads, spec.sizes.width));
        if progress.steps > self.batches.0.len() || !(has_head || progress.curve.is_empty()) {
            return Err(Unresumed::Damaged);
        }
        self.layers.restore(state, progress.steps)?;
        self.progress = progress;
        Ok(())
    }
}

/// Of the mean cross-entropy of the answers' tokens.
fn gradient_at_logits(scored: &[(&Example, &[f32])]) -> Vec<f32> {
    let tokens: usize = scored.iter().map(|(example, _)| example.answer.len()).sum();
    let terms = scored
        .iter()
        .flat_map(|(example, logits)| example.gradient_at_logits(logits));
    terms.map(|term| term / tokens as f32).collect()
}
