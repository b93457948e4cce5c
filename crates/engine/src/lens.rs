//! Scores lanes on one shared token sequence.
//!
//! Free-running lanes part after their first different token, and from then on their distributions
//! cannot be compared. Here every lane reads the same tokens.

use photofinish_protocol::{LensReport, PositionScore, TokenId};

use crate::{Backend, Error, Output, Step, math};

/// Positions per pass: it bounds the logits in memory, at 200 kB a row for GPT-2.
const ROWS_PER_PASS: usize = 64;

/// A row of logits, with what turns them into log-probabilities.
struct Distribution<'a> {
    logits: &'a [f32],
    most: f32,
    /// Σ exp(logit − most)
    total: f64,
}

/// Values summed in f32 before the sum moves to f64.
const RUN: usize = 256;

impl<'a> Distribution<'a> {
    fn of(logits: &'a [f32]) -> Result<Self, Error> {
        if !math::all_finite(logits) {
            return Err(Error::NotFinite);
        }
        let most = math::max(logits);
        let total = logits.chunks(RUN).map(|run| f64::from(math::sum_of(run, |x| math::exp(x - most)))).sum();
        Ok(Self { logits, most, total })
    }

    /// −ln p(id)
    fn surprise(&self, id: TokenId) -> f64 {
        self.total.ln() - f64::from(self.logits[id.index()] - self.most)
    }

    /// KL(self ‖ other), and whether they have the same top token.
    fn against(&self, other: &Self) -> PositionScore {
        let mut weighted = 0.0;
        let mut terms = [0.0; RUN];
        for (ours, theirs) in self.logits.chunks(RUN).zip(other.logits.chunks(RUN)) {
            for ((term, our), their) in terms.iter_mut().zip(ours).zip(theirs) {
                *term = math::exp(our - self.most) * ((our - self.most) - (their - other.most));
            }
            weighted += f64::from(math::sum_of(&terms[..ours.len()], |term| term));
        }
        PositionScore {
            // Rounding can take a KL of almost nothing below zero.
            kl: (weighted / self.total + (other.total / self.total).ln()).max(0.0),
            same_top: math::argmax(self.logits) == math::argmax(other.logits),
        }
    }
}

/// Compares two lanes' logits row by row.
pub fn score(reference: &[f32], lane: &[f32], vocabulary: usize) -> Result<Vec<PositionScore>, Error> {
    let rows = reference.chunks(vocabulary).zip(lane.chunks(vocabulary));
    rows.map(|(reference, lane)| Ok(Distribution::of(reference)?.against(&Distribution::of(lane)?))).collect()
}

/// Reads one sequence on one backend, a stretch at a time.
pub struct Reading<B: Backend> {
    cache: B::Cache,
    capacity: usize,
    read: Vec<TokenId>,
}

impl<B: Backend> Reading<B> {
    pub fn new(backend: &mut B, capacity: usize) -> Result<Self, Error> {
        Ok(Self { cache: backend.new_cache(capacity)?, capacity, read: Vec::new() })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The logits after each of `ids[from..]`. What it has already read of `ids[..from]` is not run again.
    pub async fn predict(&mut self, backend: &mut B, ids: &[TokenId], from: usize) -> Result<Vec<f32>, Error> {
        let kept = self.read.iter().zip(&ids[..from]).take_while(|(read, id)| read == id).count();
        self.read.truncate(kept);
        backend.truncate(&mut self.cache, kept);
        let step = Step { cache: &mut self.cache, tokens: &ids[kept..], outputs: ids.len() - from };
        let logits = backend.run(&mut [step], Output::Logits).await?;
        self.read.extend_from_slice(&ids[kept..]);
        Ok(logits)
    }
}

/// Cuts a text into windows that do not overlap. A shorter last one is dropped, unless it is the only one.
pub fn windows(ids: &[TokenId], window: usize, context: usize) -> Result<Vec<&[TokenId]>, Error> {
    if ids.len() < 2 {
        return Err(Error::TextTooShort);
    }
    if !(2..=context).contains(&window) {
        return Err(Error::Window { window, context });
    }
    Ok(ids.chunks_exact(window.min(ids.len())).collect())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub lens: LensReport,
    pub perplexity_full: f64,
    pub perplexity_fast: f64,
}

/// Scores every position of the windows but each one's last. `on_scored` gets the count so far.
pub async fn compare<Full: Backend, Fast: Backend>(
    full: &mut Full,
    fast: &mut Fast,
    windows: &[&[TokenId]],
    mut on_scored: impl FnMut(usize),
) -> Result<Comparison, Error> {
    let vocabulary = full.decoder().vocabulary;
    let mut scores = Vec::new();
    let (mut full_surprise, mut fast_surprise) = (0.0, 0.0);
    for window in windows {
        let inputs = &window[..window.len() - 1];
        let mut full_reading = Reading::new(full, inputs.len())?;
        let mut fast_reading = Reading::new(fast, inputs.len())?;
        for from in (0..inputs.len()).step_by(ROWS_PER_PASS) {
            let ids = &inputs[..inputs.len().min(from + ROWS_PER_PASS)];
            let full_logits = full_reading.predict(full, ids, from).await?;
            let fast_logits = fast_reading.predict(fast, ids, from).await?;
            let rows = full_logits.chunks(vocabulary).zip(fast_logits.chunks(vocabulary));
            for ((full_row, fast_row), &next) in rows.zip(&window[from + 1..]) {
                let (full_row, fast_row) = (Distribution::of(full_row)?, Distribution::of(fast_row)?);
                full_surprise += full_row.surprise(next);
                fast_surprise += fast_row.surprise(next);
                scores.push(full_row.against(&fast_row));
            }
            on_scored(scores.len());
        }
    }
    let perplexity = |surprise: f64| (surprise / scores.len() as f64).exp();
    Ok(Comparison {
        lens: LensReport::of(&scores, None),
        perplexity_full: perplexity(full_surprise),
        perplexity_fast: perplexity(fast_surprise),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kl_runs_from_the_reference_to_the_lane() {
        let reference = [0.9f32, 0.1].map(|p| p.ln() - 100.0);
        let lane = [0.4f32, 0.6].map(|p| p.ln() + 7.0);
        let score = score(&reference, &lane, 2).unwrap()[0];
        assert!((score.kl - 0.550_661).abs() < 1e-5, "{score:?}");
        assert!(!score.same_top);
    }

    #[test]
    fn a_small_kl_over_a_large_vocabulary_is_accurate() {
        let mut random = fastrand::Rng::with_seed(4);
        let reference: Vec<f32> = (0..50_257).map(|_| random.f32() * 20.0 - 90.0).collect();
        let lane: Vec<f32> = reference.iter().map(|logit| logit + random.f32() * 0.1).collect();
        let log_softmax = |logits: &[f32]| {
            let total = logits.iter().map(|&x| f64::from(x).exp()).sum::<f64>().ln();
            logits.iter().map(|&x| f64::from(x) - total).collect::<Vec<_>>()
        };
        let exact: f64 = log_softmax(&reference).iter().zip(log_softmax(&lane)).map(|(p, q)| p.exp() * (p - q)).sum();
        assert!((score(&reference, &lane, 50_257).unwrap()[0].kl / exact - 1.0).abs() < 1e-3);
        assert_eq!(score(&lane, &lane, 50_257).unwrap(), [PositionScore { kl: 0.0, same_top: true }]);
    }

    #[test]
    fn a_short_last_window_is_dropped_unless_it_is_alone() {
        let ids = [TokenId(0); 11];
        let lengths = |window| windows(&ids, window, 16).map(|all| all.iter().map(|one| one.len()).collect::<Vec<_>>());
        assert_eq!(lengths(4), Ok(vec![4, 4]));
        assert_eq!(lengths(16), Ok(vec![11]));
        assert_eq!(lengths(1), Err(Error::Window { window: 1, context: 16 }));
        assert_eq!(lengths(17), Err(Error::Window { window: 17, context: 16 }));
        assert_eq!(windows(&ids[..1], 4, 16), Err(Error::TextTooShort));
    }
}
