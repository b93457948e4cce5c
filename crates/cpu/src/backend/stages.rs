//! A pass in stages, for a search that changes one matrix and runs only what follows it.

use std::mem::swap;
use std::ops::Range;

use photofinish_engine::steps::{NormId, Product, Slot, Step};
use photofinish_engine::{Error, KvPrecision, Output, SequenceInput, TokenId, Weights};

use super::Cpu;
use crate::cache::Cache;
use crate::forward::Pass;
use crate::matrix::Matrix;

impl Cpu {
    /// The embedding is the first, each layer is one, and the final norm is the last.
    pub fn stages(&self) -> usize {
        self.spec.layers.len() + 2
    }

    pub fn weights(&self) -> &Weights<Matrix> {
        &self.weights
    }

    pub fn weights_mut(&mut self) -> &mut Weights<Matrix> {
        &mut self.weights
    }

    /// Takes a whole sequence's residual `stream` through these stages. After the last one it holds
    /// the input of the vocabulary projection. `observe` sees the input rows of each product,
    /// also of that one.
    pub fn run_stages(
        &mut self,
        stages: Range<usize>,
        tokens: &[TokenId],
        stream: &mut Vec<f32>,
        observe: &mut dyn FnMut(Product, &[f32]),
    ) -> Result<(), Error> {
        let output = if stages.end == self.stages() {
            Output::Hidden.slot()
        } else {
            Slot::Stream
        };
        let Self {
            spec,
            steps,
            weights,
            rotations,
            logit_bias,
            pool,
            space,
            ..
        } = self;
        let mut cache = Cache::default();
        cache.reserve(spec, KvPrecision::F32, tokens.len())?;
        rotations.reach(tokens.len());
        swap(stream, &mut space.slots[Slot::Stream]);
        let inputs = &mut [SequenceInput {
            cache: &mut cache,
            tokens,
            outputs: tokens.len(),
        }];
        let mut pass = Pass {
            extras: Default::default(),
            sizes: spec.sizes,
            weights,
            rotations,
            logit_bias,
            pool,
            space,
            inputs,
        };
        let mut stage = 0;
        for &step in &*steps {
            stage += usize::from(matches!(
                step,
                Step::Normalize(NormId::Mixer(_), _) | Step::KeepOutputs
            ));
            if stages.contains(&stage) {
                if let Step::Multiply(product) = step {
                    observe(product, &pass.space.slots[product.from]);
                }
                if !matches!(
                    step,
                    Step::Multiply(Product {
                        to: Slot::Logits,
                        ..
                    })
                ) {
                    pass.run(step);
                }
            }
        }
        swap(stream, &mut space.slots[output]);
        Ok(())
    }
}
