//! A task model's layers as they learn. The loss, and an encoder's head, are on the host.

use photofinish_engine::matrix::Matrix;
use photofinish_engine::{Error, Head, HeadSpec, Output, SequenceInput, Spec, TokenId, Weights};
use photofinish_finetune::{EncoderLearner, Example, Job, Parameter};

use crate::learner::{Learner, by_size};
use crate::pass::Cache;
use crate::state::read_parameters;
use crate::{BurnDevice, Learns, Start, Unresumed};

/// Takes each example with its results, and returns a loss's gradient at all of those.
pub type Loss<'a> = &'a mut dyn FnMut(&[(&Example, &[f32])]) -> Vec<f32>;

pub enum Layers {
    /// An encoder on the CPU, by gradients that are written out.
    Direct(Box<EncoderLearner>),
    Burn(Box<Learner>),
}

/// How many rows of results it has: an encoder's states, or a decoder's logits for the answer.
fn outputs(example: &Example) -> usize {
    if example.answer.is_empty() {
        example.tokens.len()
    } else {
        example.answer.len()
    }
}

fn gradient(loss: Loss<'_>, batch: &[&Example], mut results: &[f32]) -> Vec<f32> {
    let width = results.len() / batch.iter().map(|example| outputs(example)).sum::<usize>();
    let mut scored = Vec::new();
    for &example in batch {
        scored.push((
            example,
            results
                .split_off(..outputs(example) * width)
                .unwrap_or_default(),
        ));
    }
    loss(&scored)
}

impl Layers {
    pub fn new(job: &Job, device: &BurnDevice) -> Self {
        match device.is_cpu() && job.spec().gives_states() {
            true => Self::Direct(EncoderLearner::new(&job.start.backend).into()),
            false => Self::in_burn(job, device),
        }
    }

    pub fn in_burn(job: &Job, device: &BurnDevice) -> Self {
        let plain = &job.start.backend;
        let mut weights = plain.weights.clone();
        let mut spec = Spec {
            task: None,
            ..plain.spec.clone()
        };
        if spec.gives_states() {
            spec.head = HeadSpec::States;
            weights.head = Head::States;
        }
        let vectors = job.own_vectors(&spec);
        let start = Start {
            spec,
            weights,
            logit_bias: plain.logit_bias.clone(),
            learns: Learns::Layers,
            vectors,
        };
        Self::Burn(Learner::new(device.clone(), start).into())
    }

    /// `rate` is as in a `Recipe`.
    pub async fn step(
        &mut self,
        spec: &Spec,
        batch: &[&Example],
        rate: f64,
        loss: Loss<'_>,
    ) -> Result<(), Error> {
        let learner = match self {
            Self::Burn(learner) => learner,
            Self::Direct(learner) => {
                let messages: Vec<&[TokenId]> =
                    batch.iter().map(|example| &example.tokens[..]).collect();
                let tape = learner.forward(&messages);
                learner.descend(&tape, gradient(loss, batch, tape.states()), rate as f32);
                return Ok(());
            }
        };
        let mut caches = vec![Cache::default(); batch.len()];
        let mut inputs = Vec::new();
        for (example, cache) in batch.iter().zip(&mut caches) {
            inputs.push(SequenceInput {
                cache,
                tokens: &example.tokens,
                outputs: outputs(example),
            });
        }
        let output = if spec.gives_states() {
            Output::States
        } else {
            Output::Logits
        };
        let results = learner
            .recording_pass()?
            .forward(&mut inputs, output)
            .ok_or(Error::TextTooShort)?;
        let values = learner.device.read(results.clone().inner()).await?;
        let at_results = learner
            .device
            .table(gradient(loss, batch, &values), results.dims()[1]);
        let gradients = learner.gradients(results, at_results);
        match spec.gives_states() {
            true => learner.descend(gradients, |_| rate).await,
            false => learner.descend(gradients, by_size(rate)).await,
        }
    }

    pub async fn weights(&self) -> Result<Weights<Matrix>, Error> {
        match self {
            Self::Direct(learner) => learner.weights(),
            Self::Burn(learner) => learner.weights().await,
        }
    }

    /// Both kinds list them in one order, so a run can go on on another processor.
    pub async fn parameters(&self) -> Result<Vec<Parameter>, Error> {
        match self {
            Self::Direct(learner) if learner.steps == 0 => Ok(Vec::new()),
            Self::Direct(learner) => Ok(learner.parameters.clone()),
            Self::Burn(learner) => learner.parameters().await,
        }
    }

    pub(crate) fn restore(&mut self, state: &[u8], steps: usize) -> Result<(), Unresumed> {
        let learner = match self {
            Self::Burn(learner) => return learner.restore(state, steps),
            Self::Direct(learner) => learner,
        };
        let lengths: Vec<usize> = learner
            .parameters
            .iter()
            .map(|one| one.values.len())
            .collect();
        for (own, stored) in learner
            .parameters
            .iter_mut()
            .zip(read_parameters(state, steps, &lengths)?)
        {
            *own = stored;
        }
        learner.steps = steps;
        Ok(())
    }
}
