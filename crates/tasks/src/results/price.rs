//! What someone who chooses between lanes needs beside their accuracy: the cost, the labels that
//! are confused, and what routing would give.

use std::collections::BTreeMap;

use photofinish_protocol::ScoredChoice;

use super::{GradedAnswer, Results};

/// An answer whose confidence is under a threshold is handed over. At 1, all are.
const THRESHOLDS: [f64; 8] = [0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0];
const CONFUSIONS: usize = 5;

/// In dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub read: f64,
    pub written: f64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confusion {
    pub expected: String,
    pub answered: String,
    pub count: usize,
}

/// A lane that hands its unsure rows to the reference, worked out from the answers of both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Routed {
    pub threshold: f64,
    /// Shares of the graded rows.
    pub handed_over: f64,
    pub accuracy: f64,
    pub mean_ms: f64,
    /// In dollars for 1,000 rows.
    pub cost: Option<f64>,
}

fn mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let values: Vec<f64> = values.collect::<Option<_>>()?;
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

impl Results {
    fn answers(&self, lane: usize) -> &[GradedAnswer] {
        &self.lanes[lane].answers[..self.answered()]
    }

    /// Those that count towards an accuracy.
    fn graded_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.answered()).filter(|&task| self.tasks[task].is_graded() && !self.is_copy(task))
    }

    /// Of 1,000 such answers.
    fn dollars(&self, lane: usize, task: usize) -> Option<f64> {
        let price = self.lanes[lane].price?;
        let [read, written] = self.lanes[lane].answers[task].billed?;
        Some((read as f64 * price.read + written as f64 * price.written) / 1000.0)
    }

    /// In dollars for 1,000 answers, if it has a price and its endpoint counts its tokens.
    pub fn cost(&self, lane: usize) -> Option<f64> {
        mean((0..self.answered()).map(|task| self.dollars(lane, task)))
    }

    /// The mean KL from the reference over the labels, where both give their probabilities.
    pub fn label_kl(&self, lane: usize) -> Option<f64> {
        let pairs = self.answers(self.reference).iter().zip(self.answers(lane));
        mean(pairs.map(|(known, found)| ScoredChoice::kl(&known.choices, &found.choices)))
            .filter(|_| self.is_compared(lane))
    }

    /// The labels that it most often gives for another, the commonest first.
    pub fn confusions(&self, lane: usize) -> Vec<Confusion> {
        let mut counts = BTreeMap::<_, usize>::new();
        for task in self
            .graded_rows()
            .filter(|&task| self.is_right(lane, task) == Some(false))
        {
            let answer = &self.lanes[lane].answers[task];
            let text = answer.text.trim();
            let labels = self.setup.labels_for(&self.tasks[task], &self.labels);
            if !answer.choices.is_empty() || labels.iter().any(|label| label.trim() == text) {
                *counts
                    .entry((self.tasks[task].expected_text(), text))
                    .or_default() += 1;
            }
        }
        let confusion = |((expected, answered), count): ((String, &str), usize)| Confusion {
            expected,
            answered: answered.into(),
            count,
        };
        let mut all: Vec<_> = counts
            .into_iter()
            .map(confusion)
            .filter(|one| one.count > 1)
            .collect();
        all.sort_by_key(|one| std::cmp::Reverse(one.count));
        all.truncate(CONFUSIONS);
        all
    }

    /// Empty unless the lane says how sure it is, and the reference is another model.
    pub fn routing(&self, lane: usize) -> Vec<Routed> {
        let is_other = self.lanes[lane].model != self.lanes[self.reference].model;
        let routed = THRESHOLDS
            .into_iter()
            .map(|threshold| self.routed(lane, threshold));
        routed
            .collect::<Option<_>>()
            .filter(|_| is_other)
            .unwrap_or_default()
    }

    fn routed(&self, lane: usize, threshold: f64) -> Option<Routed> {
        let strong = self.reference;
        let is_handed = |task: usize| {
            Some(threshold >= 1.0 || self.lanes[lane].answers[task].confidence? < threshold)
        };
        let over_rows = |figure: &dyn Fn(usize, bool) -> Option<f64>| {
            mean(
                self.graded_rows()
                    .map(|task| figure(task, is_handed(task)?)),
            )
        };
        let mean_ms = |lane| {
            mean(
                self.answers(lane)
                    .iter()
                    .filter_map(|answer| answer.ms)
                    .map(Some),
            )
        };
        let handed_over = over_rows(&|_, is_handed| Some(f64::from(u8::from(is_handed))))?;
        Some(Routed {
            threshold,
            handed_over,
            accuracy: over_rows(&|task, is_handed| {
                let is_right = self.is_right(if is_handed { strong } else { lane }, task)?;
                Some(f64::from(u8::from(is_right)))
            })?,
            mean_ms: mean_ms(lane)? + handed_over * mean_ms(strong)?,
            cost: over_rows(&|task, is_handed| {
                Some(self.dollars(strong, task)? * f64::from(u8::from(is_handed)))
            }),
        })
    }
}
