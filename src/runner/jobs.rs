//! What loaded lanes can be asked to do.

use std::sync::Arc;

use photofinish_protocol::lens::Window;
use photofinish_protocol::{BackendKind, Failure, Prompt, Reply, Request, Sampling};
use photofinish_tasks::{LaneAnswers, Results, Task};
use web_time::{Duration, Instant};

use super::{LaneSet, Script};
use crate::runner::lane_worker::Interruption;
use crate::state::lane::Processor;
use crate::state::race::{Event, Panel, Phase};
use crate::state::start::Start;

/// A solo run has as many tokens as the race, within these bounds.
const SOLO_TOKENS: (usize, usize) = (16, 64);
/// Solo runs take turns, for this many rounds. A slow device stops early, at an odd count, once the budget has gone.
const SOLO_ROUNDS: usize = 5;
const SOLO_BUDGET_PER_LANE: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub enum Job {
    Race(Start),
    /// The lens on the visitor's own text.
    Text(String),
    /// `dissector` measures each part of its model in the precision of `lane`.
    Dissect {
        lane: usize,
        dissector: usize,
        window: Window,
    },
    /// With a system prompt, which can be empty, each task is a chat.
    Test {
        tasks: Vec<Task>,
        system: Option<String>,
        max_tokens: usize,
    },
    Benchmark,
    /// The start is what the lab is checked with.
    Lab(Start, Script),
}

fn task_start(task: &Task, system: Option<&str>, max_tokens: usize) -> Start {
    let prompt = system.map_or_else(|| task.prompt[..].into(), |system| Prompt::chat(system, &[], &task.prompt));
    Start { prompt, tokens: None, max_tokens, sampling: Sampling::GREEDY }
}

impl Job {
    pub fn panel(&self) -> Panel {
        match self {
            Self::Race(_) => Panel::Race,
            Self::Text(_) => Panel::Text,
            Self::Dissect { .. } => Panel::Blame,
            Self::Test { .. } => Panel::TestSet,
            Self::Benchmark => Panel::Benchmark,
            Self::Lab(..) => Panel::Lab,
        }
    }

    pub fn first_start(&self) -> Option<Start> {
        match self {
            Self::Race(start) | Self::Lab(start, _) => Some(start.clone()),
            Self::Test { tasks, system, max_tokens } => {
                Some(task_start(tasks.first()?, system.as_deref(), *max_tokens))
            }
            Self::Text(_) | Self::Dissect { .. } | Self::Benchmark => None,
        }
    }
}

impl LaneSet<'_> {
    pub async fn perform(&self, job: &Job) -> Result<(), Interruption> {
        match job {
            Job::Race(start) => self.race(start).await,
            Job::Text(text) => self.read_text(text).await,
            Job::Dissect { lane, dissector, window } => {
                self.emit(Event::ChoseToDissect(*lane));
                self.emit(Event::Entered(Phase::Dissecting));
                let request = Request::Dissect { precision: self.outline(*lane)?.precision, window: window.clone() };
                self.ask(*dissector, &request).await.map(drop)
            }
            Job::Test { tasks, system, max_tokens } => self.test(tasks, system.as_deref(), *max_tokens).await,
            Job::Benchmark => self.benchmark().await,
            Job::Lab(start, script) => self.experiment(start, script).await,
        }
    }

    /// Races the lanes together, scores them on the reference's answer, then times each alone.
    async fn race(&self, start: &Start) -> Result<(), Interruption> {
        self.share_threads().await?;
        self.emit(Event::Entered(Phase::Racing));
        let generate = async |lane| self.ask(lane, &Request::Generate(self.request(lane, start))).await;
        let Reply::Generated(answer) = self.together(generate).await?.swap_remove(self.lineup.reference) else {
            return Err(Interruption::out_of_turn());
        };

        self.emit(Event::Entered(Phase::Scoring));
        self.start_threads().await?;
        let window = Window { ids: [answer.prompt_ids, answer.ids].concat(), texts: answer.pieces };
        let windows = if self.is_remote(self.lineup.reference) { &[][..] } else { &[window] };
        let lens = self.score(Some(start.prompt.clone()), start.given(), &answer.text, windows).await?;
        self.emit(Event::Scored(Arc::new(lens)));

        self.emit(Event::Entered(Phase::Timing));
        let (started, budget) = (Instant::now(), SOLO_BUDGET_PER_LANE * self.instances.len() as u32);
        let solo = Start { max_tokens: start.max_tokens.clamp(SOLO_TOKENS.0, SOLO_TOKENS.1), ..start.clone() };
        for _ in (0..SOLO_ROUNDS).take_while(|done| done % 2 == 0 || started.elapsed() < budget) {
            for lane in self.lanes().filter(|&lane| self.lineup.lanes[lane].destination().is_none()) {
                self.ask(lane, &Request::Time(self.request(lane, &solo))).await?;
            }
        }
        // The verdict asks whether a GPU waited on memory at all.
        let Processor { backend, is_software, .. } = self.processors[self.lineup.reference];
        if backend == BackendKind::Gpu && !is_software {
            self.ask(self.lineup.reference, &Request::Probe).await?;
        }
        Ok(())
    }

    async fn read_text(&self, text: &str) -> Result<(), Interruption> {
        self.emit(Event::Entered(Phase::Scoring));
        let windows = self.cut(self.lineup.reference, None, text).await?;
        let predicted: String = windows.iter().flat_map(|window| &window.texts).map(String::as_str).collect();
        let given = text.strip_suffix(&predicted).unwrap_or_default().to_owned();
        self.emit(Event::Scored(Arc::new(self.score(None, given, text, &windows).await?)));
        Ok(())
    }

    /// What was answered before a stop or a failure is kept.
    async fn test(&self, tasks: &[Task], system: Option<&str>, max_tokens: usize) -> Result<(), Interruption> {
        self.emit(Event::Entered(Phase::Testing));
        self.share_threads().await?;
        let reference = self.lineup.reference;
        let quantized_reference = self.outline(reference)?.as_reference();
        let mut results = Results { tasks: tasks.to_vec(), lanes: Vec::new(), reference, quantized_reference };
        for lane in self.lanes() {
            let (model, precision) = (self.instances[lane].spec.source.id.clone(), self.outline(lane)?.precision);
            let is_plain = [lane, reference].iter().all(|&lane| self.lineup.lanes[lane].strategy.is_plain());
            let (backend, has_same_weights) = (self.backend(lane), is_plain && self.has_same_weights(lane));
            let (name, answers) = Default::default();
            results.lanes.push(LaneAnswers { name, model, precision, backend, has_same_weights, answers });
        }

        let outcome = async {
            for (done, task) in tasks.iter().enumerate() {
                self.emit(Event::Advanced(done, tasks.len()));
                let start = task_start(task, system, max_tokens);
                let answer = async |lane: usize| match self
                    .ask_quietly(lane, &Request::Generate(self.request(lane, &start)))
                    .await
                {
                    Ok(Reply::Generated(answer)) => Ok(answer.text),
                    Err(Interruption::Failed(Failure::Input(cause))) => Err(Interruption::Failed(Failure::Input(
                        format!("Line {} of the test set: {cause}", task.line),
                    ))),
                    other => Err(other.err().unwrap_or_else(Interruption::out_of_turn)),
                };
                let answers = self.together(answer).await?;
                results.lanes.iter_mut().zip(answers).for_each(|(lane, answer)| lane.answers.push(answer));
            }
            Ok(())
        };
        let outcome = outcome.await;
        self.emit(Event::Tested(results));
        outcome
    }
}
