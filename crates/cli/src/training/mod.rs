//! What `distill` and `mend` share: the lessons, the run with its curve, and the state that a killed run goes on from.

mod distill;
mod mend;

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{Backend, Device, Precision, Weights, threads};
use photofinish_protocol::making::Point;
use photofinish_search::Writer;
use photofinish_train::{BurnDevice, Lessons, Schedule, Start, Training};
use serde_json::{Value, json};

use crate::arguments::{Command, TrainingFlags};
use crate::model::Model;
use crate::output::Output;
use crate::{own_text, progress, terminal};

/// `writing` is where the teacher writes a text, if the user has none.
pub async fn run(command: &Command, writing: impl Device, burn: BurnDevice) -> Result<()> {
    match command {
        Command::Distill(options) => {
            distill::run(options, Setup::new(&options.training, options.tokens, writing, burn)).await
        }
        Command::Mend(options) => {
            mend::run(options, Setup::new(&options.training, options.tokens, writing, burn)).await
        }
        _ => unreachable!("no other command trains"),
    }
}

struct Setup<'a, D: Device> {
    flags: &'a TrainingFlags,
    schedule: Schedule,
    writing: D,
    burn: BurnDevice,
    given: Option<Lessons<D::Backend>>,
    began: Instant,
}

impl<'a, D: Device> Setup<'a, D> {
    fn new(flags: &'a TrainingFlags, tokens: usize, writing: D, burn: BurnDevice) -> Self {
        threads::set_loading_threads(flags.threads.count());
        Self {
            flags,
            schedule: Schedule { tokens, seed: flags.seed },
            writing,
            burn,
            given: None,
            began: Instant::now(),
        }
    }

    /// It needs none of the teacher's weights.
    async fn read_text(&mut self, teacher: &mut Model) -> Result<()> {
        teacher.read_template().await?;
        let Some(path) = &self.flags.text else { return Ok(()) };
        let lessons = Lessons::given(own_text::read(path, &teacher.description)?).with_context(|| {
            format!("{} is too short to learn from. Give at least two rows, or a few pages of text.", path.display())
        })?;
        let tokens: usize = lessons.text().into_iter().flatten().map(Vec::len).sum();
        if let times @ 4.. = self.schedule.tokens / tokens {
            say!(
                "note: {} leaves only {tokens} tokens to learn from, so each is read {times} times. More text teaches more.",
                path.display()
            );
        }
        self.given = Some(lessons);
        Ok(())
    }

    /// Gives `keep` each student that is the best so far, and prints what came of it. `about` has more fields for the JSON.
    async fn train(
        self,
        (teacher, start): (&mut Model, Start),
        state: &Path,
        mut about: Value,
        mut keep: impl FnMut(Weights<Matrix>) -> Result<()>,
    ) -> Result<()> {
        let lessons = match self.given {
            Some(lessons) => lessons,
            None => {
                let mut lane = teacher.load(&self.writing, Precision::Int8).await?;
                lane.backend.set_threads(self.flags.threads.count());
                Lessons::written(Writer(lane)).await?
            }
        };
        let teacher_hash = teacher.hash_weights().await?;
        let teacher = teacher.load(&self.burn, Precision::F32).await?.backend;
        let mut training = Training::new(teacher, start, lessons, self.schedule);
        match fs::read(state) {
            Ok(bytes) => training.resume(&bytes, &teacher_hash).map_err(|cause| {
                anyhow!(
                    "{} {cause}. To go on with that run, repeat its command. For a new one, give --out another name.",
                    state.display()
                )
            })?,
            Err(error) if error.kind() == ErrorKind::NotFound => write(state, &training.save(&teacher_hash).await?)?,
            Err(error) => bail!("Cannot read {} ({error}). Check its permissions.", state.display()),
        }
        let resumed_at = training.progress.tokens;
        let all = self.schedule.tokens;
        match resumed_at {
            0 if all == 0 => {}
            0 => say!("You can stop at any time: the best so far is kept, and the same command goes on from there."),
            tokens => say!("Going on from {tokens} tokens."),
        }
        let bar = progress::count("Training", all, "tokens").with_position(resumed_at as u64);
        let since = Instant::now();
        bar.reset_eta();
        while let Some(point) = training.advance(|tokens| bar.set_position(tokens as u64)).await? {
            if Point::best(&training.progress.curve) == Some(point) {
                keep(training.weights().await?)?;
            }
            if point.tokens < all {
                write(state, &training.save(&teacher_hash).await?)?;
            }
            let pace = since.elapsed().div_f64((point.tokens - resumed_at).max(1) as f64);
            let left = (point.tokens > resumed_at && point.tokens < all).then(|| {
                format!(", about {} left", indicatif::HumanDuration(pace.mul_f64((all - point.tokens) as f64)))
            });
            bar.suspend(|| say!("{:>9} tokens: KL {:.4}{}", point.tokens, point.mean_kl, left.unwrap_or_default()));
        }
        drop(bar);
        fs::remove_file(state).ok();

        let curve = &training.progress.curve;
        let seconds = self.began.elapsed().as_secs_f64();
        let (first, best) = curve.first().zip(Point::best(curve)).context("The run has no test.")?;
        let tested: usize = training.lessons.held_out.iter().map(|window| window.len() - 1).sum();
        let source = if self.flags.text.is_some() { "your text" } else { "the teacher’s own text" };
        if self.flags.json {
            let figures = json!({
                "tokens": training.progress.tokens, "seed": self.schedule.seed, "held_out_tokens": tested, "start": first,
                "best": best, "curve": curve, "resumed_at": resumed_at, "seconds": seconds,
            });
            about
                .as_object_mut()
                .into_iter()
                .for_each(|about| about.extend(figures.as_object().cloned().unwrap_or_default()));
            return Ok(terminal::print(&format!("{about}\n"))?);
        }
        let row =
            |name: &str, point: &Point| format!("{name:16}{:>8.4}{:>15.1}%\n", point.mean_kl, point.same_top * 100.0);
        let kept =
            if best.tokens == 0 && all > 0 { "Training did not lower the KL, so the start is kept.\n" } else { "" };
        Ok(terminal::print(&format!(
            "On {tested} held-out tokens of {source}, against the teacher in f32:\n{:16}{:>8}{:>16}\n{}{}{kept}",
            "",
            "Mean KL",
            "Same top token",
            row("At the start", first),
            row("As it is kept", &best),
        ))?)
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = Output::create("--out", path, &[])?;
    Ok(file.write(bytes).and_then(|()| file.finish())?)
}
