//! `photofinish finetune`

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::task::Task;
use photofinish_engine::{Backend, Device, Precision, gguf, threads};
use photofinish_finetune::{Finding, Job, Rows, Settings};
use photofinish_protocol::making::{Checkup, TaskAccount};
use photofinish_protocol::{default_encoder, default_model, figures, is_gguf};
use photofinish_tasks::TestSet;
use photofinish_train::{BurnDevice, Finetuning, Stretch};
use serde_json::{Value, json};

use super::run::{CAN_STOP, go_on_from, time_left};
use super::{teacher, write};
use crate::arguments::Finetune;
use crate::model::{self, Model};
use crate::notices::tell;
use crate::output::Output;
use crate::{progress, terminal, text_file};

/// `answering` is where a local teacher runs.
pub async fn run(options: &Finetune, answering: impl Device, burn: BurnDevice) -> Result<()> {
    let began = Instant::now();
    threads::set_loading_threads(options.training.threads.count());
    let mut inputs = inputs(options);
    let _claim = claim(&options.out, &inputs)?;
    let named = match &options.model {
        Some(name) => Some(model::open(name).await?),
        None => None,
    };
    inputs.extend(named.iter().flat_map(|model| model.files.inputs("model")));
    Output::create("--out", &options.out, &inputs)?;

    let rows = read_rows(options, &answering).await?;
    let finding = Finding::of(&rows.rows);
    say!("{}", terminal::escaped(&finding.sentence()));
    let base = match (named, &finding) {
        (Some(model), _) => model,
        (None, Finding::Heads(_)) => model::open(default_encoder()).await?,
        (None, Finding::Free(_)) => model::open(default_model(true)).await?,
    };
    let name = base.files.name.clone();
    let job = prepare(options, base, rows, &finding).await?;

    let state = options.out.with_added_extension("state");
    let mut training = Finetuning::new(job, burn);
    let resumed_at = resume(&mut training, &state, &options.out)?;
    train(&mut training, &state, &options.out).await?;
    let (_, account) = training
        .progress
        .kept
        .as_ref()
        .context("The run has no test.")?;
    say!("Wrote {}", options.out.display());
    let report = match options.training.json {
        true => format!(
            "{}\n",
            to_json(&training, account, &name, resumed_at, began.elapsed())
        ),
        false => summary(account),
    };
    Ok(terminal::print(&report)?)
}

fn inputs(options: &Finetune) -> Vec<(&'static str, PathBuf)> {
    let teaching = &options.teaching;
    let optional = [
        ("list of choices", &teaching.choices),
        ("schema", &teaching.schema),
    ];
    let given = optional
        .into_iter()
        .filter_map(|(what, path)| Some((what, path.clone()?)));
    given
        .chain([("set of examples", options.set.clone())])
        .collect()
}

/// The file is written many times, and no other run may come in between.
fn claim(out: &Path, inputs: &[(&str, PathBuf)]) -> Result<Output> {
    Output::create("--out", out, inputs)?;
    if !is_gguf(&out.to_string_lossy()) {
        bail!("A model's file is known by its ending. Give --out a name that ends in .gguf.");
    }
    Output::create("--out", &out.with_added_extension("run"), &[])
}

async fn read_rows(options: &Finetune, answering: &impl Device) -> Result<Rows> {
    let text = text_file::read_large(&options.set)?;
    let mut set = TestSet::read_large(
        &options.set.to_string_lossy(),
        &text,
        &options.columns.naming(),
    )?;
    if let Some(columns) = set.columns.sentence() {
        say!("{}", terminal::escaped(&columns));
    }
    if let Some(lane) = &options.teaching.teacher {
        teacher::answer(lane, options, answering, &mut set.tasks).await?;
    } else if set.tasks.iter().all(|task| !task.is_graded()) {
        bail!(
            "The examples have no answers. Name their column with --expected-column, or have a \
             --teacher give them."
        );
    }
    let rows = Rows::of(&set.tasks)?;
    rows.check_enough()?;
    Ok(rows)
}

async fn prepare(
    options: &Finetune,
    mut base: Model,
    rows: Rows,
    finding: &Finding,
) -> Result<Job> {
    base.description.check_trainable()?;
    base.read_template().await?;
    let whole = base.load(&PlainDevice, Precision::F32).await?;
    let kind = match whole.backend.spec().encoder {
        Some(_) => "picks each answer, through heads",
        None => "writes each answer",
    };
    let settings = Settings {
        most_bytes: options.max_mb.map(|megabytes| (megabytes * 1e6) as u64),
        epochs: options.epochs,
        seed: options.training.seed,
        threads: options.training.threads.count(),
    };
    let job = Job::new(&base.description, whole, rows, finding, settings)?;
    say!(
        "The model starts from {}, and {kind}. {}",
        terminal::escaped(&base.files.name),
        job.sentence()
    );
    job.notes.iter().cloned().for_each(tell);
    if !gguf::is_portable(&job.start.tokenizer) {
        tell(
            "this model's tokenizer is embedded as a tokenizer.json, which llama.cpp does not read"
                .into(),
        );
    }
    Ok(job)
}

/// Returns the steps that an earlier call has done. Its state is of no use without its best file.
fn resume(training: &mut Finetuning, state: &Path, out: &Path) -> Result<usize> {
    if out.exists() && go_on_from(state, |bytes| training.resume(bytes))? {
        let (done, all) = training.steps();
        say!("Going on from step {done} of {all}.");
    } else {
        say!("{CAN_STOP}");
    }
    Ok(training.steps().0)
}

async fn train(training: &mut Finetuning, state: &Path, out: &Path) -> Result<()> {
    let bar = progress::count("", 1, "done");
    let show = |what: &str, done: usize, all: usize| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
        if bar.message() != what {
            bar.set_message(what.to_owned());
            bar.reset_eta();
        }
    };
    let (resumed_at, _) = training.steps();
    let mut since = Instant::now();
    while let Some(Stretch { checkup, file }) = training.advance(&show).await? {
        if let Some(file) = file {
            write(out, &file.bytes)?;
        }
        write(state, &training.save().await?)?;
        let (done, all) = training.steps();
        if done == 0 {
            since = Instant::now();
        }
        let left = time_left(
            since.elapsed(),
            done.saturating_sub(resumed_at),
            all.saturating_sub(done),
        );
        match checkup {
            Some(Checkup {
                rows_learned,
                grades,
            }) => {
                bar.suspend(|| {
                    say!(
                        "{:>9} rows: {}{left}",
                        figures::grouped(rows_learned as f64),
                        grades.phrase()
                    )
                });
            }
            None if !left.is_empty() => bar.suspend(|| say!("Learning again from all rows{left}")),
            None => {}
        }
    }
    fs::remove_file(state).ok();
    Ok(())
}

fn summary(account: &TaskAccount) -> String {
    let TaskAccount {
        bytes,
        layers,
        layer_format,
        table_format,
        context,
        ..
    } = account;
    format!(
        "The file has {:.1} MB, with {} in {layer_format} and the token table in {table_format}. \
         It reads up to {context} tokens.\n{}\n",
        *bytes as f64 / 1e6,
        figures::count(*layers, "layer"),
        account.sentence()
    )
}

fn to_json(
    training: &Finetuning,
    account: &TaskAccount,
    model: &str,
    resumed_at: usize,
    elapsed: Duration,
) -> Value {
    let job = &training.job;
    let point = |Checkup {
                     rows_learned,
                     grades,
                 }: &Checkup| {
        json!({"rows": rows_learned, "accuracy": grades.accuracy().value, "loss": grades.loss})
    };
    json!({
        "model": model,
        "task": job.spec().task.as_deref().map(kind),
        "rows": job.rows,
        "held_out": job.held_out(),
        "accuracy": account.grades.accuracy().value,
        "learned_held_out": account.has_learned_all,
        "temperature": account.grades.temperature,
        "bytes": account.bytes,
        "layers": account.layers,
        "tokens": account.tokens,
        "context": account.context,
        "formats": {"layers": account.layer_format, "table": account.table_format},
        "curve": training.progress.curve.iter().map(point).collect::<Value>(),
        "seed": job.settings.seed,
        "resumed_at": resumed_at,
        "seconds": elapsed.as_secs_f64(),
    })
}

fn kind(task: &Task) -> &'static str {
    match task {
        Task::Heads(heads) if heads.is_json() => "fields",
        Task::Heads(heads) if heads.span_rows() > 0 => "span",
        Task::Heads(_) => "label",
        Task::Written(_) => "text",
    }
}
