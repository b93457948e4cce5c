//! Chooses the draft length that gives the most tokens a second, at the acceptance rate and the
//! costs of late.
//!
//! The costs are measured. Checking four positions takes as long as one where memory is slow, and
//! twice that where it is fast.

use std::time::Duration;

/// With the token before it, each fills the kernels' tiles. The longest is one pass of a GPU's
/// matrix-vector kernel, and so has decoding's very bits.
const LENGTHS: [usize; 3] = [1, 3, 7];
/// How much of the earlier drafts' record outlasts a round.
const MEMORY: f64 = 0.9;
/// A length that is not in use seems this much cheaper each round, so that one slow round does not
/// rule it out for good.
const DOUBT: f64 = 0.98;
/// Until it is tried, a length is taken to cost this many times the one before.
const HOPE: f64 = 1.3;
/// A browser's clock can be this coarse.
const LEAST_COST: Duration = Duration::from_micros(100);

pub(super) struct DraftLength {
    accepted: f64,
    checked: f64,
    /// The seconds that drafting and checking take, for each of `LENGTHS` that has been tried.
    costs: [Option<f64>; LENGTHS.len()],
    last_length: usize,
}

impl Default for DraftLength {
    fn default() -> Self {
        Self {
            accepted: 3.0,
            checked: 4.0,
            costs: Default::default(),
            last_length: 0,
        }
    }
}

impl DraftLength {
    pub fn observe(&mut self, accepted: usize, drafted: usize, took: Duration) {
        // A lookup that finds nothing says nothing of the next that does.
        if drafted == 0 {
            return;
        }
        self.accepted = self.accepted * MEMORY + accepted as f64;
        // Tokens after the first rejected one were never put to the test.
        self.checked = self.checked * MEMORY + drafted.min(accepted + 1) as f64;
        let took = took.max(LEAST_COST).as_secs_f64();
        for (length, cost) in LENGTHS.into_iter().zip(&mut self.costs) {
            *cost = match *cost {
                known if length != drafted => known.map(|known| known * DOUBT),
                Some(known) if length == self.last_length => Some(known.midpoint(took)),
                _ => Some(took),
            };
        }
        self.last_length = drafted;
    }

    pub fn length(&self) -> usize {
        let rate = self.accepted / self.checked;
        let mut cost = 0.0;
        let mut best = (0.0, LENGTHS[0]);
        for (length, known) in LENGTHS.into_iter().zip(self.costs) {
            cost = known.unwrap_or(cost * HOPE);
            let speed = (0..=length as i32)
                .map(|position| rate.powi(position))
                .sum::<f64>()
                / cost;
            if speed > best.0 {
                best = (speed, length);
            }
        }
        best.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length that it takes most often, given how many tokens are kept of each draft and each
    /// length's cost in ms.
    fn settles_on(draft_length: &mut DraftLength, kept: usize, costs: [u64; 3]) -> usize {
        let mut counts = [0; 3];
        for _ in 0..100 {
            let index = LENGTHS
                .iter()
                .position(|&length| length == draft_length.length())
                .unwrap();
            draft_length.observe(
                kept.min(LENGTHS[index]),
                LENGTHS[index],
                Duration::from_millis(costs[index]),
            );
            counts[index] += 1;
        }
        LENGTHS[(0..3).max_by_key(|&index| counts[index]).unwrap()]
    }

    #[test]
    fn drafts_grow_while_they_are_accepted_and_shrink_when_they_are_not() {
        let mut draft_length = DraftLength::default();
        assert_eq!(
            [7, 0, 7].map(|kept| settles_on(&mut draft_length, kept, [11, 15, 25])),
            [7, 1, 7]
        );
    }

    #[test]
    fn drafts_stay_short_where_long_ones_cost_more_than_they_give() {
        let mut draft_length = DraftLength::default();
        let devices = [[20, 55, 110], [20, 25, 70], [20, 25, 30]];
        assert_eq!(
            devices.map(|costs| settles_on(&mut draft_length, 7, costs)),
            [1, 3, 7]
        );
    }
}
