//! A run of training with its curve, and the state that a killed run goes on from.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{Backend, Weights};
use photofinish_protocol::making::Point;
use photofinish_train::{Schedule, Training, Unresumed};
use serde_json::{Value, json};

use crate::output::Output;
use crate::progress;

pub const CAN_STOP: &str =
    "You can stop at any time: the best so far is kept, and the same command goes on from there.";

/// Gives `resume` the state, and returns whether there is one.
pub fn go_on_from(
    state: &Path,
    resume: impl FnOnce(&[u8]) -> Result<(), Unresumed>,
) -> Result<bool> {
    let name = state.display();
    match fs::read(state) {
        Ok(bytes) => resume(&bytes).map(|()| true).map_err(|cause| {
            anyhow!(
                "{name} {cause}. To go on with that run, repeat its command. For a new one, give \
             --out another name."
            )
        }),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => bail!("Cannot read {name} ({error}). Check its permissions."),
    }
}

/// Such as `, about 2 minutes left`, by the pace of the work that is done. It can be empty.
pub fn time_left(elapsed: Duration, done: usize, left: usize) -> String {
    if done == 0 || left == 0 {
        return String::new();
    }
    format!(
        ", about {} left",
        indicatif::HumanDuration(elapsed.mul_f64(left as f64 / done as f64))
    )
}

pub struct Run<'a, B: Backend> {
    training: Training<B>,
    schedule: Schedule,
    /// The file of its state.
    state: &'a Path,
    teacher_hash: String,
    /// In tokens.
    resumed_at: usize,
}

impl<'a, B: Backend> Run<'a, B> {
    /// It goes on from the state, if there is one, and else writes the first.
    pub async fn resume(
        mut training: Training<B>,
        schedule: Schedule,
        state: &'a Path,
        teacher_hash: String,
    ) -> Result<Self> {
        if !go_on_from(state, |bytes| training.resume(bytes, &teacher_hash))? {
            write(state, &training.save(&teacher_hash).await?)?;
        }
        let resumed_at = training.progress.tokens;
        match resumed_at {
            0 if schedule.tokens == 0 => {}
            0 => say!("{CAN_STOP}"),
            tokens => say!("Going on from {tokens} tokens."),
        }
        Ok(Self {
            training,
            schedule,
            state,
            teacher_hash,
            resumed_at,
        })
    }

    /// Gives `keep` each student that is the best so far.
    pub async fn finish(
        &mut self,
        mut keep: impl FnMut(Weights<Matrix>) -> Result<()>,
    ) -> Result<()> {
        let bar = progress::count("Training", self.schedule.tokens, "tokens")
            .with_position(self.resumed_at as u64);
        let since = Instant::now();
        bar.reset_eta();
        while let Some(point) = self
            .training
            .advance(|tokens| bar.set_position(tokens as u64))
            .await?
        {
            if Point::best(&self.training.progress.curve) == Some(point) {
                keep(self.training.student.weights().await?)?;
            }
            if point.tokens < self.schedule.tokens {
                write(self.state, &self.training.save(&self.teacher_hash).await?)?;
            }
            let to_do = self.schedule.tokens.saturating_sub(point.tokens);
            let left = time_left(since.elapsed(), point.tokens - self.resumed_at, to_do);
            bar.suspend(|| {
                say!(
                    "{:>9} tokens: KL {:.4}{}",
                    point.tokens,
                    point.mean_kl,
                    left
                )
            });
        }
        fs::remove_file(self.state).ok();
        Ok(())
    }

    fn first_and_best(&self) -> Result<(Point, Point)> {
        let curve = &self.training.progress.curve;
        curve
            .first()
            .copied()
            .zip(Point::best(curve))
            .context("The run has no test.")
    }

    fn held_out_tokens(&self) -> usize {
        self.training
            .lessons
            .held_out
            .iter()
            .map(|window| window.len() - 1)
            .sum()
    }

    /// It adds its figures to `about`.
    pub fn to_json(&self, mut about: Value, elapsed: Duration) -> Result<String> {
        let (first, best) = self.first_and_best()?;
        let figures = [
            ("tokens", json!(self.training.progress.tokens)),
            ("seed", json!(self.schedule.seed)),
            ("held_out_tokens", json!(self.held_out_tokens())),
            ("start", json!(first)),
            ("best", json!(best)),
            ("curve", json!(self.training.progress.curve)),
            ("resumed_at", json!(self.resumed_at)),
            ("seconds", json!(elapsed.as_secs_f64())),
        ];
        for (name, value) in figures {
            about[name] = value;
        }
        Ok(format!("{about}\n"))
    }

    /// `source` is where its text came from.
    pub fn summary(&self, source: &str) -> Result<String> {
        let (first, best) = self.first_and_best()?;
        let row = |name: &str, point: Point| {
            format!(
                "{name:16}{:>8.4}{:>15.1}%\n",
                point.mean_kl,
                point.same_top * 100.0
            )
        };
        let mut text = format!(
            "On {} held-out tokens of {source}, against the teacher in f32:\n",
            self.held_out_tokens()
        );
        text += &format!("{:16}{:>8}{:>16}\n", "", "Mean KL", "Same top token");
        text += &row("At the start", first);
        text += &row("As it is kept", best);
        if best.tokens == 0 && self.schedule.tokens > 0 {
            text += "Training did not lower the KL, so the start is kept.\n";
        }
        Ok(text)
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = Output::create("--out", path, &[])?;
    Ok(file.write(bytes).and_then(|()| file.finish())?)
}
