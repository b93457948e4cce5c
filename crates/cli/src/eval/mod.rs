//! `photofinish eval`

mod answering;
mod lineup;
mod report;
mod summary;

use std::io::{self, Write};

use anyhow::{Result, bail};
use photofinish_engine::{Device, Precision};
use photofinish_protocol::BackendKind;
use photofinish_session::Pairing;
use photofinish_tasks::{LaneAnswers, Results, Setup, TestSet};

use self::answering::answer_hosted;
use self::lineup::Contender;
use crate::arguments::Eval;
use crate::limits::Limits;
use crate::output::Output;
use crate::reference::check_limits;
use crate::{terminal, text_file};

/// The files that the flags name. They are claimed before the work, so that a wrong path loses none
/// of it.
struct Outputs {
    csv: Option<Output>,
    report: Option<Output>,
}

pub async fn run(options: &Eval, device: impl Device, backend: BackendKind) -> Result<()> {
    let set = read_set(options)?;
    let mut lanes = lineup::open(options).await?;
    let setups = lineup::setups(&mut lanes, options).await?;
    setups[0].check(&set.tasks)?;
    let outputs = Outputs::create(options, &lanes)?;
    let same_weights = pair(&mut lanes, options).await?;
    for (lane, setup) in lanes.iter_mut().zip(&setups) {
        if let Contender::Local(local) = lane {
            local.check(setup, &set.tasks, options).await?;
        }
    }

    let mut results = empty_results(set, &setups[0], &lanes);
    for (index, lane) in lanes.iter_mut().enumerate() {
        if let Contender::Local(local) = lane {
            local
                .answer(
                    (&device, backend),
                    &setups[index],
                    options,
                    &mut results,
                    index,
                )
                .await?;
            results.lanes[index].has_same_weights = same_weights[index];
        }
    }
    // They come last, so that no other failure wastes what they cost.
    let hosted = ask_hosted(&lanes, &setups, &mut results);
    if results.answered() == 0 {
        return hosted;
    }

    let reported = if options.shared.json {
        writeln!(io::stdout(), "{}", results.to_json())
    } else {
        terminal::print(&summary::of(&results)?)
    };
    if let Some(file) = outputs.csv {
        file.replace_with(&results.to_csv())?;
    }
    if let Some(file) = outputs.report {
        file.replace_with(&report::of(&results, options, &lanes))?;
    }
    hosted?;
    limits(&results, options).conclude(reported)?;
    match options.max_flips {
        Some(most) => check_flips_can_fail(&results, most),
        None => Ok(()),
    }
}

fn empty_results(set: TestSet, setup: &Setup, lanes: &[Contender]) -> Results {
    let reference = lanes.len() - 1;
    let in_f32 = lanes[reference]
        .local()
        .filter(|local| local.precision == Precision::F32);
    let quantized = in_f32.and_then(|local| local.session.model.description.quantized());
    let mut results = Results::new(set, setup.clone(), reference, quantized);
    let unanswered = LaneAnswers::new(
        String::new(),
        String::new(),
        Precision::F32,
        BackendKind::Remote,
    );
    results.lanes = vec![unanswered; lanes.len()];
    results
}

fn ask_hosted(lanes: &[Contender], setups: &[Setup], results: &mut Results) -> Result<()> {
    for (index, lane) in lanes.iter().enumerate() {
        if let Contender::Hosted(hosted, price) = lane {
            answer_hosted(hosted, *price, &setups[index], results, index)?;
        }
    }
    Ok(())
}

/// Whether each lane decodes the reference's own quantized weights. It refuses a limit on flips
/// where no lane can have any.
async fn pair(lanes: &mut [Contender], options: &Eval) -> Result<Vec<bool>> {
    let mut same_weights = vec![false; lanes.len()];
    if lanes.len() == 1 && options.max_flips.is_some() {
        bail!(
            "--max-flips cannot fail here, since there is only one lane. Give a --reference, or \
             use --min-accuracy."
        );
    }
    let Some((Contender::Local(reference), fast)) = lanes.split_last_mut() else {
        return Ok(same_weights);
    };
    let mut pairings = Vec::new();
    for (index, lane) in fast.iter_mut().enumerate() {
        // A strategy can flip an answer whatever the weights are.
        if let Contender::Local(own) = lane
            && own.strategy.is_plain()
        {
            let theirs = (&mut reference.session.model, reference.precision);
            let ours = (&mut own.session.model, own.precision);
            let pairing = Pairing::of(ours, None, own.session.shortcuts.kv, theirs).await?;
            same_weights[index] = pairing.has_same_weights();
            pairings.push(pairing);
        }
    }
    let limits_flips = options.max_flips.is_some() && pairings.len() == fast.len();
    check_limits(&pairings, &[("--max-flips", limits_flips)])?;
    Ok(same_weights)
}

impl Outputs {
    fn create(options: &Eval, lanes: &[Contender]) -> Result<Self> {
        let sessions = lanes
            .iter()
            .filter_map(Contender::local)
            .map(|local| &local.session);
        let models = sessions
            .flat_map(|session| [&session.model].into_iter().chain(session.partner_model()));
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
        return Ok(TestSet::built_in().sample(options.limit.unwrap_or(usize::MAX))?);
    };
    let name = path.to_string_lossy();
    let naming = options.columns.naming();
    let set = match options.limit {
        Some(most) => {
            TestSet::read_large(&name, &text_file::read_large(path)?, &naming)?.sample(most)?
        }
        None => TestSet::read(&name, &text_file::read(path)?, &naming)?,
    };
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
    // The reference is not held to them, unless it is the only lane.
    for (index, LaneAnswers { name, .. }) in
        results.lanes[..results.reference.max(1)].iter().enumerate()
    {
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
