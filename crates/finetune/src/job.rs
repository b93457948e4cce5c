//! One task from its rows to its file.

use photofinish_cpu::{Cpu, CpuDevice};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::task::{Heads, Pooling, Task, Written};
use photofinish_engine::{Backend, Description, Device, Error, Head, Lane, Spec, TokenId, Weights};
use photofinish_protocol::making::Grades;
use photofinish_protocol::{as_text, figures};

use crate::packing::{Scale, Unrounded};
use crate::{
    Batches, Example, Finding, Formats, HeadLearner, Recipe, Row, Rows, TaskFile, grading, rows,
    start,
};

/// Takes what is being done, and how many of how many steps of it are done.
pub type OnProgress<'a> = &'a dyn Fn(&str, usize, usize);

/// The names of the stages that a job reports.
pub mod work {
    pub const READING: &str = "Reading the examples";
    pub const FITTING: &str = "Fitting the heads";
    pub const ROUNDING: &str = "Rounding and testing";
    pub const TRAINING: &str = "Training";
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub most_bytes: Option<u64>,
    /// The passes over the rows in which the layers learn, unless that goes by their count.
    pub epochs: Option<usize>,
    pub seed: u32,
    pub threads: usize,
}

pub struct Job {
    pub settings: Settings,
    base: Description,
    /// The model in f32 before it has learned anything.
    pub start: Lane<Plain>,
    pub recipe: Recipe,
    /// The labels' names come first, and the rows that are held out last.
    pub examples: Vec<Example>,
    /// How many of those are the user's.
    pub rows: usize,
    held_out: Vec<Row>,
    formats: Vec<Formats>,
    /// What the user should know.
    pub notes: Vec<String>,
}

fn task_for(finding: &Finding, rows: &Rows, model: &Lane<Plain>) -> Result<Task, Error> {
    let heads = match finding {
        Finding::Heads(heads) => Some(heads),
        Finding::Free(_) => None,
    };
    if model.backend.spec.encoder.is_some() {
        return finding
            .check_pickable()
            .map(|heads| Task::Heads(heads.clone()));
    }
    let mut longest = 0;
    for row in &rows.rows {
        longest = longest.max(model.tokenizer.encode(&as_text(&row.answer))?.len());
    }
    let is_chat = model.tokenizer.has_template();
    Ok(Task::Written(Written {
        is_chat,
        system: if is_chat {
            rows.system.clone()
        } else {
            String::new()
        },
        labels: heads.map(Heads::labels).unwrap_or_default(),
        is_json: rows.rows.iter().all(|row| row.answer.is_object()),
        max_tokens: 2 * longest + 16,
        temperature: 1.0,
    }))
}

fn examples_of(rows: &[Row], model: &Lane<Plain>) -> Result<Vec<Example>, Error> {
    rows.iter()
        .map(|row| Example::of(row, &model.backend.spec, &model.tokenizer))
        .collect()
}

/// Drops the last layers until the model fits. More layers in fewer bits score better than fewer in
/// more, so it keeps all that fit in the smallest format.
fn fit(
    base: &Description,
    mut model: Lane<Plain>,
    most_bytes: Option<u64>,
) -> Result<(Lane<Plain>, Vec<Formats>), Error> {
    loop {
        let scale = Scale::new(base, &model)?;
        let formats = scale.fitting(most_bytes);
        if !formats.is_empty() {
            return Ok((model, formats));
        }
        if model.backend.spec.layers.len() == 1 {
            let least = (scale.least_bytes() as f64 / 1e5).ceil() / 10.0;
            return Err(Error::Unmade(format!(
                "No file of this model is that small. With one layer and the tokens that it \
                 needs, it has {least} MB. Allow that much, or more."
            )));
        }
        model = Lane::new(start::without_last_layer(model.backend)?, model.tokenizer);
    }
}

fn note_on_reach<'a>(rows: impl Iterator<Item = &'a Row>, examples: &[Example]) -> Option<String> {
    let out_of_reach = rows
        .zip(examples)
        .filter(|(_, example)| !example.is_in_reach());
    let lines: Vec<usize> = out_of_reach.map(|(row, _)| row.line).collect();
    let first = lines.iter().min()?;
    Some(format!(
        "The model cannot give a value that is not whole words of its message. Rows with one: {}, \
         first on line {first}.",
        lines.len()
    ))
}

impl Job {
    /// `whole` is the model that `base` describes, in f32, with its chat template if it has one.
    pub fn new(
        base: &Description,
        whole: Lane<Plain>,
        rows: Rows,
        finding: &Finding,
        settings: Settings,
    ) -> Result<Self, Error> {
        let task = task_for(finding, &rows, &whole)?;
        let count = rows.rows.len();
        let (most_held_out, names) = match &task {
            Task::Heads(heads) => ((count / 50).clamp(500, 2000), rows::names_of_labels(heads)),
            Task::Written(_) => (100, Vec::new()),
        };
        let plain = start::give_task(whole.backend, task)?;
        let tokenizer = whole.tokenizer.for_model(&plain.spec, "The tokenizer")?;
        let whole = Lane::new(plain, tokenizer);
        let [learned, held_out] = rows::hold_out(
            rows.rows,
            |row| finding.class_of(row),
            most_held_out,
            settings.seed,
        );

        let learned = [names, learned].concat();

        let mut model = {
            let examples = examples_of(&learned, &whole)?;
            start::with_fewer_tokens(whole, &examples, settings.most_bytes)?
        };
        let mut examples = examples_of(&learned, &model)?;
        examples.extend(examples_of(&held_out, &model)?);
        let lengths = || examples.iter().map(|example| example.tokens.len());
        let longest = lengths().max().unwrap_or(0);
        model = Lane::new(
            start::with_fewer_positions(model.backend, longest)?,
            model.tokenizer,
        );
        let (start, formats) = fit(base, model, settings.most_bytes)?;

        let mut notes = rows.notes;
        notes.extend(note_on_reach(learned.iter().chain(&held_out), &examples));
        Ok(Self {
            settings,
            base: base.clone(),
            recipe: Recipe::of(&start.backend.spec, count, lengths().sum()),
            start,
            examples,
            rows: count,
            held_out,
            formats,
            notes,
        })
    }

    pub fn spec(&self) -> &Spec {
        &self.start.backend.spec
    }

    /// Which of the start's vectors may learn, in the order of `Weights::leaves`.
    pub fn own_vectors(&self, spec: &Spec) -> Vec<bool> {
        self.base.own_vectors(spec)
    }

    pub fn held_out(&self) -> usize {
        self.held_out.len()
    }

    pub fn sentence(&self) -> String {
        let sizes = self.spec().sizes;
        let [learned, held_out, tokens] = [
            self.rows - self.held_out(),
            self.held_out(),
            sizes.vocabulary,
        ]
        .map(|count| figures::grouped(count as f64));
        format!(
            "It learns from {learned} rows, and is tested on {held_out} others. It keeps {} of \
             the model’s {} layers, and {tokens} tokens.",
            sizes.layers, self.base.spec.sizes.layers
        )
    }

    /// The examples that a round learns from.
    pub fn learned(&self, with_held_out: bool) -> &[Example] {
        let unlearned = if with_held_out { 0 } else { self.held_out() };
        &self.examples[..self.examples.len() - unlearned]
    }

    /// Those in which the layers learn.
    pub fn batches(&self, with_held_out: bool) -> Batches {
        let examples: Vec<&Example> = self.learned(with_held_out).iter().collect();
        let epochs = self.settings.epochs.unwrap_or(self.recipe.epochs);
        Batches::new(
            &examples,
            self.recipe.batch_rows,
            epochs,
            self.settings.seed,
        )
    }

    /// The examples of a step, from the shortest on.
    pub fn batch(&self, batches: &Batches, step: usize) -> Vec<Example> {
        let seed = u64::from(self.settings.seed) << 32 | step as u64;
        let mut random = fastrand::Rng::with_seed(seed);
        let thinned =
            |&at: &usize| self.examples[at].thinned(self.recipe.dropped_share, &mut random);
        let mut batch: Vec<Example> = batches.0[step].iter().map(thinned).collect();
        batch.sort_by_key(|example| example.tokens.len());
        batch
    }

    fn on_cpu(&self, model: &Lane<Plain>) -> Result<Lane<Cpu>, Error> {
        let mut backend = model.backend.copy_to(CpuDevice)?;
        backend.set_threads(self.settings.threads);
        Ok(Lane::new(backend, model.tokenizer.clone()))
    }

    /// The start with these weights, and with this head if it has one.
    pub fn model(
        &self,
        mut weights: Weights<Matrix>,
        head: &HeadLearner,
    ) -> Result<Lane<Plain>, Error> {
        if self.spec().gives_states() {
            weights.head = Head::Fields(head.head());
        }
        let mut plain = PlainDevice.assemble(self.spec().clone(), weights)?;
        plain.logit_bias.clone_from(&self.start.backend.logit_bias);
        Ok(Lane::new(plain, self.start.tokenizer.clone()))
    }

    /// Fits the head to the frozen encoder. A decoder has none.
    pub async fn fit_head(
        &self,
        with_held_out: bool,
        on_progress: OnProgress<'_>,
    ) -> Result<HeadLearner, Error> {
        /// The rows that the head sees in all, at least.
        const ROWS_SEEN: usize = 20_000;
        let Some(heads) = self.spec().heads() else {
            return Ok(HeadLearner::default());
        };
        let seen = self
            .frozen_states(heads, self.learned(with_held_out), on_progress)
            .await?;
        let width = self.spec().sizes.width;
        let mut learner = HeadLearner::new(heads, width, self.recipe.label_length, &seen);
        let examples: Vec<&Example> = seen.iter().map(|(example, _)| *example).collect();
        let epochs = (ROWS_SEEN / seen.len()).clamp(8, 50);
        let batches = Batches::new(&examples, 64, epochs, self.settings.seed);
        for (step, batch) in batches.0.iter().enumerate() {
            let batch: Vec<_> = batch
                .iter()
                .map(|&at| (seen[at].0, &seen[at].1[..]))
                .collect();
            learner.step(heads, &batch, batches.rate_share(step), false);
            if step % 64 == 0 {
                on_progress(work::FITTING, step, batches.0.len());
            }
        }
        Ok(learner)
    }

    /// Of an even sample of the examples, if they are many. Labels need only the pooled state.
    async fn frozen_states<'a>(
        &self,
        heads: &Heads,
        examples: &'a [Example],
        on_progress: OnProgress<'_>,
    ) -> Result<Vec<(&'a Example, Vec<f32>)>, Error> {
        /// Their states take 250 MB in MiniLM.
        const MOST_TOKENS: usize = 160_000;
        const ROWS_PER_REPORT: usize = 64;
        let tokens: usize = examples.iter().map(|example| example.tokens.len()).sum();
        let sample: Vec<&Example> = examples
            .iter()
            .step_by(tokens.div_ceil(MOST_TOKENS))
            .collect();
        let width = self.spec().sizes.width;
        let mut lane = self.on_cpu(&self.start)?;
        let mut all = Vec::new();
        for some in sample.chunks(ROWS_PER_REPORT) {
            on_progress(work::READING, all.len(), sample.len());
            let messages: Vec<&[TokenId]> =
                some.iter().map(|example| &example.tokens[..]).collect();
            let keep = |_: &Cpu, states: &[f32]| match heads.span_rows() {
                0 => all.push(Pooling::Mean.pool(None, states, width)),
                _ => all.push(states.to_vec()),
            };
            lane.encode_messages(&messages, keep).await?;
        }
        Ok(sample.into_iter().zip(all).collect())
    }

    /// On the held-out rows.
    pub async fn test(&self, model: &Lane<Plain>) -> Result<Grades, Error> {
        let examples = &self.examples[self.learned(false).len()..];
        grading::test(&mut self.on_cpu(model)?, &self.held_out, examples).await
    }

    /// The model's file, as it has been tested. With `tries_all`, it is in those formats of all
    /// that fit which score best.
    pub async fn file(&self, model: &Lane<Plain>, tries_all: bool) -> Result<TaskFile, Error> {
        let mut unrounded = Unrounded::of(&self.base, model).await?;
        let count = if tries_all { self.formats.len() } else { 1 };
        let mut best = None::<TaskFile>;
        for &formats in &self.formats[..count] {
            let rounded = unrounded.rounded(formats).await?;
            let grades = self.test(&rounded).await?;
            if best
                .as_ref()
                .is_none_or(|best| grades.loss < best.account.grades.loss)
            {
                best = Some(unrounded.file(rounded, formats, grades)?);
            }
        }
        best.ok_or(Error::OutOfOrder)
    }

    /// The file of a model that has learned from the held-out rows too. It takes the formats and
    /// the grades of the one that had not.
    pub async fn file_like(
        &self,
        model: &Lane<Plain>,
        formats: Formats,
        grades: Grades,
    ) -> Result<TaskFile, Error> {
        let mut unrounded = Unrounded::of(&self.base, model).await?;
        let rounded = unrounded.rounded(formats).await?;
        let mut file = unrounded.file(rounded, formats, grades)?;
        file.account.has_learned_all = true;
        Ok(file)
    }

    /// All of the work where no layer learns.
    pub async fn frozen_file(&self, on_progress: OnProgress<'_>) -> Result<TaskFile, Error> {
        let frozen = |head: HeadLearner| self.model(self.start.backend.weights.clone(), &head);
        let model = frozen(self.fit_head(false, on_progress).await?)?;
        on_progress(work::ROUNDING, 0, 1);
        let file = self.file(&model, true).await?;
        if !self.recipe.learns_all_at_last {
            return Ok(file);
        }
        let model = frozen(self.fit_head(true, on_progress).await?)?;
        on_progress(work::ROUNDING, 0, 1);
        self.file_like(&model, file.formats, file.account.grades)
            .await
    }
}
