//! The state of a race: a plain value, changed by events. Views only draw it.

use photofinish_protocol::{
    BackendKind, Completion, LaneReport, LensReport, Origin, PositionScore, Precision, Progress, RaceReport, Reply,
    StopReason, StreamedToken, Timing,
};

pub const FAST: usize = 0;
pub const REFERENCE: usize = 1;
pub const PRECISIONS: [Precision; 2] = [Precision::Int8, Precision::F32];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Idle,
    /// Waits for leave to download from this origin.
    Asking(String),
    Loading,
    Racing,
    Scoring,
    Timing,
    Done,
    Stopped,
    Failed(String),
}

impl Phase {
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Loading | Self::Racing | Self::Timing | Self::Scoring)
    }
}

/// What the lanes run on.
#[derive(Clone, Debug, PartialEq)]
pub struct Processor {
    pub backend: BackendKind,
    pub name: String,
    /// Why it is not the GPU, or why its speed is not a GPU's.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Clears the last race's results.
    Began {
        model: String,
        prompt: String,
        max_tokens: usize,
    },
    Entered(Phase),
    Chose(Processor),
    /// The workers are gone, and their weights with them.
    Unloaded,
    Heard {
        lane: usize,
        reply: Reply,
        now_ms: f64,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Race {
    pub phase: Phase,
    pub model: String,
    pub prompt: String,
    pub max_tokens: usize,
    pub processor: Option<Processor>,
    pub lanes: [Lane; 2],
    /// One for each token of the reference's answer.
    pub scores: Vec<PositionScore>,
    pub notice: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lane {
    pub transfer: Option<Transfer>,
    pub weight_bytes: Option<u64>,
    pub tokens: Vec<StreamedToken>,
    pub completion: Option<Completion>,
    pub solo_runs: Vec<Timing>,
}

/// The file that a lane is reading.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub file: String,
    pub origin: Origin,
    pub bytes: u64,
    pub total: Option<u64>,
    started_ms: f64,
    elapsed_ms: f64,
}

impl Transfer {
    /// `None` until there is enough to go by.
    pub fn bytes_per_s(&self) -> Option<f64> {
        (self.elapsed_ms >= 200.0 && self.bytes > 0).then(|| self.bytes as f64 * 1000.0 / self.elapsed_ms)
    }

    pub fn seconds_left(&self) -> Option<f64> {
        Some(self.total?.saturating_sub(self.bytes) as f64 / self.bytes_per_s()?)
    }
}

impl Race {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Began { model, prompt, max_tokens } => {
                let lanes =
                    self.lanes.each_ref().map(|lane| Lane { weight_bytes: lane.weight_bytes, ..Lane::default() });
                let processor = self.processor.take();
                *self = Self { phase: Phase::Loading, model, prompt, max_tokens, processor, lanes, ..Self::default() };
            }
            Event::Entered(phase) => self.phase = phase,
            Event::Chose(processor) => self.processor = Some(processor),
            Event::Unloaded => {
                for lane in &mut self.lanes {
                    (lane.weight_bytes, lane.transfer) = (None, None);
                }
            }
            Event::Heard { lane, reply, now_ms } => {
                let lane = &mut self.lanes[lane];
                match reply {
                    Reply::Progress(progress) => lane.progress(progress, now_ms),
                    Reply::Notice(notice) => self.notice = Some(notice),
                    Reply::Loaded(loaded) => lane.weight_bytes = Some(loaded.weight_bytes),
                    Reply::Tokens(tokens) => lane.tokens.extend(tokens),
                    Reply::Generated(completion) => lane.completion = Some(completion),
                    Reply::Timed(timing) => lane.solo_runs.push(timing),
                    Reply::Scored(scores) => self.scores.extend(scores),
                    Reply::Ready | Reply::Predicted(_) | Reply::Stopped | Reply::Failed(_) => {}
                }
            }
        }
    }

    /// The transfer to show: a download before a read from the cache, and the one that is furthest behind.
    pub fn transfer(&self) -> Option<&Transfer> {
        let transfers = self.lanes.iter().filter_map(|lane| lane.transfer.as_ref());
        transfers.min_by_key(|transfer| {
            (transfer.origin == Origin::Cache, std::cmp::Reverse(transfer.total), transfer.bytes)
        })
    }

    /// Where the finish line is, in tokens. A full context brings it forward.
    pub fn distance(&self) -> usize {
        let completions = self.lanes.iter().filter_map(|lane| lane.completion.as_ref());
        let mut cut_short = completions.filter(|completion| completion.stop == StopReason::Context);
        cut_short.next().map_or(self.max_tokens, |completion| completion.ids.len()).max(1)
    }

    /// The index of the first token on which the lanes differ.
    pub fn first_divergence(&self) -> Option<usize> {
        let [fast, reference] = &self.lanes;
        fast.tokens.iter().zip(&reference.tokens).position(|(fast, reference)| fast.id != reference.id)
    }

    /// `None` until every position is scored.
    pub fn lens(&self) -> Option<LensReport> {
        let is_scored = self.scores.len() == self.lanes[REFERENCE].completion.as_ref()?.ids.len();
        is_scored.then(|| LensReport::of(&self.scores, self.first_divergence()))
    }

    /// The lane that crossed the line first, and how many tokens the other had at that moment.
    /// Lanes that wrote different numbers of tokens ran no common distance, and have no photo.
    pub fn photo(&self) -> Option<(usize, usize)> {
        let finish = |lane: &Lane| lane.completion.as_ref().and(lane.tokens.last()).map(|token| token.at_ms);
        let (fast, reference) = (finish(&self.lanes[FAST])?, finish(&self.lanes[REFERENCE])?);
        let (winner, other) = if fast <= reference { (FAST, REFERENCE) } else { (REFERENCE, FAST) };
        let tokens = &self.lanes[other].tokens;
        let reached = tokens.partition_point(|token| token.at_ms <= fast.min(reference));
        (tokens.len() == self.lanes[winner].tokens.len()).then_some((winner, reached))
    }

    pub fn report(&self) -> Option<RaceReport> {
        let backend = self.processor.as_ref().filter(|_| self.phase == Phase::Done)?.backend;
        let lane_report = |(lane, precision): (&Lane, Precision)| {
            let Completion { ids, text, stop, .. } = lane.completion.clone()?;
            let Timing { ttft_ms, decode_tokens_per_s } = lane.solo()?;
            Some(LaneReport {
                model: self.model.clone(),
                precision,
                backend,
                ids,
                text,
                stop,
                ttft_ms,
                decode_tokens_per_s,
            })
        };
        Some(RaceReport {
            version: RaceReport::VERSION,
            prompt: self.prompt.clone(),
            lanes: self.lanes.iter().zip(PRECISIONS).map(lane_report).collect::<Option<_>>()?,
            lens: self.lens()?,
        })
    }
}

impl Lane {
    fn progress(&mut self, progress: Progress, now_ms: f64) {
        let earlier = self.transfer.take();
        if let Progress::Reading { file, origin, bytes, total } = progress {
            let started_ms =
                earlier.filter(|earlier| earlier.file == file).map_or(now_ms, |earlier| earlier.started_ms);
            self.transfer = Some(Transfer { file, origin, bytes, total, started_ms, elapsed_ms: now_ms - started_ms });
        }
    }

    /// Its timing so far, with the other lane running beside it.
    pub fn live(&self) -> Option<Timing> {
        Some(Timing::of(self.tokens.len(), self.tokens.first()?.at_ms, self.tokens.last()?.at_ms))
    }

    /// The medians of its solo runs.
    pub fn solo(&self) -> Option<Timing> {
        Some(Timing {
            ttft_ms: median(self.solo_runs.iter().map(|run| run.ttft_ms))?,
            decode_tokens_per_s: median(self.solo_runs.iter().filter_map(|run| run.decode_tokens_per_s)),
        })
    }

    /// (token index, tokens per second over the last few tokens). Tokens that came in one burst make one point.
    pub fn speeds(&self) -> Vec<(usize, f64)> {
        const WINDOW: usize = 4;
        let mut arrivals: Vec<(usize, f64)> = Vec::new();
        for (index, token) in self.tokens.iter().enumerate() {
            arrivals.pop_if(|last| last.1 == token.at_ms);
            arrivals.push((index, token.at_ms));
        }
        let speed = |at: usize| {
            let (from, to) = (arrivals[at.saturating_sub(WINDOW)], arrivals[at]);
            (to.0, (to.0 - from.0) as f64 * 1000.0 / (to.1 - from.1))
        };
        (1..arrivals.len()).map(speed).collect()
    }

    /// Its text before, at and after the token at `index`. A token that ends inside a character is
    /// marked together with those that complete it.
    pub fn split_at(&self, index: Option<usize>) -> [String; 3] {
        let (before, rest) = self.tokens.split_at(index.unwrap_or(self.tokens.len()));
        let marked = rest.iter().position(|token| !token.text.is_empty()).map_or(rest.len(), |last| last + 1);
        [before, &rest[..marked], &rest[marked..]]
            .map(|tokens| tokens.iter().map(|token| token.text.as_str()).collect())
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::{Loaded, TokenId};

    use super::*;

    fn hear(race: &mut Race, lane: usize, reply: Reply) {
        race.apply(Event::Heard { lane, reply, now_ms: 0.0 });
    }

    fn began() -> Event {
        Event::Began { model: "m".into(), prompt: "p".into(), max_tokens: 4 }
    }

    fn write(race: &mut Race, lane: usize, tokens: &[(u32, &str, f64)]) {
        let tokens =
            tokens.iter().map(|&(id, text, at_ms)| StreamedToken { id: TokenId(id), text: text.into(), at_ms });
        hear(race, lane, Reply::Tokens(tokens.collect()));
        let (ids, timing) =
            (race.lanes[lane].tokens.iter().map(|token| token.id).collect(), race.lanes[lane].live().unwrap());
        let completion = Completion { prompt_ids: vec![], ids, text: String::new(), stop: StopReason::Length, timing };
        hear(race, lane, Reply::Generated(completion));
    }

    fn raced() -> Race {
        let mut race = Race::default();
        race.apply(began());
        race.apply(Event::Chose(Processor { backend: BackendKind::Cpu, name: String::new(), note: None }));
        hear(&mut race, FAST, Reply::Loaded(Loaded { weight_bytes: 90 }));
        write(&mut race, FAST, &[(1, "a", 10.0), (2, "", 20.0), (3, "é", 30.0), (4, "!", 30.0)]);
        write(&mut race, REFERENCE, &[(1, "a", 25.0), (5, "b", 50.0), (3, "c", 75.0), (4, "!", 100.0)]);
        race
    }

    #[test]
    fn the_first_different_token_is_marked_as_a_whole_character() {
        let race = raced();
        assert_eq!(race.first_divergence(), Some(1));
        assert_eq!(race.lanes[FAST].split_at(Some(1)), ["a", "é", "!"]);
        assert_eq!(race.lanes[REFERENCE].split_at(Some(1)), ["a", "b", "c!"]);
        assert_eq!(race.lanes[REFERENCE].split_at(None), ["abc!", "", ""]);
    }

    #[test]
    fn the_photo_shows_where_the_other_lane_was() {
        assert_eq!(raced().photo(), Some((FAST, 1)));
    }

    #[test]
    fn a_burst_is_one_point_of_the_chart() {
        assert_eq!(raced().lanes[FAST].speeds(), [(1, 100.0), (3, 150.0)]);
    }

    #[test]
    fn the_report_takes_the_median_solo_run_and_waits_for_the_end() {
        let mut race = raced();
        for (lane, rate) in [(FAST, 300.0), (FAST, 100.0), (FAST, 120.0), (REFERENCE, 30.0), (REFERENCE, 40.0)] {
            hear(&mut race, lane, Reply::Timed(Timing { ttft_ms: 1.0, decode_tokens_per_s: Some(rate) }));
        }
        for _ in 0..4 {
            assert_eq!(race.lens(), None);
            hear(&mut race, FAST, Reply::Scored(vec![PositionScore { kl: 0.5, same_top: true }]));
        }
        assert_eq!(race.report(), None);
        race.apply(Event::Entered(Phase::Done));
        let report = race.report().unwrap();
        assert_eq!(
            report.lanes.iter().map(|lane| lane.decode_tokens_per_s).collect::<Vec<_>>(),
            [Some(120.0), Some(35.0)]
        );
        assert_eq!(report.lens, LensReport { tokens: 4, mean_kl: 0.5, top1_agreement: 1.0, first_divergence: Some(1) });
    }

    #[test]
    fn a_new_race_keeps_only_what_is_still_loaded() {
        let mut race = raced();
        race.apply(began());
        assert_eq!(race.lanes[FAST], Lane { weight_bytes: Some(90), ..Lane::default() });
    }

    #[test]
    fn a_download_has_a_rate_and_a_time_left() {
        let mut race = Race::default();
        for (bytes, now_ms) in [(0, 1000.0), (200, 3000.0)] {
            let progress = Progress::Reading { file: "f".into(), origin: Origin::Network, bytes, total: Some(500) };
            race.apply(Event::Heard { lane: REFERENCE, reply: Reply::Progress(progress), now_ms });
        }
        let transfer = race.transfer().unwrap();
        assert_eq!((transfer.bytes_per_s(), transfer.seconds_left()), (Some(100.0), Some(3.0)));
    }
}
