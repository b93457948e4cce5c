//! A few windows that are run again and again, to measure the KL that a change to the f32 model
//! adds.
//!
//! Only the tokens that the unchanged model finds likeliest are scored. That spares the vocabulary
//! projection, which is up to half of a small model, and changes the KL of every trial in much the
//! same way.

use std::ops::Range;

use photofinish_cpu::Cpu;
use photofinish_engine::lens::Distribution;
use photofinish_engine::{Backend, Error, Output, SequenceInput, TokenId, math};

/// The tokens that are scored at each position.
const LIKELIEST: usize = 64;

pub struct Probes<'a> {
    windows: &'a [Vec<TokenId>],
    /// By window: the residual stream that a trial starts from. It is empty before the embedding.
    pub streams: Vec<Vec<f32>>,
    /// By position: those tokens, and their logits.
    known: Vec<(Vec<TokenId>, Vec<f32>)>,
}

impl<'a> Probes<'a> {
    pub async fn new(model: &mut Cpu, windows: &'a [Vec<TokenId>]) -> Result<Self, Error> {
        let mut known = Vec::new();
        let vocabulary = model.sizes().vocabulary;
        for tokens in windows {
            let input = SequenceInput {
                cache: &mut Default::default(),
                tokens,
                outputs: tokens.len(),
            };
            for logits in model
                .run(&mut [input], Output::Logits)
                .await?
                .chunks(vocabulary)
            {
                let likeliest = Distribution::of(logits)?.top(LIKELIEST).into_iter();
                known.push(likeliest.map(|(id, _)| (id, logits[id.index()])).unzip());
            }
        }
        Ok(Self {
            windows,
            streams: vec![Vec::new(); windows.len()],
            known,
        })
    }

    /// The mean KL of the model as it is now, where the streams go through these stages. The last
    /// must be among them.
    pub fn kl(&self, model: &mut Cpu, stages: &[Range<usize>]) -> Result<f64, Error> {
        let width = model.sizes().width;
        let divisor = model.spec().logit_divisor;
        let mut sum = 0.0;
        let mut known = self.known.iter();
        let mut row = vec![0.0; width];
        for (window, stream) in self.windows.iter().zip(&self.streams) {
            let mut stream = stream.clone();
            for stages in stages {
                model.run_stages(stages.clone(), window, &mut stream, &mut |_, _| ())?;
            }
            for (hidden, (ids, logits)) in stream.chunks(width).zip(&mut known) {
                let logit = |id: &TokenId| {
                    model.weights().projection().read_row(id.index(), &mut row);
                    math::dot(&row, hidden) / divisor
                };
                let found: Vec<f32> = ids.iter().map(logit).collect();
                sum += Distribution::of(logits)?
                    .against(&Distribution::of(&found)?)
                    .kl;
            }
        }
        Ok(sum / self.known.len() as f64)
    }
}
