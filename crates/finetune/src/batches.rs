//! The order in which examples are learned from, and the learning rate along it.

use crate::Example;

/// The most tokens in a batch, which bounds the memory of a step.
const BATCH_TOKENS: usize = 2048;
/// Examples in a batch are within about this many tokens of each other, since those of one length
/// go through attention together.
const LENGTH_JITTER: u64 = 4;
/// The share of the steps in which the learning rate rises to its peak.
const WARM_UP: f32 = 0.06;

/// Each batch has indices of examples.
pub struct Batches(pub Vec<Vec<usize>>);

impl Batches {
    /// For so many passes over the examples, with at most `rows` in a batch.
    pub(crate) fn new(examples: &[&Example], rows: usize, epochs: usize, seed: u32) -> Self {
        // `usize` would give another order in 32-bit WebAssembly.
        let mut random = fastrand::Rng::with_seed(seed.into());
        let length = |at: usize| examples[at].tokens.len();
        let mut all = Vec::new();
        for _ in 0..epochs {
            let mut order: Vec<usize> = (0..examples.len()).collect();
            order.sort_by_cached_key(|&at| {
                1000 * length(at) as u64 + random.u64(..1000 * LENGTH_JITTER)
            });
            let mut batches: Vec<Vec<usize>> = Vec::new();
            for at in order {
                let has_room =
                    |batch: &&mut Vec<usize>| batch.len() < rows.min(BATCH_TOKENS / length(at));
                match batches.last_mut().filter(has_room) {
                    Some(batch) => batch.push(at),
                    None => batches.push(vec![at]),
                }
            }
            batches.sort_by_cached_key(|_| random.u64(..));
            all.extend(batches);
        }
        Self(all)
    }

    /// The share of the peak learning rate at this step. After the warm-up it falls evenly to
    /// nothing.
    pub fn rate_share(&self, step: usize) -> f32 {
        let steps = self.0.len() as f32;
        let rising = (step + 1) as f32 / (WARM_UP * steps);
        rising.min(1.0) * (1.0 - step as f32 / steps)
    }
}
