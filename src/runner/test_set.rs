//! Has every lane answer a test set. Its findings are an `Arc<Results>`.

use std::sync::Arc;

use photofinish_protocol::{CompletionRequest, Message, Reply, Request, Sampling};
use photofinish_tasks::text::{MAX_BYTES, TextError};
use photofinish_tasks::{Grader, LaneAnswers, Naming, Results, Setup, Task, TestSet};

use super::{Interruption, Job, LaneSet, Work};
use crate::state::form::Form;
use crate::state::number;
use crate::state::race::{Event, Panel, Phase};
use crate::state::start::Start;

/// An empty text stands for the built-in set.
pub fn read_set(name: &str, text: &str, naming: &Naming) -> Result<TestSet, String> {
    if text.len() > MAX_BYTES {
        return Err(TextError::TooLarge("The test set".into()).to_string());
    }
    let set = if text.is_empty() { Ok(TestSet::built_in()) } else { TestSet::read(name, text, naming) };
    set.map_err(|error| error.to_string())
}

pub fn setup_of(form: &Form) -> Result<Setup, String> {
    let max_tokens = match form.answer_tokens.trim() {
        "" => None,
        text => Some(
            number::whole(text)
                .filter(|&tokens| tokens > 0)
                .ok_or(format!("Tokens per answer must be a whole number from 1, not “{text}”."))?,
        ),
    };
    let unknown = || format!("The grader must be {}, not “{}”.", Grader::ALL.map(Grader::name).join(", "), form.grader);
    Ok(Setup {
        is_chat: form.is_chat,
        opening: Message::system(&form.system).filter(|_| form.is_chat).into_iter().collect(),
        skips_thinking: form.skips_thinking,
        max_tokens,
        sampling: if form.samples_set { form.sampling()? } else { Sampling::GREEDY },
        constraints: form.constraints()?,
        grader: Grader::from_name(&form.grader).ok_or_else(unknown)?,
    })
}

pub struct Test {
    set: TestSet,
    setup: Setup,
}

impl Test {
    pub fn of(form: &Form) -> Result<Self, String> {
        let setup = setup_of(form)?;
        let set = read_set(&form.set_name, &form.set, &form.naming)?;
        setup.check(&set.tasks).map_err(|error| error.to_string())?;
        Ok(Self { set, setup })
    }

    fn start(&self, task: &Task) -> Start {
        let CompletionRequest { prompt, max_tokens, sampling, constraints, .. } = self.setup.request(task);
        Start { prompt, max_tokens, sampling, constraints, ..Start::default() }
    }
}

impl Job for Test {
    fn panel(&self) -> Panel {
        Panel::TestSet
    }

    fn first_start(&self) -> Option<Start> {
        // A chat needs one more file from the hub.
        let tasks = &self.set.tasks;
        Some(self.start(tasks.iter().find(|task| !task.messages.is_empty()).or(tasks.first())?))
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        Box::pin(lanes.test(self))
    }
}

impl LaneSet<'_> {
    /// What was answered before a stop or a failure is kept.
    async fn test(&self, test @ Test { set, setup }: &Test) -> Result<(), Interruption> {
        let tasks = &set.tasks;
        self.emit(Event::Entered(Phase::Testing));
        self.share_threads().await?;
        let reference = self.lineup.reference;
        let quantized_reference = self.outline(reference)?.as_reference();
        let mut results = Results::new(set.clone(), setup.clone(), reference, quantized_reference);
        for lane in self.lanes() {
            let (model, precision) = (self.instances[lane].spec.source.id.clone(), self.outline(lane)?.precision);
            let is_plain = [lane, reference].iter().all(|&lane| self.lineup.lanes[lane].strategy.is_plain());
            let (backend, has_same_weights) = (self.backend(lane), is_plain && self.has_same_weights(lane));
            let ((name, answers), weight_bytes) = (Default::default(), self.weight_bytes(lane));
            results.lanes.push(LaneAnswers {
                name,
                model,
                precision,
                strategy: self.lineup.lanes[lane].settings.clone(),
                backend,
                weight_bytes,
                has_same_weights,
                answers,
            });
        }

        let outcome = async {
            for (done, task) in tasks.iter().enumerate() {
                self.emit(Event::Advanced(done, tasks.len()));
                let start = test.start(task);
                let answer = async |lane: usize| {
                    let request = self.request(lane, &start);
                    self.ask_quietly(lane, &Request::Check(request.clone())).await?;
                    match self.ask_quietly(lane, &Request::Generate(request)).await? {
                        Reply::Generated(answer) => Ok(answer),
                        _ => Err(Interruption::out_of_turn()),
                    }
                };
                let answers = self.all_or_none(answer).await.map_err(|interruption| interruption.at_line(task.line))?;
                answers.into_iter().enumerate().for_each(|(lane, answer)| results.record(lane, answer));
            }
            Ok(())
        };
        let outcome = outcome.await;
        if results.answered() > 0 {
            self.emit(Event::Found(Box::new(move |race| {
                results.lanes.iter_mut().zip(race.names()).for_each(|(lane, name)| lane.name = name);
                race.findings = Some(Box::new(Arc::new(results)));
            })));
        }
        outcome
    }
}
