//! The arithmetic of the routing lab. Each row starts with the fast lane's answer and the strong
//! lane's.

use photofinish_protocol::Estimate;

use super::trial::Score;
use crate::state::findings::trial::Graded;

pub const FAST: usize = 0;
pub const STRONG: usize = 1;

#[derive(Clone, Copy)]
pub struct Policy {
    pub threshold: f32,
    /// The way that ran it. Without one, it is added up from whole fast and strong answers.
    pub way: Option<usize>,
}

impl Policy {
    /// Whether it has this row right, and how long it takes. A request that is handed over pays for
    /// both answers.
    fn outcome(self, row: &[Graded]) -> (bool, f64) {
        let of_way = |way: usize| (row[way].is_right, row[way].answer.served.last_ms);
        let hands_over = row[FAST].answer.work.confidence.unwrap_or(0.0) < self.threshold.into();
        match self.way {
            Some(way) => of_way(way),
            None if hands_over => (of_way(STRONG).0, of_way(FAST).1 + of_way(STRONG).1),
            None => of_way(FAST),
        }
    }

    pub fn score(self, rows: &[&[Graded]]) -> Score {
        Score::of(rows, |row| self.outcome(row))
    }

    /// Its accuracy less that of a coin which sends each request to one lane, and takes as long.
    pub fn over_chance(self, rows: &[&[Graded]]) -> Estimate {
        let [fast, strong] = [FAST, STRONG].map(|way| Score::of_way(rows, way).ms);
        let share = crate::figures::ratio(self.score(rows).ms - fast, strong - fast)
            .unwrap_or(0.0)
            .clamp(0.0, 1.0);
        let lead = |row: &&[Graded]| {
            let by_chance = (1.0 - share) * f64::from(row[FAST].is_right)
                + share * f64::from(row[STRONG].is_right);
            f64::from(self.outcome(row).0) - by_chance
        };
        let [gains, losses] = [1.0, -1.0].map(|sign| {
            rows.iter()
                .map(|row| (sign * lead(row)).max(0.0))
                .sum::<f64>()
        });
        Estimate::paired(gains.round() as usize, losses.round() as usize, rows.len())
    }
}

pub fn per_request() -> Vec<Policy> {
    (0..20u8)
        .map(|step| Policy {
            threshold: f32::from(step) / 20.0,
            way: None,
        })
        .collect()
}

/// The odd-numbered prompts, to choose a threshold on, and the even-numbered ones, to report it on.
pub fn halves<'a>(rows: &[&'a [Graded]]) -> [Vec<&'a [Graded]>; 2] {
    [0, 1].map(|first| rows.iter().copied().skip(first).step_by(2).collect())
}

/// The lowest threshold that matches the strong lane on these rows, or else the lowest of the most
/// accurate. `policies` go from the lowest threshold up.
pub fn choose(policies: &[Policy], tuning: &[&[Graded]]) -> Option<Policy> {
    let enough = policies
        .iter()
        .map(|policy| policy.score(tuning).right)
        .max()?
        .min(Score::of_way(tuning, STRONG).right);
    policies
        .iter()
        .copied()
        .find(|policy| policy.score(tuning).right >= enough)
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
        assert_eq!(
            (chosen.threshold, chosen.score(&held_out)),
            (
                0.25,
                Score {
                    right: 1,
                    all: 2,
                    ms: 35.0
                }
            )
        );
    }
}
