//! The race itself, which is the job of a `Start`.

use std::sync::Arc;

use photofinish_client::Interruption;
use photofinish_client::device::processor::Processor;
use photofinish_protocol::lens::{PositionScore, Window};
use photofinish_protocol::requests::{Generate, Probe, Read, Time, TimeUnscreened};
use photofinish_protocol::{
    BackendKind, Completion, Divergence, Estimate, ScoredChoice, Timing, TokenId,
};
use web_time::{Duration, Instant};

use super::{Job, LaneSet, Work};
use crate::form::panel::Panel;
use crate::form::start::Start;
use crate::state::lane::speed_ratio;
use crate::state::race::{Event, Phase};

/// A solo run has as many tokens as the race, within these bounds.
const FEWEST_SOLO_TOKENS: usize = 16;
const MOST_SOLO_TOKENS: usize = 64;
const FEWEST_ROUNDS: usize = 5;
const MOST_ROUNDS: usize = 11;
/// A ratio of speeds is known once its interval reaches no further than this factor.
const NARROW: f64 = 1.1;
const SOLO_BUDGET_PER_LANE: Duration = Duration::from_millis(1500);

impl Job for Start {
    fn panel(&self) -> Panel {
        Panel::Race
    }

    fn first_start(&self) -> Option<Start> {
        Some(self.clone())
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        Box::pin(lanes.race(self))
    }
}

/// The token that `answer` has where it parts from the reference's, and its index after the prompt.
fn parting(answer: &Completion, reference: &Completion) -> Option<(usize, TokenId)> {
    let at = answer
        .ids
        .iter()
        .zip(&reference.ids)
        .position(|(ours, theirs)| ours != theirs)?;
    Some((reference.prompt_ids.len() + at, answer.ids[at]))
}

/// `None` unless both have given the same labels their probabilities.
fn over_labels(answer: &Completion, reference: &Completion) -> Option<Divergence> {
    let kl = ScoredChoice::kl(&reference.choices, &answer.choices)?;
    Divergence::of(&[PositionScore {
        kl,
        same_top: answer.text == reference.text,
    }])
}

/// Solo runs take turns for the fewest rounds, and then until each ratio of speeds is known. They
/// end at an odd count. A slow device stops early, once the budget has gone. One round has no
/// interval, so it may overdraw for two more.
fn has_enough_rounds(done: usize, share_of_budget: f64, are_ratios_known: bool) -> bool {
    let allowed_share = if done == 1 { 2.0 } else { 1.0 };
    done % 2 == 1
        && (share_of_budget >= allowed_share || (done >= FEWEST_ROUNDS && are_ratios_known))
}

impl LaneSet<'_> {
    /// Races the lanes together, scores them on the reference's answer, then times each alone.
    async fn race(&self, start: &Start) -> Result<(), Interruption> {
        self.share_threads().await?;
        self.emit(Event::Entered(Phase::Racing));
        let generate = async |lane| self.ask(lane, Generate(self.request(lane, start))).await;
        let answers = self.all_or_none(generate).await?;

        self.emit(Event::Entered(Phase::Scoring));
        self.start_threads().await?;
        self.score_answers(start, &answers).await?;

        self.emit(Event::Entered(Phase::Timing));
        self.time_alone(start).await?;
        // The verdict asks whether a GPU waited on memory at all.
        let Processor {
            backend,
            is_software,
            ..
        } = self.processors[self.lineup.reference];
        if backend == BackendKind::Gpu && !is_software {
            self.ask(self.lineup.reference, Probe).await?;
        }
        Ok(())
    }

    async fn score_answers(
        &self,
        start: &Start,
        answers: &[Completion],
    ) -> Result<(), Interruption> {
        let reference = &answers[self.lineup.reference];
        let alike = self
            .lanes()
            .filter(|&lane| self.has_reference_tokenizer(lane));
        let written: Vec<_> = alike
            .filter_map(|lane| parting(&answers[lane], reference))
            .collect();
        let window = Window {
            ids: [&reference.prompt_ids[..], &reference.ids].concat(),
            texts: reference.pieces.clone(),
        };
        let windows = if self.has_lens(self.lineup.reference) {
            &[window][..]
        } else {
            &[]
        };
        let template = Read {
            written,
            sampling: Some(start.sampling),
            ..Read::default()
        };
        let mut lens = self
            .score(
                Some(start.prompt.clone()),
                start.given(),
                &reference.text,
                windows,
                template,
            )
            .await?;
        for lane in self.lineup.rivals() {
            if self.outline(lane).picks_answers() && !self.has_same_weights(lane) {
                lens.predictions[lane].divergence = over_labels(&answers[lane], reference);
            }
        }
        self.emit(Event::Scored(Arc::new(lens)));
        Ok(())
    }

    async fn time_alone(&self, start: &Start) -> Result<(), Interruption> {
        let solo = Start {
            max_tokens: start.max_tokens.clamp(FEWEST_SOLO_TOKENS, MOST_SOLO_TOKENS),
            ..start.clone()
        };
        let budget = SOLO_BUDGET_PER_LANE * self.lanes().len() as u32;
        let started = Instant::now();
        let mut runs = vec![Vec::new(); self.lanes().len()];
        // A software adapter's speed says nothing about a GPU, so it is not worth the wait for an
        // interval.
        let has_software = self
            .processors
            .iter()
            .any(|processor| processor.is_software);
        for done in 0..if has_software { 1 } else { MOST_ROUNDS } {
            if has_enough_rounds(
                done,
                started.elapsed().div_duration_f64(budget),
                self.are_ratios_known(&runs),
            ) {
                break;
            }
            for lane in self
                .lanes()
                .filter(|&lane| self.lineup.lanes[lane].destination().is_none())
            {
                let answer = self.ask(lane, Time(self.request(lane, &solo))).await?;
                runs[lane].push(answer.timing);
                if self.screens(lane) && solo.constraints.choices.is_empty() {
                    self.ask(lane, TimeUnscreened(self.request(lane, &solo)))
                        .await?;
                }
            }
        }
        Ok(())
    }

    fn screens(&self, lane: usize) -> bool {
        let loaded = self.instances[lane].loaded();
        loaded.is_some_and(|loaded| loaded.screen_bytes.is_some())
    }

    fn are_ratios_known(&self, runs: &[Vec<Timing>]) -> bool {
        let reference = &runs[self.lineup.reference];
        let ratio =
            |lane: usize| speed_ratio(&runs[lane], reference, |run| run.decode_tokens_per_s);
        self.lineup
            .rivals()
            .filter_map(ratio)
            .all(|Estimate { value, high, .. }| high < NARROW * value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solo_rounds_end_at_an_odd_count_once_the_ratios_are_known_or_the_time_has_gone() {
        let rounds = |share_per_round: f64, are_known| {
            (0..MOST_ROUNDS)
                .find(|&done| has_enough_rounds(done, done as f64 * share_per_round, are_known))
        };
        assert_eq!(rounds(0.01, true), Some(5));
        assert_eq!(rounds(0.01, false), None);
        assert_eq!(rounds(0.16, false), Some(7));
        assert_eq!(rounds(1.5, false), Some(3));
        assert_eq!(rounds(2.0, false), Some(1));
    }
}
