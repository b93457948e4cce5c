//! `photofinish eval`

mod report;
mod summary;

use std::io::{self, Write};

use anyhow::{Result, bail};
use photofinish_engine::{Device, Precision, Silent, Strategy};
use photofinish_protocol::{BackendKind, SetRow};
use photofinish_session::{Pairing, answer_row, warm_up, weight_bytes};
use photofinish_tasks::{LaneAnswers, Naming, Results, Setup, Task, TestSet};

use crate::arguments::Eval;
use crate::limits::Limits;
use crate::output::Output;
use crate::reference::check_limits;
use crate::session::{self, Session};
use crate::{model, progress, terminal, text_file};

/// The fast side or the reference.
struct Contender {
    session: Session,
    strategy: Strategy,
    /// The strategy as a link has it.
    settings: String,
    /// Whether its lanes' names start with the model's.
    shows_model: bool,
}

/// The files that the flags name. They are claimed before the work, so that a wrong path loses none
/// of it.
struct Outputs {
    csv: Option<Output>,
    report: Option<Output>,
}

pub async fn run(options: &Eval, device: impl Device, backend: BackendKind) -> Result<()> {
    let set = read_set(options)?;
    let setup = Setup {
        grader: options.grade,
        ..options.asking.setup(options.max_tokens)?
    };
    setup.check(&set.tasks)?;
    let mut fast = Contender::fast(options).await?;
    let mut reference = Contender::reference(options, &fast.strategy).await?;
    let outputs = Outputs::create(options, &fast.session, &reference.session)?;
    let pairings = pair(&options.fast, &mut fast.session, &mut reference.session).await?;
    // A strategy can flip an answer whatever the weights are.
    let is_plain = fast.strategy.is_plain();
    let limits_flips = options.max_flips.is_some() && is_plain;
    check_limits(&pairings, &[("--max-flips", limits_flips)])?;
    fast.check(&setup, &set.tasks).await?;
    reference.check(&setup, &set.tasks).await?;

    // One lane at a time is in memory.
    let quantized = reference.session.model.description.quantized();
    let mut results = Results::new(set, setup, options.fast.len(), quantized);
    for (&requested, pairing) in options.fast.iter().zip(&pairings) {
        let lane = fast
            .answer(&device, backend, requested, options, &mut results)
            .await?;
        lane.has_same_weights = is_plain && pairing.has_same_weights();
    }
    reference
        .answer(&device, backend, Precision::F32, options, &mut results)
        .await?;

    let reported = if options.shared.json {
        writeln!(io::stdout(), "{}", results.to_json())
    } else {
        terminal::print(&summary::of(&results)?)
    };
    if let Some(file) = outputs.csv {
        file.replace_with(&results.to_csv())?;
    }
    if let Some(file) = outputs.report {
        let report = report::of(&results, options, &fast.session, &reference.session);
        file.replace_with(&report)?;
    }
    limits(&results, options).conclude(reported)?;
    match options.max_flips {
        Some(most) => check_flips_can_fail(&results, most),
        None => Ok(()),
    }
}

/// How each fast lane stands to the reference.
async fn pair(
    precisions: &[Precision],
    fast: &mut Session,
    reference: &mut Session,
) -> Result<Vec<Pairing>> {
    let mut pairings = Vec::new();
    for &requested in precisions {
        let pairing = Pairing::of(&mut fast.model, requested, None, &mut reference.model).await?;
        pairings.push(pairing);
    }
    Ok(pairings)
}

impl Contender {
    async fn fast(options: &Eval) -> Result<Self> {
        let (session, strategy) = session::open(&options.shared.model, &options.strategy).await?;
        let settings = report::strategy(options, &session)
            .trim_start_matches(';')
            .to_owned();
        Ok(Self {
            session,
            strategy,
            settings,
            shows_model: false,
        })
    }

    async fn reference(options: &Eval, fast_strategy: &Strategy) -> Result<Self> {
        let model =
            model::open(options.reference.as_ref().unwrap_or(&options.shared.model)).await?;
        // A masked model has no plain way to write.
        let unmasks = model.description.spec.is_masked() && fast_strategy.unmasks();
        let strategy = if unmasks {
            fast_strategy.clone()
        } else {
            Strategy::Plain
        };
        let session = Session::new(model, &strategy, None)?;
        Ok(Self {
            session,
            strategy,
            settings: String::new(),
            shows_model: options.reference.is_some(),
        })
    }

    async fn check(&mut self, setup: &Setup, tasks: &[Task]) -> Result<()> {
        let rows = tasks
            .iter()
            .map(|task| row(setup, task, &self.strategy, None));
        Ok(self.session.check_rows(rows).await?)
    }

    /// Adds a lane in this precision to the results, with its answer to every task.
    async fn answer<'a>(
        &mut self,
        device: &impl Device,
        backend: BackendKind,
        requested: Precision,
        options: &Eval,
        results: &'a mut Results,
    ) -> Result<&'a mut LaneAnswers> {
        let (mut lane, precision) =
            session::load(&mut self.session, device, requested, &options.shared).await?;
        warm_up(&mut lane).await?;
        let name = self.lane_name(precision);
        let bar = progress::count(&name, results.tasks.len(), "prompts");
        let index = results.lanes.len();
        results.lanes.push(LaneAnswers {
            name,
            model: self.session.model.files.name.clone(),
            precision,
            strategy: self.settings.clone(),
            backend,
            weight_bytes: weight_bytes(&mut lane),
            has_same_weights: false,
            answers: Vec::new(),
        });
        for task in bar.wrap_iter(0..results.tasks.len()) {
            let row = row(
                &results.setup,
                &results.tasks[task],
                &self.strategy,
                options.asking.logprobs,
            );
            results.record(index, answer_row(&mut lane, &row, &mut Silent).await?);
        }
        Ok(&mut results.lanes[index])
    }

    fn lane_name(&self, precision: Precision) -> String {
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

fn row(setup: &Setup, task: &Task, strategy: &Strategy, logprobs: Option<usize>) -> SetRow {
    let mut row = setup.row(task);
    row.request.strategy = strategy.clone();
    row.request.logprobs = logprobs;
    row
}

impl Outputs {
    fn create(options: &Eval, fast: &Session, reference: &Session) -> Result<Self> {
        let models = [&fast.model, &reference.model]
            .into_iter()
            .chain(fast.partner_model());
        let mut inputs: Vec<_> = models
            .flat_map(|model| model.files.inputs("model"))
            .collect();
        inputs.extend(options.set.clone().map(|path| ("test set", path)));
        inputs.extend(options.asking.inputs());
        let csv = options
            .csv
            .as_ref()
            .map(|name| Output::create("--csv", name, &inputs))
            .transpose()?;
        if csv
            .as_ref()
            .zip(options.report.as_ref())
            .is_some_and(|(csv, report)| csv.is_at(report))
        {
            bail!("--csv and --report name the same file. Give each its own.");
        }
        let report = options
            .report
            .as_ref()
            .map(|name| Output::create("--report", name, &inputs))
            .transpose()?;
        Ok(Self { csv, report })
    }
}

fn read_set(options: &Eval) -> Result<TestSet> {
    let Some(path) = &options.set else {
        return Ok(TestSet::built_in());
    };
    let naming = Naming {
        prompt: options.prompt_column.clone().unwrap_or_default(),
        expected: options.expected_column.clone().unwrap_or_default(),
    };
    let set = TestSet::read(&path.to_string_lossy(), &text_file::read(path)?, &naming)?;
    let has_limit = options.min_accuracy.is_some() || options.max_flips.is_some();
    if has_limit && set.tasks.iter().all(|task| !task.is_graded()) {
        bail!(
            "The test set has no expected answers, so its limits cannot be checked. Add an \
             “expected” column, or give --expected-column."
        );
    }
    Ok(set)
}

fn limits(results: &Results, options: &Eval) -> Limits {
    let mut limits = Limits::default();
    let most_flips = options.max_flips.map(|most| most as f64);
    for (index, LaneAnswers { name, .. }) in results.lanes[..results.reference].iter().enumerate() {
        let tally = results.tally(index);
        let accuracy = tally.accuracy().map_or(0.0, |accuracy| accuracy.value);
        let flips = tally.broken.len() as f64;
        limits.at_least(
            &format!("The accuracy of {name}"),
            accuracy,
            "--min-accuracy",
            options.min_accuracy,
        );
        limits.at_most(
            &format!("The count of answers that {name} turns wrong"),
            flips,
            "--max-flips",
            most_flips,
        );
    }
    limits
}

/// Only an answer that the reference has right can turn wrong.
fn check_flips_can_fail(results: &Results, most: usize) -> Result<()> {
    let tally = results.tally(results.reference);
    if tally.right > most {
        return Ok(());
    }
    let way_out = match tally.cut_short.len() {
        0 => "Give an easier set, another grader or a lower limit.".to_owned(),
        cut => {
            format!(
                "{cut} of its answers were cut short, so try a larger --max-tokens, or \
                 --no-thinking in a chat."
            )
        }
    };
    bail!(
        "--max-flips {most} cannot fail here, since the reference has only {} of {} answers \
         right. {way_out}",
        tally.right,
        tally.graded
    )
}
