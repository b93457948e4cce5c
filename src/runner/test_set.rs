//! Has every lane answer a test set.

use std::sync::Arc;

use photofinish_client::Interruption;
use photofinish_protocol::requests::{AnswerRows, CheckRows};
use photofinish_protocol::{CompletionRequest, Message, Sampling, SetRow};
use photofinish_tasks::text::{MAX_BYTES, TextError};
use photofinish_tasks::{Grader, LaneAnswers, Naming, Results, Setup, Task, TestSet, batches};

use super::{Job, LaneSet, Work};
use crate::browser::right_calls;
use crate::form::Form;
use crate::form::number;
use crate::form::panel::Panel;
use crate::form::start::Start;
use crate::state::findings::Findings;
use crate::state::race::{Event, Phase};

/// Each row has the whole opening of a chat, so a large set is checked in parts.
const ROWS_PER_CHECK: usize = 256;

/// An empty text stands for the built-in set.
pub fn read_set(name: &str, text: &str, naming: &Naming) -> Result<TestSet, String> {
    if text.len() > MAX_BYTES {
        return Err(TextError::TooLarge("The test set".into(), MAX_BYTES).to_string());
    }
    let set = if text.is_empty() {
        Ok(TestSet::built_in())
    } else {
        TestSet::read(name, text, naming)
    };
    set.map_err(|error| error.to_string())
}

pub fn setup_of(form: &Form) -> Result<Setup, String> {
    let max_tokens = match form.answer_tokens.trim() {
        "" => None,
        text => Some(
            number::whole(text)
                .filter(|&tokens| tokens > 0)
                .ok_or(format!(
                    "Tokens per answer must be a whole number from 1, not “{text}”."
                ))?,
        ),
    };
    let unknown = || {
        format!(
            "The grader must be {}, not “{}”.",
            Grader::ALL.map(Grader::name).join(", "),
            form.grader
        )
    };
    Ok(Setup {
        is_chat: form.is_chat,
        opening: Message::system(&form.system)
            .filter(|_| form.is_chat)
            .into_iter()
            .collect(),
        skips_thinking: form.skips_thinking,
        tools: None,
        max_tokens,
        sampling: if form.samples_set {
            form.sampling()?
        } else {
            Sampling::GREEDY
        },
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
        let CompletionRequest {
            prompt,
            max_tokens,
            sampling,
            constraints,
            ..
        } = self.setup.request(task);
        Start {
            prompt,
            max_tokens,
            sampling,
            constraints,
            ..Start::default()
        }
    }
}

impl Job for Test {
    fn panel(&self) -> Panel {
        Panel::TestSet
    }

    fn first_start(&self) -> Option<Start> {
        // A chat needs one more file from the hub.
        let tasks = &self.set.tasks;
        Some(
            self.start(
                tasks
                    .iter()
                    .find(|task| self.setup.prompt(task).is_chat())
                    .or(tasks.first())?,
            ),
        )
    }

    fn check<'a>(&'a self, lanes: &'a LaneSet<'a>, lane: usize) -> Work<'a> {
        Box::pin(async move {
            for tasks in self.set.tasks.chunks(ROWS_PER_CHECK) {
                let rows = tasks
                    .iter()
                    .map(|task| lanes.row(lane, &self.setup, task))
                    .collect();
                lanes.ask(lane, CheckRows(rows)).await?;
            }
            Ok(())
        })
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        Box::pin(lanes.test(self))
    }
}

impl LaneSet<'_> {
    /// What was answered before a stop or a failure is kept.
    async fn test(&self, test: &Test) -> Result<(), Interruption> {
        self.emit(Event::Entered(Phase::Testing));
        self.share_threads().await?;
        let reference = self.lineup.reference;
        let rounding = self
            .outline(reference)
            .as_reference()
            .filter(|_| self.lanes().len() > 1);
        let mut results = Results::new(
            test.set.clone(),
            self.graded_as(&test.setup),
            reference,
            rounding,
        );
        results
            .lanes
            .extend(self.lanes().map(|lane| self.empty_answers(lane)));
        let outcome = self.answer_all(test, &mut results).await;
        if results.answered() > 0 {
            right_calls::remember(&results);
            self.emit(Event::Found(Box::new(move |race| {
                for (lane, name) in results.lanes.iter_mut().zip(race.names()) {
                    lane.name = name;
                }
                race.findings = Some(Findings::TestSet(Arc::new(results)));
            })));
        }
        outcome
    }

    /// The usual grader gives way to the one that suits a task model's answers.
    fn graded_as(&self, setup: &Setup) -> Setup {
        let task = self.lanes().find_map(|lane| self.outline(lane).task);
        let own = task
            .filter(|_| setup.grader == Grader::default())
            .map(Grader::for_task);
        Setup {
            grader: own.unwrap_or(setup.grader),
            ..setup.clone()
        }
    }

    /// It gets its name from the race.
    fn empty_answers(&self, lane: usize) -> LaneAnswers {
        let specs = &self.lineup.lanes;
        // A strategy can flip an answer whatever the weights are.
        let is_plain =
            specs[lane].strategy.is_plain() && specs[self.lineup.reference].strategy.is_plain();
        let model = specs[lane].source.id.clone();
        LaneAnswers {
            strategy: specs[lane].settings.clone(),
            weight_bytes: self.weight_bytes(lane),
            has_same_weights: is_plain && self.has_same_weights(lane),
            ..LaneAnswers::new(
                String::new(),
                model,
                self.outline(lane).precision,
                self.backend(lane),
            )
        }
    }

    async fn answer_all(
        &self,
        Test { set, setup }: &Test,
        results: &mut Results,
    ) -> Result<(), Interruption> {
        for batch in batches(set.tasks.len()) {
            self.emit(Event::Advanced(batch.start, set.tasks.len()));
            let answer = async |lane| {
                let tasks = set.tasks[batch.clone()].iter();
                let rows = tasks.map(|task| self.row(lane, setup, task)).collect();
                self.ask_quietly(lane, AnswerRows(rows)).await
            };
            for (lane, answers) in self.all_or_none(answer).await?.into_iter().enumerate() {
                for answer in answers {
                    results.record(lane, answer);
                }
            }
        }
        Ok(())
    }

    fn row(&self, lane: usize, setup: &Setup, task: &Task) -> SetRow {
        let mut row = setup.row(task);
        let needed = self.outline(lane).task.and_then(|task| task.max_tokens);
        row.request.max_tokens = setup
            .max_tokens
            .or(needed)
            .unwrap_or(row.request.max_tokens);
        row.request.strategy = self.lineup.lanes[lane].strategy.clone();
        row
    }
}
