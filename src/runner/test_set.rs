//! Has every lane answer a test set. Its findings are an `Arc<Results>`.

use std::sync::Arc;

use photofinish_protocol::{Reply, Request, Sampling};
use photofinish_tasks::text::{MAX_BYTES, TextError};
use photofinish_tasks::{BUILT_IN, LaneAnswers, Results, Task, default_max_tokens, parse};

use super::{Interruption, Job, LaneSet, Work};
use crate::state::form::Form;
use crate::state::number;
use crate::state::race::{Event, Panel, Phase};
use crate::state::start::Start;

/// An empty text stands for the built-in set.
pub fn read_tasks(name: &str, text: &str) -> Result<Vec<Task>, String> {
    if text.len() > MAX_BYTES {
        return Err(TextError::TooLarge("The test set".into()).to_string());
    }
    parse(name, if text.is_empty() { BUILT_IN } else { text }).map_err(|error| error.to_string())
}

pub struct Test {
    tasks: Vec<Task>,
    /// It says whether each task is a chat, and of what kind.
    form: Form,
    max_tokens: usize,
}

impl Test {
    pub fn of(form: &Form) -> Result<Self, String> {
        let max_tokens = match form.answer_tokens.trim() {
            "" => default_max_tokens(form.is_chat),
            text => number::whole(text)
                .filter(|&tokens| tokens > 0)
                .ok_or(format!("Tokens per answer must be a whole number from 1, not “{text}”."))?,
        };
        Ok(Self { tasks: read_tasks(&form.set_name, &form.set)?, form: form.clone(), max_tokens })
    }

    fn start(&self, Task { prompt, .. }: &Task) -> Start {
        let prompt = self.form.prompt_of(prompt, &[]);
        Start { prompt, max_tokens: self.max_tokens, sampling: Sampling::GREEDY, ..Start::default() }
    }
}

impl Job for Test {
    fn panel(&self) -> Panel {
        Panel::TestSet
    }

    fn first_start(&self) -> Option<Start> {
        Some(self.start(self.tasks.first()?))
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        Box::pin(lanes.test(self))
    }
}

impl LaneSet<'_> {
    /// What was answered before a stop or a failure is kept.
    async fn test(&self, test @ Test { tasks, .. }: &Test) -> Result<(), Interruption> {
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
                let start = test.start(task);
                let answer = async |lane: usize| match self
                    .ask_quietly(lane, &Request::Generate(self.request(lane, &start)))
                    .await
                {
                    Ok(Reply::Generated(answer)) => Ok(answer.text),
                    Ok(_) => Err(Interruption::out_of_turn()),
                    Err(interruption) => Err(interruption.at_line(task.line)),
                };
                let answers = self.together(answer).await?;
                results.lanes.iter_mut().zip(answers).for_each(|(lane, answer)| lane.answers.push(answer));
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
