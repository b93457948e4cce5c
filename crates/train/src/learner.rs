//! A model whose parameters learn, by AdamW on burn's gradients.

use burn::optim::{AdamW, AdamWConfig, AdamWState, Optimizer};
use burn::tensor::Tensor;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{Backend, Error, Weights};
use photofinish_finetune::adam;

use crate::pass::Pass;
use crate::{BurnDevice, BurnModel, Start};

pub struct Learner {
    pub(crate) device: BurnDevice,
    pub start: Start,
    pub(crate) model: BurnModel,
    optimizer: AdamW,
    /// Of each parameter that learns, from the first step on.
    pub(crate) moments: Vec<AdamWState<2>>,
}

impl Learner {
    pub(crate) fn new(device: BurnDevice, start: Start) -> Self {
        let model = BurnModel::new(
            &device.recording(),
            &start.spec,
            &start.weights,
            Some(start.learns),
            &start.vectors,
        );
        let optimizer = AdamWConfig::new()
            .with_beta_1(adam::BETAS[0])
            .with_beta_2(adam::BETAS[1])
            .with_epsilon(adam::EPSILON)
            .with_weight_decay(0.0)
            .build();
        Self {
            device,
            start,
            model,
            optimizer,
            moments: Vec::new(),
        }
    }

    /// Its results can be differentiated.
    pub(crate) fn recording_pass(&self) -> Result<Pass, Error> {
        let mut pass = self.model.pass(&self.device.recording());
        pass.set_logit_bias(self.start.logit_bias.clone())?;
        Ok(pass)
    }

    /// For each parameter that learns, given a loss's gradient at a pass's results. A sum with that
    /// very gradient keeps the loss, whose tensors are the largest of all, out of the graph.
    pub(crate) fn gradients(&self, results: Tensor<2>, at_results: Tensor<2>) -> Vec<Tensor<2>> {
        let mut all = (results * Tensor::from_inner(at_results)).sum().backward();
        let gradient = |&(at, _): &(usize, f32)| {
            let parameter = self.model.parameters[at].val();
            parameter
                .grad_remove(&mut all)
                .unwrap_or_else(|| parameter.inner().zeros_like())
        };
        self.model.structure.learning.iter().map(gradient).collect()
    }

    /// `rate` gives a parameter's, by its size.
    pub(crate) async fn descend(
        &mut self,
        gradients: Vec<Tensor<2>>,
        rate: impl Fn(f32) -> f64,
    ) -> Result<(), Error> {
        let mut earlier = std::mem::take(&mut self.moments).into_iter();
        let mut last = None;
        for ((at, size), gradient) in self
            .model
            .structure
            .learning
            .clone()
            .into_iter()
            .zip(gradients)
        {
            let rate = rate(size);
            let value = self.model.parameters[at].val().inner();
            let (value, moments) = self.optimizer.step(rate, value, gradient, earlier.next());
            self.moments.extend(moments);
            self.set(at, last.insert(value).clone());
        }
        // Reading keeps the host from running far ahead of a GPU.
        if let Some(last) = last {
            self.device.read(last).await?;
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, at: usize, value: Tensor<2>) {
        let parameter = &mut self.model.parameters[at];
        *parameter = parameter
            .clone()
            .map(|_| Tensor::from_inner(value).require_grad());
    }

    /// Of each parameter that learns.
    pub(crate) fn values(&self) -> Vec<Tensor<2>> {
        let value = |&(at, _): &(usize, f32)| self.model.parameters[at].val().inner();
        self.model.structure.learning.iter().map(value).collect()
    }

    /// The start's weights, with these in the place of each that learns.
    pub(crate) async fn in_place(&self, tables: Vec<Tensor<2>>) -> Result<Weights<Matrix>, Error> {
        let mut values = Vec::new();
        for table in tables {
            values.push(self.device.read(table).await?);
        }
        self.model.with_values(&self.start.weights, &values)
    }

    /// As they are now.
    pub async fn weights(&self) -> Result<Weights<Matrix>, Error> {
        self.in_place(self.values()).await
    }
}

/// Has a decoder's parameters learn in proportion to their size, since families differ tenfold in
/// that.
pub(crate) fn by_size(rate: f64) -> impl Fn(f32) -> f64 {
    /// None counts as smaller than this.
    const LEAST_SIZE: f32 = 0.02;
    move |size| rate * f64::from(size.max(LEAST_SIZE))
}

/// A test after some steps that gives no numbers shows that they have diverged.
pub(crate) fn diverged(error: Error) -> Error {
    match error {
        Error::NotFinite => Error::Unmade(
            "The training has diverged. The best result so far is kept. For another, try \
             another seed or text."
                .into(),
        ),
        other => other,
    }
}
