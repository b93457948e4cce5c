//! The state of a race: a plain value, changed by events. Views only draw it.

use std::sync::Arc;

use photofinish_protocol::bench::Case;
use photofinish_protocol::lens::Blame;
use photofinish_protocol::{
    BackendKind, Completion, LaneReport, LensReport, Origin, Precision, Quantized, RaceReport, Reply, StopReason,
    Timing,
};
use photofinish_tasks::Results;

use crate::state::lane::{LaneState, Processor, Transfer};
use crate::state::lens::Lens;
use crate::state::lineup::{BackendChoice, LaneSpec, Lineup, REMOTE};
use crate::state::start::Start;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Idle,
    Asking(Question),
    /// For another widget to finish.
    Waiting,
    Loading,
    /// Between the GPU and the CPU.
    Choosing,
    Racing,
    Scoring,
    Timing,
    Dissecting,
    Testing,
    Benchmarking,
    Experimenting,
    Done,
    Stopped,
    Failed(String),
}

pub const UNFAIR: &str =
    "Not fairly timed: the tab was hidden meanwhile, and browsers slow such a tab. Run it again in view.";

impl Phase {
    fn is_timed(&self) -> bool {
        matches!(self, Self::Racing | Self::Timing | Self::Benchmarking | Self::Experimenting)
    }

    pub fn is_busy(&self) -> bool {
        !matches!(self, Self::Idle | Self::Asking(_) | Self::Done | Self::Stopped | Self::Failed(_))
    }
}

/// What the visitor must allow before a job starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Origin(String),
    /// The origin that a remote lane sends the prompt to.
    Remote(String),
    /// In bytes: an estimate of what the lanes take, and what the device says it has.
    Memory {
        needed: u64,
        device: u64,
    },
}

/// The part of the page that the phase belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Panel {
    #[default]
    Race,
    Text,
    Blame,
    TestSet,
    Benchmark,
    Lab,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Results are kept only while the lanes are the same.
    Lined(Lineup),
    Turned(Panel),
    /// Clears the last race's results.
    Began(Start),
    Entered(Phase),
    /// The tab is hidden.
    Hid,
    Chose {
        lane: usize,
        processor: Processor,
    },
    Heard {
        lane: usize,
        reply: Reply,
        now_ms: f64,
    },
    /// How many of how many steps are done.
    Advanced(usize, usize),
    Scored(Arc<Lens>),
    /// Clears the last dissection, for one of this lane's precision.
    ChoseToDissect(usize),
    Tested(Results),
    /// With their runs so far.
    Benchmarked(Vec<Case>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Race {
    pub phase: Phase,
    pub panel: Panel,
    pub steps: Option<(usize, usize)>,
    pub notice: Option<String>,
    pub lineup: Lineup,
    pub lanes: Vec<LaneState>,
    pub start: Start,
    /// Whether the race ran to its end.
    pub is_finished: bool,
    /// On the reference's answer.
    pub answer_lens: Option<Arc<Lens>>,
    /// On the visitor's own text.
    pub text_lens: Option<Arc<Lens>>,
    pub dissected: Option<usize>,
    pub blames: Vec<Blame>,
    pub results: Option<Arc<Results>>,
    pub benchmark: Vec<Case>,
    /// Those whose last run was timed while the tab was hidden.
    unfair: Vec<Panel>,
}

impl Race {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Lined(lineup) if lineup == self.lineup => {}
            Event::Lined(lineup) => {
                let lane =
                    |spec: &LaneSpec| LaneState { sends_out: spec.destination().is_some(), ..LaneState::default() };
                let (lanes, start) = (lineup.lanes.iter().map(lane).collect(), std::mem::take(&mut self.start));
                let start = Start { max_tokens: start.max_tokens, ..Start::default() };
                *self = Self { lineup, lanes, start, panel: self.panel, ..Self::default() };
            }
            Event::Turned(panel) => self.panel = panel,
            Event::Hid if self.phase.is_timed() && self.is_fairly_timed(self.panel) => self.unfair.push(self.panel),
            Event::Hid => {}
            Event::Began(start) => {
                let Self { phase, lineup, lanes, results, benchmark, notice, unfair, .. } = std::mem::take(self);
                let fresh = |LaneState { processor, sends_out, threads, outline, weight_bytes, .. }| LaneState {
                    processor,
                    sends_out,
                    threads,
                    outline,
                    weight_bytes,
                    ..LaneState::default()
                };
                *self = Self {
                    phase,
                    lineup,
                    lanes: lanes.into_iter().map(fresh).collect(),
                    start,
                    results,
                    benchmark,
                    notice,
                    unfair,
                    ..Self::default()
                };
            }
            Event::Entered(phase) => {
                self.is_finished |= (self.panel, &self.phase, &phase) == (Panel::Race, &Phase::Timing, &Phase::Done);
                if phase == Phase::Loading {
                    self.unfair.retain(|&panel| panel != self.panel);
                    self.notice = None;
                }
                (self.phase, self.steps) = (phase, None);
                self.lanes.iter_mut().for_each(|lane| lane.transfer = None);
            }
            Event::Chose { lane, processor } => {
                let lane = &mut self.lanes[lane];
                lane.threads = lane.threads.filter(|_| processor.backend == BackendKind::Cpu);
                lane.processor = Some(processor);
            }
            Event::Heard { reply: Reply::Notice(notice), .. } => self.notice = Some(notice),
            Event::Heard { reply: Reply::Blamed(blame), .. } => {
                self.blames.push(blame);
                self.steps = Some((self.blames.len(), blame.parts));
            }
            Event::Heard { lane, reply, now_ms } => self.lanes[lane].hear(reply, now_ms),
            Event::Advanced(done, all) => self.steps = Some((done, all)),
            Event::Scored(lens) if lens.prompt.is_some() => self.answer_lens = Some(lens),
            Event::Scored(lens) => (self.text_lens, self.dissected, self.blames) = (Some(lens), None, Vec::new()),
            Event::ChoseToDissect(lane) => (self.dissected, self.blames) = (Some(lane), Vec::new()),
            Event::Benchmarked(cases) => self.benchmark = cases,
            Event::Tested(mut results) => {
                results.lanes.iter_mut().zip(self.names()).for_each(|(lane, name)| lane.name = name);
                self.results = Some(Arc::new(results));
            }
        }
    }

    pub fn is_fairly_timed(&self, panel: Panel) -> bool {
        !self.unfair.contains(&panel)
    }

    /// The lens that is on show.
    pub fn lens(&self) -> Option<&Arc<Lens>> {
        self.text_lens.as_ref().or(self.answer_lens.as_ref())
    }

    pub fn precision(&self, lane: usize) -> Precision {
        self.lanes[lane].outline.as_ref().map_or(self.lineup.lanes[lane].precision, |outline| outline.precision)
    }

    /// Each lane by what sets it apart.
    pub fn names(&self) -> Vec<String> {
        let specs = &self.lineup.lanes;
        let backend = |lane: usize| match (&self.lanes[lane].processor, specs[lane].backend) {
            (Some(Processor { backend: BackendKind::Gpu, .. }), _) | (None, BackendChoice::Gpu) => "GPU",
            _ => "CPU",
        };
        let aspects: Vec<[&str; 3]> = (0..specs.len())
            .map(|lane| [&specs[lane].source.title, self.precision(lane).name(), backend(lane)])
            .collect();
        let (remote, local): (Vec<_>, Vec<_>) = (0..specs.len()).partition(|&lane| self.lineup.is_remote(lane));
        let mut telling: Vec<usize> =
            (0..3).filter(|&at| local.iter().any(|&lane| aspects[lane][at] != aspects[local[0]][at])).collect();
        if telling.is_empty() {
            telling.push(1);
        }
        let name = |(lane, own): (usize, &[&str; 3])| match remote[..] {
            [only] if only == lane => REMOTE.to_owned(),
            _ if remote.contains(&lane) => own[0].to_owned(),
            _ => {
                let aspects = telling.iter().map(|&at| own[at]).collect::<Vec<_>>().join(" ");
                format!("{aspects} {}", specs[lane].strategy.label()).trim_end().to_owned()
            }
        };
        let names: Vec<String> = aspects.iter().enumerate().map(name).collect();
        let numbered = |(lane, name): (usize, &String)| match names.iter().filter(|other| *other == name).count() {
            1 => name.clone(),
            _ => format!("{name} #{}", lane + 1),
        };
        names.iter().enumerate().map(numbered).collect()
    }

    /// The transfer to show: a download before a read from the cache, and the one that is furthest behind.
    pub fn transfer(&self) -> Option<&Transfer> {
        let transfers = self.lanes.iter().filter_map(|lane| lane.transfer.as_ref());
        transfers.min_by_key(|transfer| {
            (transfer.origin == Origin::Cache, std::cmp::Reverse(transfer.total), transfer.bytes)
        })
    }

    /// Where the finish line is, in tokens. A context that is full in every lane brings it forward.
    pub fn distance(&self) -> usize {
        let reach = |lane: &LaneState| match &lane.completion {
            Some(completion) if completion.stop == StopReason::Context => completion.ids.len(),
            _ => self.start.max_tokens,
        };
        self.lanes.iter().map(reach).max().unwrap_or(1).max(1)
    }

    pub fn has_reference_tokenizer(&self, lane: usize) -> bool {
        self.lineup.has_reference_tokenizer(lane, |lane| self.lanes[lane].outline.as_ref())
    }

    pub fn has_same_weights(&self, lane: usize) -> bool {
        let instance =
            |lane: usize| Some((self.lanes.get(lane)?.outline.as_ref()?, self.lanes[lane].processor.as_ref()?.backend));
        self.lineup.has_same_weights(lane, instance)
    }

    pub fn quantized_reference(&self) -> Option<Quantized> {
        let reference = self.lanes.get(self.lineup.reference).filter(|lane| !lane.is_remote())?;
        reference.outline.as_ref()?.as_reference()
    }

    /// The index of the first token on which the lane and the reference differ. For the reference, the earliest of all.
    pub fn parting(&self, lane: usize) -> Option<usize> {
        if lane == self.lineup.reference {
            return self.lineup.rivals().filter_map(|rival| self.parting(rival)).min();
        }
        let mut pairs = self.lanes.get(lane)?.tokens.iter().zip(&self.lanes[self.lineup.reference].tokens);
        pairs.position(|(ours, theirs)| ours.id != theirs.id).filter(|_| self.has_reference_tokenizer(lane))
    }

    /// The lane that crossed the line first, and how many tokens each had at that moment.
    /// Lanes that wrote different numbers of tokens ran no common distance, and have no photo.
    pub fn photo(&self) -> Option<(usize, Vec<usize>)> {
        let length = self.lanes.first()?.tokens.len();
        let finish = |lane: &LaneState| {
            lane.completion
                .as_ref()
                .filter(|_| lane.tokens.len() == length)
                .and(lane.tokens.last())
                .map(|last| last.at_ms)
        };
        let finishes = self.lanes.iter().map(finish).collect::<Option<Vec<_>>>()?;
        let (winner, at_ms) = finishes.into_iter().enumerate().min_by(|one, other| one.1.total_cmp(&other.1))?;
        Some((
            winner,
            self.lanes.iter().map(|lane| lane.tokens.partition_point(|token| token.at_ms <= at_ms)).collect(),
        ))
    }

    /// An f32 lane of the same model, which can show where this lane's error comes from.
    pub fn dissector(&self, lane: usize) -> Option<usize> {
        let specs = &self.lineup.lanes;
        let source = &specs.get(lane).filter(|spec| spec.precision != Precision::F32)?.source;
        let found = specs.iter().position(|other| (&other.source.id, other.precision) == (&source.id, Precision::F32));
        found.filter(|_| self.has_reference_tokenizer(lane))
    }

    pub fn report(&self) -> Option<RaceReport> {
        let lens = self.answer_lens.as_ref().filter(|_| self.is_finished)?;
        let lane_report = |(index, lane): (usize, &LaneState)| {
            let Completion { ids, text, stop, work, .. } = lane.completion.clone()?;
            let Timing { ttft_ms, decode_tokens_per_s } = lane.solo()?;
            let reading = &lens.predictions[index];
            let lens = (index != self.lineup.reference).then(|| LensReport {
                tokens: reading.tokens,
                mean_kl: reading.divergence.map(|found| found.mean_kl.value),
                top1_agreement: reading.divergence.map(|found| found.same_top.value),
                first_divergence: self.parting(index),
                same_weights: self.has_same_weights(index),
            });
            let (model, tokens) = (self.lineup.lanes[index].source.id.clone(), ids.len());
            let (precision, ids) =
                if lane.is_remote() { (None, Vec::new()) } else { (Some(self.precision(index)), ids) };
            let (backend, threads) = (lane.processor.as_ref()?.backend, lane.threads);
            Some(LaneReport {
                model,
                precision,
                strategy: work.as_ref().map(|_| self.lineup.lanes[index].settings.clone()),
                backend,
                weight_bytes: lane.weight_bytes,
                work,
                threads,
                tokens,
                ids,
                text,
                stop,
                ttft_ms,
                decode_tokens_per_s,
                lens,
            })
        };
        let lanes: Vec<_> = self.lanes.iter().enumerate().map(lane_report).collect::<Option<_>>()?;
        let lens = lanes.iter().find_map(|lane| lane.lens)?;
        Some(RaceReport {
            version: RaceReport::VERSION,
            prompt: self.start.asked().to_owned(),
            lanes,
            lens,
            fairly_timed: self.is_fairly_timed(Panel::Race),
            quantized_reference: self.quantized_reference(),
        })
    }
}

#[cfg(test)]
pub mod tests;
