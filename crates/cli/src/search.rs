//! `photofinish quantize --max-mb`

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::ProgressBar;
use photofinish_cpu::CpuDevice;
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{Backend, Description, Error, Format, Lane, Listener, Precision, Role, TokenId, lens};
use photofinish_protocol::{Divergence, Note, StreamedToken};
use photofinish_search::{Survey, Tensor, Texts, choose, own_writing};
use photofinish_tasks::{Setup, parse};

use crate::arguments::Quantize;
use crate::compare::nats;
use crate::model::Model;
use crate::{progress, text_file};

const ROLES: [(Role, &str); 10] = [
    (Role::Table, "token table"),
    (Role::Head, "head"),
    (Role::Qkv, "attention in"),
    (Role::Query, "queries"),
    (Role::Key, "keys"),
    (Role::Value, "values"),
    (Role::AttentionOut, "attention out"),
    (Role::Gate, "gate"),
    (Role::Up, "up"),
    (Role::Down, "down"),
];

/// The lane to write, and an account of its plan and its KL.
pub async fn run(model: &mut Model, megabytes: f64, options: &Quantize) -> Result<(Lane<Plain>, String)> {
    if let Some(quantized) = model.description.quantized() {
        let original = quantized.source_model.map(|name| format!(", which is {name}")).unwrap_or_default();
        bail!(
            "{} is already quantized, and its errors would add to the new ones. Give --model its original{original}.",
            options.model
        );
    }
    let given = options.calibration.as_deref().map(|path| read_calibration(path, &model.description)).transpose()?;
    let (mut full, _) = model.load_as(CpuDevice, Precision::F32.into()).await?;
    full.backend.set_threads(options.mix.threads());
    let mut survey = Survey::new(&model.description, &full.backend);

    let (mut least, smallest) = (0, survey.assemble(&mut full.backend, &vec![0; survey.tensors.len()], PlainDevice)?);
    model.write_gguf(&Lane::new(smallest, full.tokenizer.clone()), true, |bytes| {
        least += bytes.len() as u64;
        Ok(())
    })?;
    let Some(spare) = ((megabytes * 1e6).round() as u64).checked_sub(least) else {
        let least = least.div_ceil(1000) as f64 / 1000.0;
        bail!(
            "No file of this model has only {megabytes} MB. The smallest has {least} MB, so give --max-mb {least} or more."
        );
    };

    let (texts, source) = match given {
        Some(texts) => (texts, "your text"),
        None => {
            let written =
                own_writing(&mut full, &mut Writing(progress::tally("Writing a text to calibrate on", "tokens")))
                    .await?;
            (
                Texts::of(written)
                    .context("This model writes too little to calibrate on. Give a text with --calibration.")?,
                "the model’s own text",
            )
        }
    };
    let bar = progress::count("Measuring", survey.tensors.len(), "matrices");
    survey.measure(&mut full.backend, &texts, || bar.inc(1))?;
    drop(bar);
    let chosen = choose(&survey.offers(), spare);

    let mut fast = survey.assemble(&mut full.backend, &chosen, CpuDevice)?;
    fast.set_threads(options.mix.threads());
    let held_out: Vec<&[TokenId]> = texts.held_out.iter().map(Vec::as_slice).collect();
    let Divergence { tokens, mean_kl, same_top, .. } =
        lens::compare(&mut full.backend, &mut fast, &held_out, 0, |_| ()).await?.divergence;
    drop(fast);
    let mut account = plan(&survey.tensors, &chosen)?;
    writeln!(
        account,
        "Calibrated on {} tokens of {source}. On {tokens} others of it, against f32:",
        texts.calibration.concat().len()
    )?;
    writeln!(account, "mean KL          {}", nats(mean_kl))?;
    writeln!(account, "same top token   {:.2}%", same_top.value * 100.0)?;
    Ok((Lane::new(survey.assemble(&mut full.backend, &chosen, PlainDevice)?, full.tokenizer), account))
}

/// A test set's row is its prompt, as the model would get it, and then its first expected answer.
fn read_calibration(path: &Path, Description { tokenizer, spec, .. }: &Description) -> Result<Texts> {
    let (name, text, context) = (path.display().to_string(), text_file::read(path)?, spec.sizes.context);
    let is_set = path
        .extension()
        .is_some_and(|ending| ["jsonl", "json", "csv", "tsv"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
    let mut windows = Vec::new();
    if is_set {
        for task in parse(&name, &text)? {
            let prompt = Setup::default().prompt(&task);
            let mut ids = tokenizer
                .encode_prompt(&prompt, context)
                .map_err(|error| anyhow!("Line {} of the test set: {error}", task.line))?;
            let space = if prompt.is_chat() || task.prompt.ends_with(char::is_whitespace) { "" } else { " " };
            ids.extend(
                task.answer_texts()
                    .first()
                    .map(|answer| tokenizer.encode_sequel(&format!("{space}{answer}")))
                    .transpose()?
                    .into_iter()
                    .flatten(),
            );
            ids.truncate(context);
            windows.push(ids);
        }
    } else {
        windows = Texts::windows(&tokenizer.encode_long(&text)?, tokenizer.start_token()?, context);
    }
    let texts = Texts::of(windows).with_context(|| {
        format!("{name} is too short to calibrate on. Give at least three rows, or a few pages of text.")
    })?;
    if let tokens @ ..Texts::AMPLE = texts.calibration.concat().len() {
        say!("note: {name} leaves only {tokens} tokens to calibrate on. About 10,000 in all make a better file.");
    }
    Ok(texts)
}

/// A line for each kind of matrix in each of its formats.
fn plan(tensors: &[Tensor], chosen: &[usize]) -> Result<String> {
    let mut lines = format!("{:15}{:8}{:>8}  Layers\n", "Matrix", "Format", "MB");
    for ((role, name), &format) in ROLES.iter().flat_map(|role| Format::ALL.iter().map(move |format| (role, format))) {
        let own = || {
            tensors
                .iter()
                .zip(chosen)
                .filter(|(tensor, at)| (tensor.id.role, tensor.formats[**at]) == (*role, format))
                .map(|own| own.0)
        };
        let layers: Vec<usize> = own().filter_map(|tensor| Some(tensor.id.layer? + 1)).collect();
        let span =
            |run: &[usize]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
        let spans = layers.chunk_by(|one, next| one + 1 == *next).map(span).collect::<Vec<_>>().join(", ");
        if let bytes @ 1.. = own().map(|tensor| tensor.bytes(format)).sum::<u64>() {
            writeln!(
                lines,
                "{}",
                format!("{name:15}{:8}{:8.2}  {spans}", format.name(), bytes as f64 / 1e6).trim_end()
            )?;
        }
    }
    let with_feedback = tensors.iter().filter(|tensor| tensor.has_feedback).count();
    writeln!(lines, "Error feedback measured better for {with_feedback} of {} matrices.", tensors.len())?;
    Ok(lines)
}

struct Writing(ProgressBar);

impl Listener for Writing {
    async fn on_tokens(&mut self, _: Vec<StreamedToken>) -> Result<(), Error> {
        Ok(())
    }

    fn note(&mut self, note: Note) {
        if let Note::Stepped { requests, .. } = note {
            self.0.inc(requests.len() as u64);
        }
    }
}
