//! Lowers the KL from a teacher to a student, by AdamW on burn's gradients.

use burn::module::Module;
use burn::optim::{AdamW, AdamWConfig, AdamWState, Optimizer};
use burn::tensor::{Tensor, activation};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::Plain;
use photofinish_engine::{
    Backend, Description, Error, Output, SequenceInput, Spec, TokenId, Weights, lens,
};
use photofinish_protocol::making::Point;
use photofinish_search::Window;
use serde::{Deserialize, Serialize};

use crate::lessons::STEP_TOKENS;
use crate::pass::{Cache, Pass};
use crate::{BurnDevice, BurnModel, Learns, Lessons};

/// The steps in which the learning rate rises to its peak. From there it falls evenly to nothing.
const WARM_UP: f64 = 8.0;
/// A parameter learns in proportion to its size, since families differ tenfold in that. None counts
/// as smaller than this.
const LEAST_SIZE: f32 = 0.02;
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
    pub(crate) device: BurnDevice,
    pub(crate) teacher: Pass,
    pub start: Start,
    pub(crate) student: BurnModel,
    optimizer: AdamW,
    /// Of each parameter that learns, from the first step on.
    pub(crate) moments: Vec<AdamWState<2>>,
    pub lessons: Lessons<B>,
    pub(crate) schedule: Schedule,
    pub progress: Progress,
}

fn logits(model: &mut Pass, windows: &[Window]) -> Result<Tensor<2>, Error> {
    let mut caches = vec![Cache::default(); windows.len()];
    let input = |(tokens, cache): (_, _)| SequenceInput {
        cache,
        tokens,
        outputs: <[TokenId]>::len(tokens),
    };
    let mut inputs: Vec<_> = windows
        .iter()
        .map(Vec::as_slice)
        .zip(&mut caches)
        .map(input)
        .collect();
    model
        .forward(&mut inputs, Output::Logits)
        .ok_or(Error::TextTooShort)
}

impl<B: Backend> Training<B> {
    pub fn new(teacher: Pass, start: Start, lessons: Lessons<B>, schedule: Schedule) -> Self {
        let device = teacher.device.clone();
        let student = BurnModel::new(
            &device.recording(),
            &start.spec,
            &start.weights,
            Some(start.learns),
            &start.vectors,
        );
        let optimizer = AdamWConfig::new()
            .with_beta_2(0.98)
            .with_epsilon(1e-8)
            .with_weight_decay(0.0)
            .build();
        Self {
            device,
            teacher,
            start,
            student,
            optimizer,
            moments: Vec::new(),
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
        let mut student = self.student.valid().pass(&self.device);
        student.set_logit_bias(self.start.logit_bias.clone())?;
        let held_out: Vec<&[TokenId]> = self.lessons.held_out.iter().map(Vec::as_slice).collect();
        let found =
            match lens::compare(&mut self.teacher, &mut student, &held_out, 0, |_| ()).await {
                Err(Error::NotFinite) if self.progress.steps > 0 => Err(Error::Unmade(
                    "The training has diverged. The best result so far is kept. For another, try \
                     another seed or text."
                        .into(),
                )),
                found => found,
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
        let mut student = self.student.pass(&self.device.recording());
        student.set_logit_bias(self.start.logit_bias.clone())?;
        let found = logits(&mut student, windows)?;
        // The KL's gradient at the logits is the difference of the two distributions. A sum with
        // that very gradient keeps the softmax, whose tensors are the largest of all, out
        // of the graph.
        let positions = known.dims()[0];
        let difference = activation::softmax(found.clone().inner(), 1) - known;
        let mut all =
            ((found * Tensor::from_inner(difference)).sum() / positions as f32).backward();
        let gradient = |&(at, _): &(usize, f32)| {
            let parameter = self.student.parameters[at].val();
            parameter
                .grad_remove(&mut all)
                .unwrap_or_else(|| parameter.inner().zeros_like())
        };
        Ok(self
            .student
            .structure
            .learning
            .iter()
            .map(gradient)
            .collect())
    }

    async fn step(&mut self) -> Result<(), Error> {
        let windows = self
            .lessons
            .next(self.schedule.seed, &mut self.progress.place)
            .await?;
        let peak = match self.start.learns {
            Learns::Layers => 4e-3,
            Learns::Scales => 3e-4,
        };
        let Progress { tokens, steps, .. } = self.progress;
        let rate = peak
            * ((steps + 1) as f64 / WARM_UP).min(1.0)
            * (1.0 - tokens as f64 / self.schedule.tokens as f64);
        let gradients = self.gradients(&windows)?;
        let mut earlier = std::mem::take(&mut self.moments).into_iter();
        let mut last = None;
        for ((at, size), gradient) in self
            .student
            .structure
            .learning
            .clone()
            .into_iter()
            .zip(gradients)
        {
            let rate = rate * f64::from(size.max(LEAST_SIZE));
            let value = self.student.parameters[at].val().inner();
            let (value, moments) = self.optimizer.step(rate, value, gradient, earlier.next());
            self.moments.extend(moments);
            self.set(at, last.insert(value).clone());
        }
        // Reading keeps the host from running far ahead of a GPU.
        if let Some(last) = last {
            self.device.read(last).await?;
        }
        self.progress.tokens = tokens + windows.iter().map(Vec::len).sum::<usize>();
        self.progress.steps = steps + 1;
        Ok(())
    }

    pub(crate) fn set(&mut self, at: usize, value: Tensor<2>) {
        let parameter = &mut self.student.parameters[at];
        *parameter = parameter
            .clone()
            .map(|_| Tensor::from_inner(value).require_grad());
    }

    /// Of each parameter that learns.
    pub(crate) fn values(&self) -> Vec<Tensor<2>> {
        self.student
            .structure
            .learning
            .iter()
            .map(|&(at, _)| self.student.parameters[at].val().inner())
            .collect()
    }

    async fn in_place(&self, tables: Vec<Tensor<2>>) -> Result<Weights<Matrix>, Error> {
        let mut values = Vec::new();
        for table in tables {
            values.push(self.device.read(table).await?);
        }
        self.student.with_values(&self.start.weights, &values)
    }

    /// The student as it is now.
    pub async fn weights(&self) -> Result<Weights<Matrix>, Error> {
        self.in_place(self.values()).await
    }

    /// The start's weights, with the gradient on these windows in the place of each that learns.
    #[doc(hidden)]
    pub async fn gradient(&mut self, windows: &[Window]) -> Result<Weights<Matrix>, Error> {
        let gradients = self.gradients(windows)?;
        self.in_place(gradients).await
    }
}
