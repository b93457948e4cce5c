//! The arithmetic of the routing lab. Each row starts with the fast lane's answer and the strong lane's.

use super::trial::{Graded, Score};

pub const FAST: usize = 0;
pub const STRONG: usize = 1;

#[derive(Clone, Copy)]
pub struct Policy {
    pub threshold: f32,
    /// The way that ran it. Without one, it is added up from whole fast and strong answers.
    pub way: Option<usize>,
}

impl Policy {
    pub fn score(self, rows: &[&[Graded]]) -> Score {
        // A request that is handed over pays for both answers.
        let routed = |row: &[Graded]| {
            let [(fast_is_right, fast_ms), (is_right, ms)] =
                [FAST, STRONG].map(|way| (row[way].is_right, row[way].answer.served.last_ms));
            match row[FAST].answer.work.confidence.unwrap_or(0.0) < self.threshold.into() {
                true => (is_right, fast_ms + ms),
                false => (fast_is_right, fast_ms),
            }
        };
        self.way.map_or_else(|| Score::of(rows, routed), |way| Score::of_way(rows, way))
    }
}

pub fn per_request() -> Vec<Policy> {
    (0..20u8).map(|step| Policy { threshold: f32::from(step) / 20.0, way: None }).collect()
}

/// The odd-numbered prompts, to choose a threshold on, and the even-numbered ones, to report it on.
pub fn halves<'a>(rows: &[&'a [Graded]]) -> [Vec<&'a [Graded]>; 2] {
    [0, 1].map(|first| rows.iter().copied().skip(first).step_by(2).collect())
}

/// The lowest threshold that matches the strong lane on these rows, or else the lowest of the most accurate.
/// `policies` go from the lowest threshold up.
pub fn choose(policies: &[Policy], tuning: &[&[Graded]]) -> Option<Policy> {
    let enough =
        policies.iter().map(|policy| policy.score(tuning).right).max()?.min(Score::of_way(tuning, STRONG).right);
    policies.iter().copied().find(|policy| policy.score(tuning).right >= enough)
}

/// The right answers to expect from a coin that sends each request to one lane, and takes this long.
pub fn by_chance(fast: Score, strong: Score, ms: f64) -> f64 {
    let share = crate::figures::ratio(ms - fast.ms, strong.ms - fast.ms).unwrap_or(0.0).clamp(0.0, 1.0);
    fast.right as f64 + share * (strong.right as f64 - fast.right as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labs::trial::tests::trial;

    #[test]
    fn a_threshold_is_chosen_without_a_look_at_the_held_out_half() {
        let mut trial = trial(Vec::new(), &[("0010", 10.0), ("1111", 50.0)]);
        for (row, confidence) in trial.rows.iter_mut().zip([0.22, 0.1, 0.5, 0.9]) {
            row[FAST].answer.work.confidence = Some(confidence);
        }
        let [tuning, held_out] = halves(&trial.all_rows());
        let chosen = choose(&per_request(), &tuning).unwrap();
        assert_eq!((chosen.threshold, chosen.score(&held_out)), (0.25, Score { right: 1, all: 2, ms: 35.0 }));
        let [fast, strong] = [FAST, STRONG].map(|way| Score::of_way(&held_out, way));
        assert_eq!([35.0, 99.0].map(|ms| by_chance(fast, strong, ms)), [1.25, 2.0]);
        assert_eq!(by_chance(strong, strong, 50.0), 2.0);
    }
}
