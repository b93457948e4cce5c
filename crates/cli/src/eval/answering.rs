//! Has one lane answer every row of a test set.

use std::collections::HashMap;

use anyhow::Result;
use photofinish_engine::task::message_of;
use photofinish_engine::{Backend, Device, Lane, Precision, Silent, Strategy};
use photofinish_protocol::{BackendKind, SetRow};
use photofinish_session::{answer_rows, warm_up, weight_bytes};
use photofinish_tasks::{LaneAnswers, Price, Results, Setup, Task, batches};

use super::lineup::Local;
use crate::arguments::Eval;
use crate::hosted::Hosted;
use crate::{progress, session};

/// Those that an encoder's messages a second are measured on.
const TIMED_ROWS: usize = 256;

fn row(setup: &Setup, task: &Task, strategy: &Strategy, logprobs: Option<usize>) -> SetRow {
    let mut row = setup.row(task);
    row.request.strategy = strategy.clone();
    row.request.logprobs = logprobs;
    row
}

impl Local {
    pub async fn check(&mut self, setup: &Setup, tasks: &[Task], options: &Eval) -> Result<()> {
        let rows = tasks
            .iter()
            .map(|task| row(setup, task, &self.strategy, options.asking.logprobs));
        Ok(self.session.check_rows(rows).await?)
    }

    /// It is in memory only meanwhile.
    pub async fn answer(
        &mut self,
        (device, backend): (&impl Device, BackendKind),
        setup: &Setup,
        options: &Eval,
        results: &mut Results,
        index: usize,
    ) -> Result<()> {
        let (mut lane, precision) =
            session::load(&mut self.session, device, self.precision, &options.shared).await?;
        warm_up(&mut lane).await?;
        let model = &self.session.model;
        let is_as_stored = model.description.stored_precision() == Some(precision);
        let name = self.name(precision);
        let bar = progress::count(&name, results.tasks.len(), "prompts");
        results.lanes[index] = LaneAnswers {
            strategy: self.settings.clone(),
            weight_bytes: weight_bytes(&mut lane),
            file_bytes: model
                .files
                .gguf_bytes()
                .filter(|_| is_as_stored && lane.local_partner().is_none()),
            ..LaneAnswers::new(name, model.files.name.clone(), precision, backend)
        };
        for batch in batches(results.tasks.len()) {
            let row = |task| row(setup, task, &self.strategy, options.asking.logprobs);
            let rows: Vec<_> = results.tasks[batch].iter().map(row).collect();
            let room = self.session.batch_room;
            for answer in answer_rows(&mut lane, &rows, room, &mut Silent).await? {
                results.record(index, answer);
                bar.inc(1);
            }
        }
        if lane.backend.spec().heads().is_some() && self.strategy.is_plain() {
            results.lanes[index].messages_per_s =
                Some(messages_per_s(&mut lane, setup, &results.tasks).await?);
        }
        Ok(())
    }

    fn name(&self, precision: Precision) -> String {
        let model = &self.session.model;
        let prefix = if self.shows_model {
            &model.files.name
        } else {
            ""
        };
        [
            prefix,
            model.description.label(precision),
            &self.strategy.label(),
        ]
        .join(" ")
        .trim()
        .to_owned()
    }
}

async fn messages_per_s<B: Backend>(
    lane: &mut Lane<B>,
    setup: &Setup,
    tasks: &[Task],
) -> Result<f64> {
    let sample = tasks.iter().step_by(tasks.len().div_ceil(TIMED_ROWS));
    let prompts: Vec<_> = sample.map(|task| setup.prompt(task)).collect();
    let messages: Vec<&str> = prompts.iter().map(message_of).collect::<Result<_, _>>()?;
    Ok(lane.messages_per_s(&messages).await?)
}

/// After a failure, the results have the answers up to the first row that has none.
pub fn answer_hosted(
    hosted: &Hosted,
    price: Option<Price>,
    setup: &Setup,
    results: &mut Results,
    index: usize,
) -> Result<()> {
    let name = format!("{} hosted", hosted.model).trim().to_owned();
    let bar = progress::count(&name, results.tasks.len(), "prompts");
    let lane = LaneAnswers::new(
        name,
        hosted.model.clone(),
        Precision::F32,
        BackendKind::Remote,
    );
    results.lanes[index] = LaneAnswers { price, ..lane };
    let mut answers = HashMap::new();
    let tasks = &results.tasks;
    let outcome = hosted.answer_all(tasks.len(), &|at| setup.row(&tasks[at]), |at, answer| {
        answers.insert(at, answer);
        bar.inc(1);
        Ok(())
    });
    for answer in (0..).map_while(|at| answers.remove(&at)) {
        results.record(index, answer);
    }
    outcome
}
