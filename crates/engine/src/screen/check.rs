//! Makes a lane's screen, and checks that it is safe and that it saves enough.

use super::{DeviceProjection, HostProjection, MARGIN, PANEL_ROWS, Projection, Screen, Sketch};
use crate::sampler::Sampler;
use crate::{
    Backend, CompletionRequest, Error, Lane, Output, Prompt, Sampling, SequenceInput, Silent,
    Sizes, TokenId, math, mixed_passage, sha256,
};

/// Of the bytes that a token reads.
const LEAST_SAVING: f64 = 0.06;
/// A smaller projection takes too little time to be worth a sketch.
const LEAST_BYTES: u64 = 4_000_000;
/// One state in so many is kept from the basis, for the check.
const HELD_OUT: usize = 12;
/// The mean square of the errors, in units of what the sketch claims.
const MOST_VARIANCE: f32 = 1.2;
/// Those of a timed run on a device.
const TIMED_TOKENS: usize = 24;
const CHECKED_SAMPLINGS: [Sampling; 2] = [Sampling::GREEDY, Sampling::READABLE];

/// What a new screen did on states that it was not fitted to.
pub struct Outcome {
    pub screen: Screen,
    /// Whether it changed no pick, erred no more than it claims, and saved enough.
    pub has_passed: bool,
}

/// `share_read` is how much of the projection is read beside the sketch.
async fn saves_enough<B: Backend>(backend: &mut B, share_read: f64) -> Result<bool, Error> {
    let sketch = Sketch::bytes_for(backend.sizes());
    let projection = Projection::of(backend)?.bytes();
    let saved = projection as f64 * (1.0 - share_read) - sketch as f64;
    let all = backend.read_weights(0).await?.unwrap_or(u64::MAX);
    Ok(projection >= LEAST_BYTES && saved >= LEAST_SAVING * all as f64)
}

/// Whether a screen could pass its check, before it is made.
pub async fn is_worth_trying<B: Backend>(backend: &mut B) -> Result<bool, Error> {
    match Projection::of(backend)? {
        Projection::OnDevice(projection) if projection.is_emulated() => Ok(false),
        _ => saves_enough(backend, 0.0).await,
    }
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
        let sketch = Sketch::of(Projection::of(&mut self.backend)?, sizes, fitted).await?;
        let mut screen = Screen::new(sketch, sizes.vocabulary);
        let has_passed = match Projection::of(&mut self.backend)? {
            Projection::OnHost(projection) => match screen.try_on(projection, sizes, &held_out)? {
                Some(share_read) => saves_enough(&mut self.backend, share_read).await?,
                None => false,
            },
            Projection::OnDevice(projection) => {
                projection.set_sketch(Some(&screen.sketch));
                let is_safe = screen.is_safe_on(projection, sizes, &held_out).await?;
                self.screen = Some(screen);
                let is_faster = is_safe && self.is_faster_screened(tokens[0]).await?;
                screen = self.screen.take().ok_or(Error::OutOfOrder)?;
                is_faster
            }
        };
        Ok(Some(Outcome { screen, has_passed }))
    }

    /// On a GPU, the screen's dispatches can cost more than the bytes that they save.
    async fn is_faster_screened(&mut self, start: TokenId) -> Result<bool, Error> {
        let prompt = Prompt::Tokens(vec![start]);
        let request = CompletionRequest::plain(prompt, TIMED_TOKENS, Sampling::READABLE);
        let mut best = [0.0f64; 2];
        for _ in 0..2 {
            let screened = self.time(&request, &mut Silent).await?;
            let whole = self.time_unscreened(&request, &mut Silent).await?;
            for (best, answer) in best.iter_mut().zip([screened, whole]) {
                *best = best.max(answer.timing.decode_tokens_per_s.unwrap_or(0.0));
            }
        }
        Ok(best[0] > best[1] * (1.0 + LEAST_SAVING))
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
        projection: &mut dyn HostProjection,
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
            for sampling in CHECKED_SAMPLINGS {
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

    async fn is_safe_on(
        &self,
        projection: &mut dyn DeviceProjection,
        sizes: Sizes,
        states: &[&[f32]],
    ) -> Result<bool, Error> {
        let mut variance = 0.0;
        for (seed, state) in (0..).zip(states) {
            for sampling in CHECKED_SAMPLINGS {
                let start = [TokenId(0)];
                let sampler = Sampler::new(Sampling { seed, ..sampling }, sizes.vocabulary, &start);
                let (known, exact) = projection.pick(state, &sampler).await?;
                let (found, estimates) = projection.pick(state, &sampler.screened()).await?;
                if found != known {
                    return Ok(false);
                }
                if sampling == Sampling::GREEDY {
                    variance += self.mean_square(state, (&estimates, 0.0), &exact);
                }
            }
        }
        Ok(!states.is_empty() && variance <= MOST_VARIANCE * states.len() as f32)
    }

    fn variance(
        &mut self,
        projection: &mut dyn HostProjection,
        state: &[f32],
        exact: &[f32],
    ) -> f32 {
        let query = self.sketch.query(state);
        projection.ceilings(&self.sketch, &query, &mut self.logits);
        self.mean_square(state, (&self.logits, MARGIN), exact)
    }

    /// Of the errors of estimates that are `raised` by so many spreads, each in units of its claimed
    /// spread.
    fn mean_square(&self, state: &[f32], (estimates, raised): (&[f32], f32), exact: &[f32]) -> f32 {
        let query = self.sketch.query(state);
        let error =
            |token| (estimates[token] - exact[token]) / self.sketch.spread(token, &query) - raised;
        let errors: Vec<f32> = (0..exact.len()).map(error).collect();
        math::sum_of(&errors, |error| error * error) / exact.len() as f32
    }
}
