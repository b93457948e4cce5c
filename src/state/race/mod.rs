//! The state of a race, or of any other job on lanes: a plain value, changed by events. Views only
//! draw it.

mod inputs;
mod report;

use std::sync::Arc;

use photofinish_client::device::memory::Shortage;
use photofinish_client::device::processor::Processor;
use photofinish_client::{LaneSpec, Lineup};
use photofinish_protocol::{
    BackendKind, Message, ModelSource, News, Origin, Precision, Quantized, Reply, StopReason,
};

use super::findings::{Finding, Findings};
use super::lane::{LaneState, Transfer};
use super::lens::Lens;
use crate::figures;
use crate::form::Form;
use crate::form::lanes::REMOTE;
use crate::form::panel::Panel;
use crate::form::start::Start;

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
    /// A file or a student.
    Making,
    Done,
    Stopped,
    Failed(String),
}

pub const UNFAIR: &str = "Not fairly timed: the tab was hidden meanwhile, and browsers slow such \
                          a tab. Run it again in view.";

impl Phase {
    fn is_timed(&self) -> bool {
        matches!(
            self,
            Self::Racing | Self::Timing | Self::Benchmarking | Self::Experimenting
        )
    }

    pub fn is_busy(&self) -> bool {
        !matches!(
            self,
            Self::Idle | Self::Asking(_) | Self::Done | Self::Stopped | Self::Failed(_)
        )
    }
}

/// What the visitor must allow before a job starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Origin(String),
    /// The origin that a remote lane sends the prompt to.
    Remote(String),
    Memory(Shortage),
}

// Each is applied at once, so the size of the largest is of no account.
#[allow(clippy::large_enum_variant)]
pub enum Event {
    /// Clears what the lanes have written.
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
    /// Adds to the findings.
    Found(Box<dyn FnOnce(&mut Race)>),
}

/// One job on its lanes. Views draw its result from this alone, and never from the form.
#[derive(Default)]
pub struct Race {
    pub panel: Panel,
    /// As it was when the job began.
    pub form: Option<Arc<Form>>,
    pub lineup: Lineup,
    pub phase: Phase,
    pub steps: Option<(usize, usize)>,
    pub notices: Vec<String>,
    pub lanes: Vec<LaneState>,
    pub start: Start,
    /// Whether it ran to its end.
    pub is_finished: bool,
    /// Whether it was timed while the tab was hidden.
    pub is_unfair: bool,
    /// On the reference's answer, or on the visitor's own text.
    pub lens: Option<Arc<Lens>>,
    /// What any other job has found.
    pub findings: Option<Findings>,
    /// Whether those are only work in progress, with no figure yet.
    pub is_sketch: bool,
}

impl Race {
    pub fn new(panel: Panel, lineup: Lineup) -> Self {
        let lane = |spec: &LaneSpec| LaneState {
            sends_out: spec.destination().is_some(),
            ..LaneState::default()
        };
        Self {
            panel,
            lanes: lineup.lanes.iter().map(lane).collect(),
            lineup,
            ..Self::default()
        }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Hid => self.is_unfair |= self.phase.is_timed(),
            Event::Began(start) => {
                for lane in &mut self.lanes {
                    lane.tokens.clear();
                    lane.completion = None;
                    lane.solo_runs.clear();
                    lane.unscreened_runs.clear();
                    lane.solo_tokens = 0;
                    lane.limit = None;
                }
                self.start = start;
            }
            Event::Entered(phase) => {
                // The CPU may be taking over from the GPU, and then all begins again.
                if phase == Phase::Loading {
                    self.is_unfair = false;
                    self.lens = None;
                    self.findings = None;
                }
                self.is_finished = phase == Phase::Done;
                self.phase = phase;
                self.steps = None;
                for lane in &mut self.lanes {
                    lane.transfer = None;
                }
            }
            Event::Chose { lane, processor } => {
                let lane = &mut self.lanes[lane];
                lane.threads = lane
                    .threads
                    .filter(|_| processor.backend == BackendKind::Cpu);
                lane.processor = Some(processor);
            }
            Event::Heard {
                reply: Reply::News(News::Notice(notice)),
                ..
            } => {
                self.notices
                    .extend((!self.notices.contains(&notice)).then_some(notice));
            }
            Event::Heard {
                lane,
                reply,
                now_ms,
            } => self.lanes[lane].hear(reply, now_ms),
            Event::Advanced(done, all) => self.steps = Some((done, all)),
            Event::Scored(lens) => self.lens = Some(lens),
            Event::Found(add) => add(self),
        }
    }

    /// Whether it has anything that could take an earlier result's place. What a failed race wrote
    /// cannot.
    pub fn has_result(&self) -> bool {
        let has_written = self.lanes.iter().any(|lane| !lane.tokens.is_empty());
        self.is_finished
            || (self.findings.is_some() && !self.is_sketch)
            || ((has_written || self.lens.is_some()) && !matches!(self.phase, Phase::Failed(_)))
    }

    /// The form as the visitor had it when the job began.
    pub fn typed(&self) -> Option<&Form> {
        self.start.forked_from.as_deref().or(self.form.as_deref())
    }

    pub fn found<T: Finding>(&self) -> Option<&T> {
        T::of(self.findings.as_ref()?)
    }

    /// Adds to its findings. If it had none, they are a sketch.
    pub fn sketch<T: Finding + Default>(&mut self, add: impl FnOnce(&mut T)) {
        self.is_sketch |= self.findings.is_none();
        if let Some(found) = T::of_mut(self.findings.get_or_insert_with(|| T::default().into())) {
            add(found);
        }
    }

    /// What a reader of its figures should know.
    pub fn notes(&self) -> String {
        let mut notes: Vec<_> = self
            .lanes
            .iter()
            .filter_map(|lane| lane.processor.as_ref()?.note.clone())
            .collect();
        for (lane, spec) in self.lineup.lanes.iter().enumerate() {
            let title = &spec.source.title;
            if let Some(note) = self.lanes[lane]
                .outline
                .as_ref()
                .and_then(|outline| spec.note_on_halving(outline))
            {
                notes.push(note);
            } else if self.label(lane) != spec.precision.name() && !self.lanes[lane].picks_answers()
            {
                notes.push(format!(
                    "{title} is already quantized, so it keeps its values and runs in {}.",
                    self.label(lane)
                ));
            }
        }
        if let dropped @ 1.. = self.start.dropped {
            let dropped = figures::count(dropped, "token");
            notes.push(format!(
                "The context has no room for all of your text and an answer, so it starts \
                 {dropped} in."
            ));
        }
        notes.extend(self.notices.iter().cloned());
        // A race says so in its verdict.
        notes.extend((self.is_unfair && self.panel != Panel::Race).then(|| UNFAIR.into()));
        figures::distinct(notes)
    }

    /// The chat once the reference has answered, if that is the chat which the form is still at.
    pub fn turns_after(&self, form: &Form) -> Option<Vec<Message>> {
        let raced = self.form.as_ref().filter(|_| self.is_finished)?;
        let answer = self.lanes.get(self.lineup.reference)?.completion.as_ref()?;
        self.start
            .turns_with(&answer.text)
            .filter(|_| form.is_chat && form.lab.is_none() && form.turns == raced.turns)
    }

    /// Whether it was stopped, or failed.
    pub fn has_halted(&self) -> bool {
        matches!(self.phase, Phase::Stopped | Phase::Failed(_))
    }

    /// The models that no lane of a failed job could open.
    pub fn broken_sources(&self) -> Vec<&ModelSource> {
        let is_good = |source: &&ModelSource| {
            self.lineup
                .lanes
                .iter()
                .zip(&self.lanes)
                .any(|(spec, lane)| spec.source == **source && lane.outline.is_some())
        };
        let has_failed = matches!(self.phase, Phase::Failed(_));
        self.lineup
            .sources()
            .into_iter()
            .filter(|source| has_failed && !is_good(source))
            .collect()
    }

    pub fn precision(&self, lane: usize) -> Precision {
        self.lanes[lane]
            .outline
            .as_ref()
            .map_or(self.lineup.lanes[lane].precision, |outline| {
                outline.precision
            })
    }

    /// Its precision, or the mix of formats that its file has.
    pub fn label(&self, lane: usize) -> &str {
        let mix = self.lanes[lane]
            .outline
            .as_ref()
            .and_then(|outline| outline.stored_mix.as_deref());
        mix.unwrap_or(self.precision(lane).name())
    }

    /// Each lane by what sets it apart.
    pub fn names(&self) -> Vec<String> {
        let specs = &self.lineup.lanes;
        let backend = |lane: usize| {
            let chosen = self.lanes[lane]
                .processor
                .as_ref()
                .map(|processor| processor.backend);
            match chosen.or(specs[lane].backend.kind()) {
                Some(BackendKind::Gpu) => "GPU",
                Some(BackendKind::Burn) => "plain burn",
                _ => "CPU",
            }
        };
        let aspects: Vec<[&str; 3]> = (0..specs.len())
            .map(|lane| [&specs[lane].source.title, self.label(lane), backend(lane)])
            .collect();
        let (remote, local): (Vec<_>, Vec<_>) =
            (0..specs.len()).partition(|&lane| self.lineup.is_remote(lane));
        let mut telling: Vec<usize> = (0..3)
            .filter(|&at| {
                local
                    .iter()
                    .any(|&lane| aspects[lane][at] != aspects[local[0]][at])
            })
            .collect();
        if telling.is_empty() {
            telling.push(1);
        }
        let name = |(lane, own): (usize, &[&str; 3])| match remote[..] {
            [only] if only == lane => REMOTE.to_owned(),
            _ if remote.contains(&lane) => own[0].to_owned(),
            _ => {
                let aspects = telling
                    .iter()
                    .map(|&at| own[at])
                    .collect::<Vec<_>>()
                    .join(" ");
                let mut words = vec![aspects, specs[lane].strategy.label()];
                words.extend(specs[lane].shortcuts.spelled());
                words.retain(|word| !word.is_empty());
                words.join(" ")
            }
        };
        let names: Vec<String> = aspects.iter().enumerate().map(name).collect();
        let numbered = |(lane, name): (usize, &String)| match names
            .iter()
            .filter(|other| *other == name)
            .count()
        {
            1 => name.clone(),
            _ => format!("{name} #{}", lane + 1),
        };
        names.iter().enumerate().map(numbered).collect()
    }

    /// The transfer to show: a download before a read from the cache, and the one that is furthest
    /// behind.
    pub fn transfer(&self) -> Option<&Transfer> {
        let transfers = self.lanes.iter().filter_map(|lane| lane.transfer.as_ref());
        transfers.min_by_key(|transfer| {
            (
                transfer.origin == Origin::Cache,
                std::cmp::Reverse(transfer.total),
                transfer.bytes,
            )
        })
    }

    /// Where the finish line is, in tokens. Choices, or a context that is full in every lane, bring
    /// it forward.
    pub fn distance(&self) -> usize {
        let reach = |lane: &LaneState| match &lane.completion {
            _ if lane.picks_answers() => 1,
            Some(completion)
                if completion.stop == StopReason::Context || !completion.choices.is_empty() =>
            {
                completion.ids.len()
            }
            _ => self.start.max_tokens,
        };
        self.lanes.iter().map(reach).max().unwrap_or(1).max(1)
    }

    pub fn has_reference_tokenizer(&self, lane: usize) -> bool {
        self.lineup
            .has_reference_tokenizer(lane, |lane| self.lanes[lane].outline.as_ref())
    }

    pub fn has_lens(&self, lane: usize) -> bool {
        self.lineup
            .has_lens(lane, self.lanes[lane].outline.as_ref())
    }

    /// Whether it and the reference are encoders with a task.
    pub fn compares_picks(&self, lane: usize) -> bool {
        let picks = |lane: usize| self.lanes.get(lane).is_some_and(LaneState::picks_answers);
        picks(lane) && picks(self.lineup.reference)
    }

    pub fn has_same_weights(&self, lane: usize) -> bool {
        let instance = |lane: usize| {
            Some((
                self.lanes.get(lane)?.outline.as_ref()?,
                self.lanes[lane].processor.as_ref()?.backend,
            ))
        };
        self.lineup.has_same_weights(lane, instance)
    }

    pub fn quantized_reference(&self) -> Option<Quantized> {
        let reference = self
            .lanes
            .get(self.lineup.reference)
            .filter(|lane| !lane.is_remote())?;
        reference.outline.as_ref()?.as_reference()
    }

    /// The index of the first token on which the lane and the reference differ. For the reference,
    /// the earliest of all.
    pub fn parting(&self, lane: usize) -> Option<usize> {
        if lane == self.lineup.reference {
            return self
                .lineup
                .rivals()
                .filter_map(|rival| self.parting(rival))
                .min();
        }
        let mut pairs = self
            .lanes
            .get(lane)?
            .tokens
            .iter()
            .zip(&self.lanes[self.lineup.reference].tokens);
        pairs
            .position(|(ours, theirs)| ours.id != theirs.id)
            .filter(|_| self.has_reference_tokenizer(lane))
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
        let (winner, at_ms) = finishes
            .into_iter()
            .enumerate()
            .min_by(|one, other| one.1.total_cmp(&other.1))?;
        Some((
            winner,
            self.lanes
                .iter()
                .map(|lane| lane.tokens.partition_point(|token| token.at_ms <= at_ms))
                .collect(),
        ))
    }

    /// An f32 lane of the same model, which can show where this lane's error comes from.
    pub fn dissector(&self, lane: usize) -> Option<usize> {
        let specs = &self.lineup.lanes;
        let source = &specs
            .get(lane)
            .filter(|spec| spec.precision != Precision::F32)?
            .source;
        let found = specs
            .iter()
            .position(|other| (&other.source.id, other.precision) == (&source.id, Precision::F32));
        found.filter(|_| self.has_reference_tokenizer(lane) && self.has_lens(lane))
    }
}

#[cfg(test)]
pub mod tests;
