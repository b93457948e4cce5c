//! `photofinish eval`

use std::fmt::Write as _;
use std::io::{self, Write as _};

use anyhow::{Result, anyhow, bail};
use photofinish_engine::{Backend, Device, Error, Precision, Silent};
use photofinish_protocol::BackendKind;
use photofinish_tasks::{LaneAnswers, Naming, Results, Setup, Task, TestSet};

use crate::arguments::Eval;
use crate::lane_models::LaneModels;
use crate::limits::Limits;
use crate::output::Output;
use crate::reference::{Pairing, check_limits, warning};
use crate::{progress, report, terminal, text_file};

pub async fn run(options: &Eval, device: impl Device, backend: BackendKind) -> Result<()> {
    let set = read_set(options)?;
    let tasks = &set.tasks;
    let has_limit = options.min_accuracy.is_some() || options.max_flips.is_some();
    if has_limit && tasks.iter().all(|task| !task.is_graded()) {
        bail!(
            "The test set has no expected answers, so its limits cannot be checked. Add an “expected” column, or give --expected-column."
        );
    }
    let (name, logprobs) = (&options.shared.model, options.asking.logprobs);
    let setup = Setup { grader: options.grade, ..options.asking.setup(options.max_tokens)? };
    setup.check(tasks)?;

    let mut fast = LaneModels::open(name, &options.strategy).await?;
    let mut reference = LaneModels::alone(options.reference.as_ref().unwrap_or(name)).await?;
    // A masked model has no plain way to write.
    if reference.model.description.spec.masked.is_some() && fast.strategy.unmasks() {
        reference.strategy = fast.strategy.clone();
    }
    let models = [&fast.model, &reference.model].into_iter().chain(fast.partner());
    let mut inputs: Vec<_> = models.flat_map(|model| model.inputs("model")).collect();
    inputs.extend(options.set.clone().map(|path| ("test set", path)));
    inputs.extend(options.asking.inputs());
    let csv = options.csv.as_ref().map(|name| Output::create("--csv", name, &inputs)).transpose()?;
    if csv.as_ref().zip(options.report.as_ref()).is_some_and(|(csv, report)| csv.is_at(report)) {
        bail!("--csv and --report name the same file. Give each its own.");
    }
    let report = options.report.as_ref().map(|name| Output::create("--report", name, &inputs)).transpose()?;
    let mut pairings = Vec::new();
    for &requested in &options.fast {
        pairings.push(Pairing::of(&mut fast.model, requested, &mut reference.model).await?);
    }
    // A strategy can flip an answer whatever the weights are.
    let is_plain = fast.strategy.is_plain();
    check_limits(&pairings, &[("--max-flips", options.max_flips.is_some() && is_plain)])?;
    for models in [&mut fast, &mut reference] {
        check(models, &setup, tasks).await?;
    }

    // One lane at a time is in memory.
    let quantized_reference = reference.model.description.quantized();
    let mut results = Results::new(set, setup, options.fast.len(), quantized_reference);
    for (index, &requested) in options.fast.iter().chain(&[Precision::F32]).enumerate() {
        let teacher = options.reference.as_ref().filter(|_| index == results.reference);
        let strategy = if index == results.reference { String::new() } else { report::strategy(options, &fast) };
        let models = if index == results.reference { &mut reference } else { &mut fast };
        let (mut lane, precision) = models.load(device.clone(), requested, &options.shared).await?;
        let label = format!(
            "{} {} {}",
            teacher.map_or("", String::as_str),
            models.model.description.label(precision),
            models.strategy.label()
        )
        .trim()
        .to_owned();
        lane.warm_up().await?;
        let (bar, partner) = (progress::count(&label, results.tasks.len(), "prompts"), lane.local_partner());
        let weight_bytes = partner.map_or(0, |partner| partner.backend.weight_bytes()) + lane.backend.weight_bytes();
        let (model, has_same_weights) =
            (teacher.unwrap_or(name).clone(), is_plain && pairings.get(index).is_some_and(Pairing::has_same_weights));
        results.lanes.push(LaneAnswers {
            name: label,
            model,
            precision,
            strategy: strategy.trim_start_matches(';').to_owned(),
            backend,
            weight_bytes,
            has_same_weights,
            answers: Vec::new(),
        });
        for task in bar.wrap_iter(0..results.tasks.len()) {
            let request = models.request(results.setup.request(&results.tasks[task]), logprobs);
            results.record(index, lane.complete(&request, &mut Silent).await?);
        }
    }

    let reported = if options.shared.json {
        writeln!(io::stdout(), "{}", results.to_json())
    } else {
        terminal::print(&summary(&results)?)
    };
    csv.map(|csv| csv.replace_with(&results.to_csv())).transpose()?;
    report.map(|file| file.replace_with(&report::of(&results, options, &fast, &reference))).transpose()?;
    let mut limits = Limits::default();
    for (index, LaneAnswers { name, .. }) in results.lanes[..results.reference].iter().enumerate() {
        let tally = results.tally(index);
        let (accuracy, flips) = (tally.accuracy().map_or(0.0, |accuracy| accuracy.value), tally.broken.len() as f64);
        limits.at_least(&format!("The accuracy of {name}"), accuracy, "--min-accuracy", options.min_accuracy);
        let most = options.max_flips.map(|most| most as f64);
        limits.at_most(&format!("The count of answers that {name} turns wrong"), flips, "--max-flips", most);
    }
    limits.conclude(reported)?;
    options.max_flips.map_or(Ok(()), |most| check_flips_can_fail(&results, most))
}

fn read_set(options: &Eval) -> Result<TestSet> {
    let [prompt, expected] =
        [&options.prompt_column, &options.expected_column].map(|name| name.clone().unwrap_or_default());
    let Some(path) = &options.set else { return Ok(TestSet::built_in()) };
    Ok(TestSet::read(&path.to_string_lossy(), &text_file::read(path)?, &Naming { prompt, expected })?)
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
            format!("{cut} of its answers were cut short, so try a larger --max-tokens, or --no-thinking in a chat.")
        }
    };
    bail!(
        "--max-flips {most} cannot fail here, since the reference has only {} of {} answers right. {way_out}",
        tally.right,
        tally.graded
    )
}

/// Such as `3 cut short (lines 2, 5, 9)`.
fn cut_short(results: &Results, tasks: &[usize]) -> Option<String> {
    const NAMED: usize = 5;
    let lines = tasks.iter().take(NAMED).map(|&task| results.tasks[task].line.to_string());
    let lines: Vec<_> = lines.chain((tasks.len() > NAMED).then(|| "…".to_owned())).collect();
    let noun = if tasks.len() == 1 { "line" } else { "lines" };
    (!tasks.is_empty()).then(|| format!("{} cut short ({noun} {})", tasks.len(), lines.join(", ")))
}

/// A prompt that the model cannot take is refused before the weights download.
async fn check(models: &mut LaneModels, setup: &Setup, tasks: &[Task]) -> Result<()> {
    for task in tasks {
        let Err(error) = models.check(&models.request(setup.request(task), None)).await else { continue };
        let is_the_rows = match error {
            Error::PromptTooLong { .. } | Error::PromptTooLarge { .. } | Error::DraftsTooLong { .. } => true,
            Error::Template(_) | Error::NoTemplate => !task.messages.is_empty(),
            Error::Constraint(_) => !task.choices.is_empty(),
            _ => false,
        };
        return Err(if is_the_rows { anyhow!("Line {} of the test set: {error}", task.line) } else { error.into() });
    }
    Ok(())
}

fn summary(results: &Results) -> Result<String> {
    let (mut table, mut flips) = (String::new(), String::new());
    let reference = &results.lanes[results.reference];
    let width = results.lanes.iter().map(|lane| lane.name.chars().count()).max().unwrap_or(0);
    for (index, lane) in results.lanes.iter().enumerate() {
        let tally = results.tally(index);
        let mut findings = Vec::new();
        if let Some(accuracy) = tally.accuracy() {
            let [low, value, high] = [accuracy.low, accuracy.value, accuracy.high].map(|share| share * 100.0);
            findings
                .push(format!("{} of {} right, {value:.1}% (95%: {low:.0} to {high:.0})", tally.right, tally.graded));
        }
        if index == results.reference {
            findings.push("the reference".to_owned());
        } else if lane.has_same_weights {
            findings.push("the same weights as the reference, so flips are not counted".to_owned());
        } else {
            let (broken, mended, changed) = (tally.broken.len(), tally.mended.len(), tally.changed.len());
            findings.extend((tally.graded > 0).then(|| format!("{broken} turned wrong, {mended} turned right")));
            findings.push(format!("{changed} of {} texts differ", results.answered()));
        }
        writeln!(table, "{:width$}  {}", lane.name, findings.join("; "))?;
        let (megabytes, ms, fields) =
            (lane.weight_bytes as f64 / 1e6, tally.median_ms.unwrap_or_default(), tally.field_scores());
        let fields = if fields.is_empty() { fields } else { format!("; by field: {fields}") };
        let cut = cut_short(results, &tally.cut_short).map(|cut| format!("; {cut}")).unwrap_or_default();
        writeln!(table, "{:width$}  {megabytes:.1} MB of weights; a median of {ms:.1} ms an answer{cut}{fields}", "")?;
        for (turn, tasks) in
            [("wrong", tally.broken), ("right", tally.mended)].into_iter().filter(|_| !lane.has_same_weights)
        {
            for index in tasks {
                let (line, prompt) = (results.tasks[index].line, results.own_part(index));
                let expected = &results.tasks[index].expected;
                writeln!(flips, "\nLine {line} turned {turn} in {}: {prompt:?}, expecting {expected}", lane.name)?;
                for lane in [reference, lane] {
                    writeln!(flips, "  {:width$}  {:?}", lane.name, lane.answers[index].text)?;
                }
            }
        }
    }
    let grader = results.tasks.iter().any(Task::is_graded).then(|| results.setup.grader.sentence());
    let warnings = results.warnings().into_iter().map(|warning| format!("Warning: {warning}"));
    results
        .columns
        .sentence()
        .into_iter()
        .chain(grader)
        .chain(results.verdicts())
        .chain(warnings)
        .try_for_each(|line| writeln!(table, "{line}"))?;
    results.quantized_reference.iter().try_for_each(|quantized| writeln!(table, "{}", warning(quantized)))?;
    Ok(table + &flips)
}
