//! Lowers the KL from a teacher to a student.

use burn::module::Module;
use burn::tensor::{Tensor, activation};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::Plain;
use photofinish_engine::{
    Backend, Description, Error, Output, SequenceInput, Spec, TokenId, Weights, lens,
};
use photofinish_protocol::making::Point;
use photofinish_search::Window;
use serde::{Deserialize, Serialize};

use crate::learner::{Learner, by_size, diverged};
use crate::lessons::STEP_TOKENS;
use crate::pass::{Cache, Pass};
use crate::{Learns, Lessons};

/// The steps in which the learning rate rises to its peak. From there it falls evenly to nothing.
const WARM_UP: f64 = 8.0;
/// The most tokens between two tests, and the tests of a run that is too short for that.
const TEST_TOKENS: usize = 16_384;
const TESTS: usize = 8;

/// A student before it has learned anything.
pub struct Start {
    pub spec: Spec,
    pub weights: Weights<Matrix>,
    pub logit_bias: Vec<f32>,
    pub learns: Learns,
    /// Of each vector, in the order of `Weights::leaves`, whether it may learn.
    pub vectors: Vec<bool>,
}

impl Start {
    /// With these of its teacher's layers. `whole` is the teacher in f32.
    pub fn student(teacher: &Description, whole: Plain, layers: &[usize]) -> Self {
        let spec = whole.spec().shortened(layers.len());
        let weights = whole.weights.with_layers(layers);
        let vectors = teacher.own_vectors(&spec);
        Self {
            spec,
            weights,
            logit_bias: whole.logit_bias,
            learns: Learns::Layers,
            vectors,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub tokens: usize,
    pub seed: u32,
}

/// How far a run has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub tokens: usize,
    pub steps: usize,
    pub curve: Vec<Point>,
    /// In the lessons.
    place: (u64, usize),
}

pub struct Training<B: Backend> {
    pub(crate) teacher: Pass,
    pub student: Learner,
    pub lessons: Lessons<B>,
    pub(crate) schedule: Schedule,
    pub progress: Progress,
}

fn logits(model: &mut Pass, windows: &[Window]) -> Result<Tensor<2>, Error> {
    let mut caches = vec![Cache::default(); windows.len()];
    let texts: Vec<&[TokenId]> = windows.iter().map(Vec::as_slice).collect();
    model
        .forward(
            &mut SequenceInput::whole(&texts, &mut caches),
            Output::Logits,
        )
        .ok_or(Error::TextTooShort)
}

impl<B: Backend> Training<B> {
    pub fn new(teacher: Pass, start: Start, lessons: Lessons<B>, schedule: Schedule) -> Self {
        Self {
            student: Learner::new(teacher.device.clone(), start),
            teacher,
            lessons,
            schedule,
            progress: Progress::default(),
        }
    }

    /// Trains up to the next test on the held-out text, and returns that. The first is of the
    /// start, and `None` is the end. `on_step` gets the tokens so far.
    pub async fn advance(
        &mut self,
        mut on_step: impl FnMut(usize),
    ) -> Result<Option<Point>, Error> {
        let all = self.schedule.tokens;
        if let Some(last) = self.progress.curve.last() {
            if last.tokens >= all {
                return Ok(None);
            }
            let between = (all / TESTS).clamp(STEP_TOKENS, TEST_TOKENS);
            let due = all.min((last.tokens + 1).next_multiple_of(between));
            while self.progress.tokens < due {
                self.step().await?;
                on_step(self.progress.tokens);
            }
        }
        let mut student = self.student.model.valid().pass(&self.student.device);
        student.set_logit_bias(self.student.start.logit_bias.clone())?;
        let held_out: Vec<&[TokenId]> = self.lessons.held_out.iter().map(Vec::as_slice).collect();
        let found = lens::compare(&mut self.teacher, &mut student, &held_out, 0, |_| ()).await;
        let found = if self.progress.steps > 0 {
            found.map_err(diverged)
        } else {
            found
        }?
        .divergence;
        let point = Point {
            tokens: self.progress.tokens,
            mean_kl: found.mean_kl.value,
            same_top: found.same_top.value,
        };
        self.progress.curve.push(point);
        Ok(Some(point))
    }

    /// Of the mean KL over all positions of the windows, for each parameter that learns.
    fn gradients(&mut self, windows: &[Window]) -> Result<Vec<Tensor<2>>, Error> {
        let known = activation::softmax(logits(&mut self.teacher, windows)?, 1);
        let found = logits(&mut self.student.recording_pass()?, windows)?;
        // The KL's gradient at the logits is the difference of the two distributions.
        let positions = known.dims()[0];
        let difference = activation::softmax(found.clone().inner(), 1) - known;
        Ok(self.student.gradients(found, difference / positions as f32))
    }

    async fn step(&mut self) -> Result<(), Error> {
        let windows = self
            .lessons
            .next(self.schedule.seed, &mut self.progress.place)
            .await?;
        let peak = match self.student.start.learns {
            Learns::Layers => 4e-3,
            Learns::Scales => 3e-4,
        };
        let Progress { tokens, steps, .. } = self.progress;
        let rate = peak
            * ((steps + 1) as f64 / WARM_UP).min(1.0)
            * (1.0 - tokens as f64 / self.schedule.tokens as f64);
        let gradients = self.gradients(&windows)?;
        self.student.descend(gradients, by_size(rate)).await?;
        self.progress.tokens = tokens + windows.iter().map(Vec::len).sum::<usize>();
        self.progress.steps = steps + 1;
        Ok(())
    }

    /// The start's weights, with the gradient on these windows in the place of each that learns.
    #[doc(hidden)]
    pub async fn gradient(&mut self, windows: &[Window]) -> Result<Weights<Matrix>, Error> {
        let gradients = self.gradients(windows)?;
        self.student.in_place(gradients).await
    }
}
