//! Figures over many positions or questions, each with a 95% interval.
//!
//! The intervals take the observations as independent. Neighbouring tokens are not quite, so they
//! are a floor.

use serde::{Deserialize, Serialize};

use crate::lens::PositionScore;

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_964;

/// A bound that the observations are too few to give is 0 or infinite.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// The mean, and half the width of Student's interval around it.
fn mean_and_margin(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    if values.len() < 2 {
        return (mean, f64::INFINITY);
    }
    let t = distrs::StudentsT::ppf(0.975, count - 1.0);
    let variance = values
        .iter()
        .map(|value| (value - mean).powi(2))
        .sum::<f64>()
        / (count - 1.0);
    (mean, t * (variance / count).sqrt())
}

impl Estimate {
    /// The mean of values that are never negative. Such values have a long tail, so the interval is
    /// taken on a log scale.
    pub fn mean(values: &[f64]) -> Self {
        let (value, margin) = mean_and_margin(values);
        let factor = if value > 0.0 {
            (margin / value).exp()
        } else {
            1.0
        };
        Self {
            value,
            low: value / factor,
            high: value * factor,
        }
    }

    /// The geometric mean of ratios, each from two runs that took turns.
    pub fn ratio(ratios: &[f64]) -> Self {
        let (mean, margin) =
            mean_and_margin(&ratios.iter().map(|ratio| ratio.ln()).collect::<Vec<_>>());
        Self {
            value: mean.exp(),
            low: (mean - margin).exp(),
            high: (mean + margin).exp(),
        }
    }

    /// From the logprob of each token.
    pub fn perplexity(logprobs: &[f64]) -> Self {
        let (mean, margin) = mean_loss_and_margin(logprobs);
        Self {
            value: mean.exp(),
            low: (mean - margin).max(0.0).exp(),
            high: (mean + margin).exp(),
        }
    }

    /// From the logprob of each token, and the length of their text.
    pub fn bits_per_byte(logprobs: &[f64], bytes: usize) -> Self {
        let (mean, margin) = mean_loss_and_margin(logprobs);
        let scale = logprobs.len() as f64 / bytes as f64 / std::f64::consts::LN_2;
        Self {
            value: mean * scale,
            low: (mean - margin).max(0.0) * scale,
            high: (mean + margin) * scale,
        }
    }

    /// Wilson's interval, which stays wide when a short run has no miss.
    pub fn share(hits: usize, count: usize) -> Self {
        let value = hits as f64 / count as f64;
        let spread = Z * Z / count as f64;
        let centre = (value + spread / 2.0) / (1.0 + spread);
        let margin =
            (spread * value * (1.0 - value) + spread * spread / 4.0).sqrt() / (1.0 + spread);
        Self {
            value,
            low: (centre - margin).max(0.0),
            high: if hits == count { 1.0 } else { centre + margin },
        }
    }

    /// The change in a share over the same `count` cases. Agresti and Min's interval, which stays
    /// wide when none of a few has changed.
    pub fn paired(gains: usize, losses: usize, count: usize) -> Self {
        let net = gains as f64 - losses as f64;
        let padded = count as f64 + 2.0;
        let margin = Z * ((gains + losses + 1) as f64 - net * net / padded).sqrt();
        let [low, high] =
            [net - margin, net + margin].map(|bound| (bound / padded).clamp(-1.0, 1.0));
        Self {
            value: net / count as f64,
            low,
            high,
        }
    }

    /// The interval lies between the two ranks that the binomial distribution allows.
    fn quantile(sorted: &[f64], share: f64) -> Self {
        let count = sorted.len() as f64;
        let rank = sorted.len() as f64 * share;
        let margin = Z * (count * share * (1.0 - share)).sqrt();
        let at = |rank: f64| match rank as usize {
            0 => 0.0,
            rank => sorted.get(rank - 1).copied().unwrap_or(f64::INFINITY),
        };
        Self {
            value: at(rank.ceil()),
            low: at((rank - margin).floor()),
            high: at((rank + margin + 0.5).ceil()),
        }
    }
}

/// How far a lane's predictions are from the reference's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Divergence {
    pub tokens: usize,
    pub mean_kl: Estimate,
    pub median_kl: Estimate,
    pub p99_kl: Estimate,
    pub same_top: Estimate,
}

impl Divergence {
    /// `None` without a score.
    pub fn of(scores: &[PositionScore]) -> Option<Self> {
        Self::of_kls(
            scores.iter().map(|score| score.kl).collect(),
            scores.iter().filter(|score| score.same_top).count(),
        )
    }

    /// `same_tops` is at how many of these positions the top token was the same.
    pub fn of_kls(mut kls: Vec<f64>, same_tops: usize) -> Option<Self> {
        kls.sort_unstable_by(f64::total_cmp);
        (!kls.is_empty()).then(|| Self {
            tokens: kls.len(),
            mean_kl: Estimate::mean(&kls),
            median_kl: Estimate::quantile(&kls, 0.5),
            p99_kl: Estimate::quantile(&kls, 0.99),
            same_top: Estimate::share(same_tops, kls.len()),
        })
    }
}

/// A token's loss is its logprob without the sign.
fn mean_loss_and_margin(logprobs: &[f64]) -> (f64, f64) {
    let (mean, margin) = mean_and_margin(logprobs);
    (0.0 - mean, margin)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: Estimate, known: [f64; 3]) {
        let is_near =
            |(found, known): (f64, f64)| found == known || (found - known).abs() < 2e-3 * known;
        assert!(
            [found.low, found.value, found.high]
                .into_iter()
                .zip(known)
                .all(is_near),
            "{found:?}"
        );
    }

    #[test]
    fn a_short_run_without_a_miss_proves_little() {
        assert_near(Estimate::share(10, 10), [0.7225, 1.0, 1.0]);
        assert_near(Estimate::share(81, 263), [0.2553, 0.308, 0.3662]);
    }

    #[test]
    fn a_mean_has_students_interval_at_few_observations() {
        for (count, quantile) in [(2, 12.7062), (4, 3.1824), (6, 2.5706), (30, 2.0452)] {
            let values: Vec<f64> = (0..count).map(|index| f64::from(index % 2 * 2)).collect();
            let margin = mean_and_margin(&values).1 * f64::from(count - 1).sqrt();
            assert!((margin - quantile).abs() < 1e-4, "{count}: {margin}");
        }
    }

    #[test]
    fn quantiles_have_the_textbook_ranks() {
        let scores: Vec<_> = (1..=100)
            .rev()
            .map(|kl| PositionScore {
                kl: kl.into(),
                same_top: kl > 25,
            })
            .collect();
        let found = Divergence::of(&scores).unwrap();
        assert_near(found.median_kl, [40.0, 50.0, 61.0]);
        assert_near(found.p99_kl, [97.0, 99.0, f64::INFINITY]);
        assert_near(found.mean_kl, [45.06, 50.5, 56.6]);
        assert_eq!((found.tokens, found.same_top.value), (100, 0.75));
        assert_eq!(Divergence::of(&[]), None);
    }

    #[test]
    fn logprobs_give_perplexity_and_bits_per_byte() {
        let logprobs = [0.5, 0.25, 0.125].map(f64::ln);
        assert_near(Estimate::perplexity(&logprobs), [1.0, 4.0, 22.38]);
        assert_near(Estimate::bits_per_byte(&logprobs, 12), [0.0, 0.5, 1.121]);
        assert_eq!(Estimate::perplexity(&[1.0]).high, f64::INFINITY);
    }
}
