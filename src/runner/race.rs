//! The race itself, which is the job of a `Start`.

use std::sync::Arc;

use photofinish_protocol::lens::Window;
use photofinish_protocol::{BackendKind, Completion, Estimate, Reply, Request, TokenId};
use web_time::{Duration, Instant};

use super::{Interruption, Job, LaneSet, Work};
use crate::state::lane::{Processor, speed_ratio};
use crate::state::race::{Event, Panel, Phase};
use crate::state::start::Start;

/// A solo run has as many tokens as the race, within these bounds.
const SOLO_TOKENS: (usize, usize) = (16, 64);
/// Solo runs take turns for at least so many rounds, and then until each ratio of speeds is known to within the factor.
/// A slow device stops early, at an odd count, once the budget has gone. One round has no interval, so it may overdraw for two more.
const SOLO_ROUNDS: (usize, usize) = (5, 11);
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
fn parting(answer: &Reply, reference: &Completion) -> Option<(usize, TokenId)> {
    let Reply::Generated(answer) = answer else { return None };
    let at = answer.ids.iter().zip(&reference.ids).position(|(ours, theirs)| ours != theirs)?;
    Some((reference.prompt_ids.len() + at, answer.ids[at]))
}

impl LaneSet<'_> {
    /// Races the lanes together, scores them on the reference's answer, then times each alone.
    async fn race(&self, start: &Start) -> Result<(), Interruption> {
        self.share_threads().await?;
        self.emit(Event::Entered(Phase::Racing));
        let generate = async |lane| self.ask(lane, &Request::Generate(self.request(lane, start))).await;
        let answers = self.all_or_none(generate).await?;
        let Reply::Generated(answer) = answers[self.lineup.reference].clone() else {
            return Err(Interruption::out_of_turn());
        };
        let alike = self.lanes().filter(|&lane| self.has_reference_tokenizer(lane));
        let written: Vec<_> = alike.filter_map(|lane| parting(&answers[lane], &answer)).collect();

        self.emit(Event::Entered(Phase::Scoring));
        self.start_threads().await?;
        let window = Window { ids: [answer.prompt_ids, answer.ids].concat(), texts: answer.pieces };
        let windows = if self.lineup.has_lens(self.lineup.reference) { &[window][..] } else { &[] };
        let lens = self.score(Some(start.prompt.clone()), start.given(), &answer.text, windows, &written).await?;
        self.emit(Event::Scored(Arc::new(lens)));

        self.emit(Event::Entered(Phase::Timing));
        let (started, budget) = (Instant::now(), SOLO_BUDGET_PER_LANE * self.instances.len() as u32);
        let solo = Start { max_tokens: start.max_tokens.clamp(SOLO_TOKENS.0, SOLO_TOKENS.1), ..start.clone() };
        let mut runs = vec![Vec::new(); self.instances.len()];
        for done in 0..SOLO_ROUNDS.1 {
            let ratio =
                |lane: usize| speed_ratio(&runs[lane], &runs[self.lineup.reference], |run| run.decode_tokens_per_s);
            let is_known =
                self.lineup.rivals().filter_map(ratio).all(|Estimate { value, high, .. }| high < NARROW * value);
            if done % 2 == 1
                && (started.elapsed() >= budget * if done == 1 { 2 } else { 1 } || (done >= SOLO_ROUNDS.0 && is_known))
            {
                break;
            }
            for lane in self.lanes().filter(|&lane| self.lineup.lanes[lane].destination().is_none()) {
                if let Reply::Timed(answer) = self.ask(lane, &Request::Time(self.request(lane, &solo))).await? {
                    runs[lane].push(answer.timing);
                }
            }
        }
        // The verdict asks whether a GPU waited on memory at all.
        let Processor { backend, is_software, .. } = self.processors[self.lineup.reference];
        if backend == BackendKind::Gpu && !is_software {
            self.ask(self.lineup.reference, &Request::Probe).await?;
        }
        Ok(())
    }
}
