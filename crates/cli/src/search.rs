//! `photofinish quantize --max-mb`

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use photofinish_cpu::CpuDevice;
use photofinish_engine::{Backend, Description, Precision};
use photofinish_protocol::Divergence;
use photofinish_protocol::making::{Account, PlanRow, layer_spans};
use photofinish_search::{Search, Texts, own_writing};

use crate::arguments::Quantize;
use crate::compare::nats;
use crate::model::Model;
use crate::output::Output;
use crate::{own_text, progress, terminal};

/// Writes a file for each size, and prints its plan and its KL.
pub async fn run(model: &mut Model, options: &Quantize, files: Vec<Output>) -> Result<()> {
    Search::check(&model.description)?;
    let given = options
        .calibration
        .as_deref()
        .map(|path| read_calibration(path, &model.description))
        .transpose()?;
    let mut full = model.load(&CpuDevice, Precision::F32).await?;
    let threads = full.backend.set_threads(options.threads.count());
    let mut search = Search::new(
        &model.description,
        full,
        [model.files.file_name(), model.files.public_name()],
    )?;
    let spare = |&megabytes: &f64| {
        let least = search.least_mb();
        search.spare(megabytes).with_context(|| {
            format!(
                "No file of this model has only {megabytes} MB. The smallest has {least} MB, so \
                 give --max-mb {least} or more."
            )
        })
    };
    let spares = options
        .max_mb
        .iter()
        .map(spare)
        .collect::<Result<Vec<_>>>()?;

    let (texts, source) = match given {
        Some(texts) => (texts, "your text"),
        None => {
            let bar = progress::tally("Writing a text to calibrate on", "tokens");
            (
                own_writing(&mut search.full, |tokens| bar.inc(tokens as u64)).await?,
                "the model’s own text",
            )
        }
    };
    let bar = progress::count("Measuring", search.matrices(), "matrices");
    search.measure(&texts, || bar.inc(1)).await?;
    drop(bar);
    let mut accounts = Vec::new();
    for ((spare, mut file), name) in spares.into_iter().zip(files).zip(&options.out) {
        let account = search
            .make(spare, &texts, threads, &mut |bytes| file.write(bytes))
            .await?;
        file.finish()?;
        say!(
            "Wrote {}: mixed formats, {:.1} MB",
            name.display(),
            account.bytes as f64 / 1e6
        );
        accounts.push(written_out(
            &account,
            &format!("{} tokens of {source}", texts.calibration.concat().len()),
        )?);
    }
    Ok(terminal::print(&accounts.join("\n"))?)
}

fn read_calibration(path: &Path, description: &Description) -> Result<Texts> {
    let name = path.display();
    let texts = Texts::of(own_text::read(path, description)?).with_context(|| {
        format!(
            "{name} is too short to calibrate on. Give at least three rows, or a few pages of \
             text."
        )
    })?;
    if let tokens @ ..Texts::AMPLE = texts.calibration.concat().len() {
        say!(
            "note: {name} leaves only {tokens} tokens to calibrate on. About 10,000 in all make a \
             better file."
        );
    }
    Ok(texts)
}

fn written_out(
    Account {
        plan,
        with_feedback,
        matrices,
        divergence,
        ..
    }: &Account,
    calibration: &str,
) -> Result<String> {
    let Divergence {
        tokens,
        mean_kl,
        same_top,
        ..
    } = *divergence;
    let mut lines = format!("{:15}{:8}{:>8}  Layers\n", "Matrix", "Format", "MB");
    for PlanRow {
        matrix,
        format,
        bytes,
        layers,
    } in plan
    {
        let line = format!(
            "{matrix:15}{format:8}{:8.2}  {}",
            *bytes as f64 / 1e6,
            layer_spans(layers)
        );
        writeln!(lines, "{}", line.trim_end())?;
    }
    writeln!(
        lines,
        "Error feedback measured better for {with_feedback} of {matrices} matrices."
    )?;
    writeln!(
        lines,
        "Calibrated on {calibration}. On {tokens} others of it, against f32:"
    )?;
    writeln!(lines, "mean KL          {}", nats(mean_kl))?;
    writeln!(lines, "same top token   {:.2}%", same_top.value * 100.0)?;
    Ok(lines)
}
