//! What the experts' lab has found so far, and its verdict.

use photofinish_protocol::bench::Spread;
use photofinish_protocol::{Divergence, Loss};

use crate::figures::{self, Lead};
use crate::state::findings::experts::{Dense, Experts, Layers};
use crate::state::gist::{Gist, cost_in_quality};

fn lead(ours: &[f64], theirs: &[f64]) -> Option<Lead> {
    let rounds = figures::mean_ratio(ours.iter().copied().zip(theirs.iter().copied()));
    Some(Lead::of(
        figures::ratio(median(ours)?, median(theirs)?)?,
        rounds,
    ))
}

pub fn median(rates: &[f64]) -> Option<f64> {
    Spread::of(rates.iter().copied()).map(|rates| rates.median)
}

/// How many of a router's choices, for a token in a layer, are of other experts on the two sides,
/// and of how many.
pub fn changed(ours: &[Layers], theirs: &[Layers]) -> (usize, usize) {
    let pairs = || ours.iter().flatten().zip(theirs.iter().flatten());
    (
        pairs()
            .filter(|(ours, theirs)| ours.iter().any(|expert| !theirs.contains(expert)))
            .count(),
        pairs().count(),
    )
}

/// The mean count of a layer's experts that any of these sequences uses in one step, while all of
/// them run.
pub fn awake(sequences: &[Vec<Layers>]) -> f64 {
    let mut total = 0;
    let mut count = 0;
    for step in 0..sequences.iter().map(Vec::len).min().unwrap_or(0) {
        for layer in 0..sequences[0][step].len() {
            let used = sequences.iter().flat_map(|sequence| &sequence[step][layer]);
            total += used
                .fold(0u128, |set, expert| set | 1 << expert)
                .count_ones();
            count += 1;
        }
    }
    f64::from(total) / f64::from(count.max(1))
}

impl Experts {
    pub fn active_share(&self) -> Option<(String, f64)> {
        Some((
            self.name.clone(),
            figures::ratio(self.read_bytes as f64, self.held_bytes as f64)?,
        ))
    }

    /// With the most experts that were run.
    pub fn rate(&self) -> Option<f64> {
        median(&self.widths.last()?.rates)
    }

    /// The chosen count of experts, or half of it if that is all that the model was trained with.
    /// With it come its speed and its mean KL against the trained count.
    fn fewer(&self) -> Option<(usize, Lead, f64)> {
        let (count, trained_rates) = match self.widths.len() {
            chosen if chosen < self.trained => (chosen, &self.trained_rates),
            _ => (
                self.trained / 2,
                &self.widths.get(self.trained.checked_sub(1)?)?.rates,
            ),
        };
        let width = self.widths.get(count.checked_sub(1)?)?;
        let kl = Divergence::of(&width.scores)?.mean_kl.value;
        Some((count, lead(&width.rates, trained_rates)?, kl))
    }

    pub fn gist(&self) -> Option<Gist> {
        let (count, Lead { pace, .. }, kl) = self.fewer()?;
        let share = 100.0 * self.active_share()?.1;
        let trained = self.trained;
        Some(Gist {
            headline: format!(
                "As it was trained, about {share:.0}%. With {count} of its usual {trained} \
                 experts, it ran {pace} with all, at a {} cost in quality.",
                Loss::of_kl(kl)
            ),
            gain: format!("With {count} experts, {pace} with {trained}"),
            cost: cost_in_quality(kl),
        })
    }

    pub fn verdict(&self) -> String {
        let Self {
            name,
            experts,
            trained,
            widths,
            ..
        } = self;
        if widths.is_empty() {
            return String::new();
        }
        let [read, held] = [self.read_bytes, self.held_bytes].map(figures::bytes);
        let wakes = format!(
            "A token of {name} wakes {trained} of a layer’s {experts} experts, and reads {read} \
             of the {held} that are held."
        );
        let beside = |rival: &Dense| {
            let Lead { pace, interval, .. } = lead(&widths.last()?.rates, &rival.rates)?;
            Some(format!(
                "{pace} {}{interval}, which holds {}",
                rival.name,
                figures::bytes(rival.bytes)
            ))
        };
        let rivals: Vec<_> = self.rivals.iter().filter_map(beside).collect();
        let raced = (!rivals.is_empty()).then(|| {
            format!(
                "With {}, it decoded {}.",
                widths.len(),
                rivals.join(", and ")
            )
        });
        let fewer = self
            .fewer()
            .map(|(count, Lead { pace, interval, .. }, kl)| {
                format!(
                    "With {count}, it decoded {pace} with {trained}{interval}, at a mean KL of {} \
                 against its trained {trained}.",
                    figures::kl(kl)
                )
            });
        let widest = self.batches.last().filter(|batch| batch.width > 1);
        let batched = widest.map(|batch| {
            format!(
                "A batch of {} woke {} of the experts.",
                batch.width,
                figures::percent(batch.awake)
            )
        });
        let twins = self.twins.iter().map(|&(ref other, changes, choices)| {
            format!(
                "Beside {other}, {} of its router’s choices were other ones.",
                figures::percent(changes as f64 / choices as f64)
            )
        });
        [Some(wakes), raced, fewer, batched]
            .into_iter()
            .flatten()
            .chain(twins)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::lens::PositionScore;

    use super::*;
    use crate::state::findings::experts::Width;

    #[test]
    fn a_choice_is_a_set_and_a_batch_wakes_the_union() {
        let one = vec![vec![vec![0, 1], vec![2, 3]], vec![vec![4, 5], vec![6, 127]]];
        let other = vec![vec![vec![1, 0], vec![2, 9]]];
        assert_eq!(
            (changed(&one, &other), changed(&one, &one)),
            ((1, 2), (0, 4))
        );
        assert_eq!(
            [awake(std::slice::from_ref(&one)), awake(&[one, other])],
            [2.0, 2.5]
        );
    }

    #[test]
    fn the_verdict_grows_with_what_is_measured_and_hides_no_loss() {
        let mut found = Experts {
            name: "a".into(),
            experts: 8,
            trained: 2,
            read_bytes: 30_000_000,
            held_bytes: 90_000_000,
            ..Experts::default()
        };
        assert_eq!(found.verdict(), "");
        found.widths.resize_with(2, Width::default);
        assert_eq!(
            found.verdict(),
            "A token of a wakes 2 of a layer’s 8 experts, and reads 30 MB of the 90 MB that are \
             held."
        );
        found.widths[0] = Width {
            rates: vec![15.0],
            scores: vec![PositionScore {
                kl: 0.5,
                same_top: true,
            }],
        };
        found.widths[1].rates = vec![9.0, 10.0, 50.0];
        found.rivals.push(Dense {
            name: "b".into(),
            bytes: 30_000_000,
            rates: vec![20.0],
        });
        assert!(found.verdict().ends_with(
            "With 2, it decoded 50% slower than b (in one run), which holds 30 MB. With 1, it \
             decoded 1.5× as fast as with 2 (in one run), at a mean KL of 0.50 against its \
             trained 2."
        ));
        found.trained = 4;
        found.trained_rates = vec![5.0];
        found.widths[1].scores = found.widths[0].scores.clone();
        assert_eq!(
            found.gist().unwrap().headline,
            "As it was trained, about 33%. With 2 of its usual 4 experts, it ran 2.0× as fast as \
             with all, at a severe cost in quality."
        );
    }
}
