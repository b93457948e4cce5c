//! Makes a lane's screen, and checks that it is safe and that it saves enough.

use super::{PANEL_ROWS, Projection, Query, Screen, Sketch, projection_of};
use crate::sampler::Sampler;
use crate::{
    Backend, Error, Lane, Output, Sampling, SequenceInput, Sizes, TokenId, math, mixed_passage,
    sha256,
};

/// Of the bytes that a token reads.
const LEAST_SAVING: f64 = 0.06;
/// A smaller projection takes too little time to be worth a sketch.
const LEAST_BYTES: u64 = 4_000_000;
/// One state in so many is kept from the basis, for the check.
const HELD_OUT: usize = 12;
/// The mean square of the errors, in units of what the sketch claims.
const MOST_VARIANCE: f32 = 1.2;

/// What a new screen did on states that it was not fitted to.
pub struct Outcome {
    pub screen: Screen,
    /// Whether it changed no pick, erred no more than it claims, and saved enough.
    pub has_passed: bool,
}

/// `share_read` is how much of the projection is read beside the sketch.
async fn saves_enough<B: Backend>(backend: &mut B, share_read: f64) -> Result<bool, Error> {
    let sketch = Sketch::bytes_for(backend.sizes());
    let projection = projection_of(backend)?.bytes();
    let saved = projection as f64 * (1.0 - share_read) - sketch as f64;
    let all = backend.read_weights(0).await?.unwrap_or(u64::MAX);
    Ok(projection >= LEAST_BYTES && saved >= LEAST_SAVING * all as f64)
}

/// Whether a screen could pass its check, by its size alone.
pub async fn is_worth_trying<B: Backend>(backend: &mut B) -> Result<bool, Error> {
    saves_enough(backend, 0.0).await
}

impl<B: Backend> Lane<B> {
    /// Hexadecimal digits that differ for other weights, as a token's logits do.
    pub async fn fingerprint(&mut self) -> Result<String, Error> {
        let logits = run_fresh(&mut self.backend, &[TokenId(0)], 1, Output::Logits).await?;
        Ok(sha256(bytemuck::cast_slice(&logits)))
    }

    /// `None` if the model cannot read the built-in passage.
    pub async fn make_screen(&mut self) -> Result<Option<Outcome>, Error> {
        let sizes = self.backend.sizes();
        let Some(tokens) = mixed_passage(&self.tokenizer, sizes)? else {
            return Ok(None);
        };
        let states =
            run_fresh(&mut self.backend, &tokens, tokens.len() - 1, Output::Hidden).await?;
        let mut fitted = Vec::new();
        let mut held_out = Vec::new();
        for (count, state) in (1..).zip(states.chunks(sizes.width)) {
            if count % HELD_OUT == 0 {
                held_out.push(state);
            } else {
                fitted.extend_from_slice(state);
            }
        }
        let projection = projection_of(&mut self.backend)?;
        let mut screen = Screen::new(Sketch::of(projection, sizes, fitted)?, sizes.vocabulary);
        let has_passed = match screen.try_on(projection, sizes, &held_out)? {
            Some(share_read) => saves_enough(&mut self.backend, share_read).await?,
            None => false,
        };
        Ok(Some(Outcome { screen, has_passed }))
    }
}

async fn run_fresh<B: Backend>(
    backend: &mut B,
    tokens: &[TokenId],
    outputs: usize,
    output: Output,
) -> Result<Vec<f32>, Error> {
    let input = SequenceInput {
        cache: &mut B::Cache::default(),
        tokens,
        outputs,
    };
    backend.run(&mut [input], output).await
}

impl Screen {
    pub fn to_bytes(&self) -> Vec<u8> {
        self.sketch.to_bytes()
    }

    /// The mean share of the projection that a pick reads, or `None` if it is not shown to be safe.
    fn try_on(
        &mut self,
        projection: &mut dyn Projection,
        sizes: Sizes,
        states: &[&[f32]],
    ) -> Result<Option<f64>, Error> {
        let panels: Vec<u32> = (0..sizes.vocabulary.div_ceil(PANEL_ROWS) as u32).collect();
        let mut exact = Vec::new();
        let mut shares = Vec::new();
        let mut variance = 0.0;
        for (seed, state) in (0..).zip(states) {
            projection.project(state, &panels, &mut exact);
            exact.truncate(sizes.vocabulary);
            variance += self.variance(projection, state, &exact) / states.len() as f32;
            if !variance.is_finite() {
                return Ok(None);
            }
            for sampling in [Sampling::GREEDY, Sampling::READABLE] {
                let mut sampler = Sampler::new(Sampling { seed, ..sampling }, exact.len(), &[]);
                let known = sampler.clone().pick(&mut exact.clone())?;
                let (found, share) = self.pick(projection, state, &mut sampler)?;
                if found != known {
                    return Ok(None);
                }
                shares.push(share);
            }
        }
        let is_safe = !states.is_empty() && variance <= MOST_VARIANCE;
        Ok(is_safe.then(|| shares.iter().sum::<f64>() / shares.len() as f64))
    }

    /// Of the estimates' errors, each in units of its claimed spread.
    fn variance(&mut self, projection: &mut dyn Projection, state: &[f32], exact: &[f32]) -> f32 {
        let query = self.sketch.query(state);
        projection.ceilings(&self.sketch, &query, &mut self.logits);
        for (token, (logit, exact)) in self.logits.iter_mut().zip(exact).enumerate() {
            let error = self.sketch.heads[token / PANEL_ROWS].errors[token % PANEL_ROWS];
            let margin = error * query.margin() + Query::LEAST_MARGIN;
            *logit = (*logit - margin - exact) / (margin / super::MARGIN);
        }
        math::sum_of(&self.logits, |error| error * error) / exact.len() as f32
    }
}
