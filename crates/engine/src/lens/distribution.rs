//! The arithmetic of one prediction.

use photofinish_protocol::TokenId;
use photofinish_protocol::lens::PositionScore;

use crate::{Error, math};

/// A row of logits, with what turns them into log-probabilities.
pub struct Distribution<'a> {
    logits: &'a [f32],
    most: f32,
    /// Σ exp(logit − most)
    total: f64,
}

/// Values summed in f32 before the sum moves to f64.
const RUN: usize = 256;

impl<'a> Distribution<'a> {
    pub fn of(logits: &'a [f32]) -> Result<Self, Error> {
        if !math::all_finite(logits) {
            return Err(Error::NotFinite);
        }
        let most = math::max(logits);
        let total = logits
            .chunks(RUN)
            .map(|run| f64::from(math::sum_of(run, |x| math::exp(x - most))))
            .sum();
        Ok(Self {
            logits,
            most,
            total,
        })
    }

    /// ln p(id)
    pub fn logprob(&self, id: TokenId) -> f64 {
        f64::from(self.logits[id.index()] - self.most) - self.total.ln()
    }

    /// The probability of the likeliest token.
    pub fn confidence(&self) -> f64 {
        1.0 / self.total
    }

    /// The likeliest tokens and their probabilities, in order.
    pub fn top(&self, count: usize) -> Vec<(TokenId, f32)> {
        let mut top: Vec<(u32, f32)> = Vec::with_capacity(count + 1);
        for (id, &logit) in (0..).zip(self.logits) {
            if top.len() < count || logit > top[count - 1].1 {
                top.insert(top.partition_point(|kept| kept.1 >= logit), (id, logit));
                top.truncate(count);
            }
        }
        top.into_iter()
            .map(|(id, _)| (TokenId(id), self.logprob(TokenId(id)).exp() as f32))
            .collect()
    }

    /// KL(self ‖ other), and whether they have the same top token.
    pub fn against(&self, other: &Self) -> PositionScore {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn score(reference: &[f32], lane: &[f32]) -> PositionScore {
        Distribution::of(reference)
            .unwrap()
            .against(&Distribution::of(lane).unwrap())
    }

    #[test]
    fn kl_runs_from_the_reference_to_the_lane() {
        let reference = [0.9f32, 0.1].map(|p| p.ln() - 100.0);
        let lane = [0.4f32, 0.6].map(|p| p.ln() + 7.0);
        let score = score(&reference, &lane);
        assert!((score.kl - 0.550_661).abs() < 1e-5, "{score:?}");
        assert!(!score.same_top);
    }

    #[test]
    fn a_small_kl_over_a_large_vocabulary_is_accurate() {
        let mut random = fastrand::Rng::with_seed(4);
        let reference: Vec<f32> = (0..50_257).map(|_| random.f32() * 20.0 - 90.0).collect();
        let lane: Vec<f32> = reference
            .iter()
            .map(|logit| logit + random.f32() * 0.1)
            .collect();
        let log_softmax = |logits: &[f32]| {
            let total = logits.iter().map(|&x| f64::from(x).exp()).sum::<f64>().ln();
            logits
                .iter()
                .map(|&x| f64::from(x) - total)
                .collect::<Vec<_>>()
        };
        let exact: f64 = log_softmax(&reference)
            .iter()
            .zip(log_softmax(&lane))
            .map(|(p, q)| p.exp() * (p - q))
            .sum();
        assert!((score(&reference, &lane).kl / exact - 1.0).abs() < 1e-3);
        assert_eq!(
            score(&lane, &lane),
            PositionScore {
                kl: 0.0,
                same_top: true
            }
        );
    }

    #[test]
    fn the_top_tokens_come_in_order_with_their_probabilities() {
        let logits = [0.1f32, 0.4, 0.05, 0.15, 0.3].map(f32::ln);
        let top = Distribution::of(&logits).unwrap().top(3);
        let rounded: Vec<_> = top
            .iter()
            .map(|(id, probability)| (id.0, (probability * 1e4).round()))
            .collect();
        assert_eq!(rounded, [(1, 4000.0), (4, 3000.0), (3, 1500.0)]);
    }
}
