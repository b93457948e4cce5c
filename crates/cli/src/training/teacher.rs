//! Has a larger model answer the examples that have no answer.
//!
//! Its answers are kept: stored format version 1. `answers-v1/KEY.jsonl` in the cache folder has a
//! `message` and its `answer` on each line, and the key is a hash of the teacher and the question.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;

use anyhow::{Result, anyhow, bail};
use photofinish_engine::task::{Heads, Pooling, Task as ModelTask};
use photofinish_engine::{
    Completion, Constraints, Device, Precision, Silent, StopReason, Strategy, sha256,
};
use photofinish_finetune::{Finding, Rows};
use photofinish_protocol::{Message, Partner, Role, SetRow, as_text};
use photofinish_session::answer_rows;
use photofinish_tasks::{Setup, Task};
use serde_json::{Value, json};

use crate::arguments::Finetune;
use crate::hosted::Hosted;
use crate::notices::tell;
use crate::session::Session;
use crate::{hub, model, progress, text_file};

/// The answered rows that the teacher is shown.
const SHOWN_ROWS: usize = 8;
/// For an answer whose length nothing tells.
const USUAL_TOKENS: usize = 256;

struct KeptAnswers {
    /// By message. One that was of no use is null.
    known: HashMap<String, Value>,
    file: File,
}

impl KeptAnswers {
    fn open(key: &Value) -> Result<Self> {
        let folder = hub::root()?.with_file_name("answers-v1");
        let path = folder.join(format!(
            "{}.jsonl",
            &sha256(key.to_string().as_bytes())[..32]
        ));
        let file = fs::create_dir_all(&folder)
            .and_then(|()| File::options().append(true).create(true).open(&path));
        let unkept = |error| {
            anyhow!(
                "Cannot keep the teacher's answers in {} ({error}). Set PHOTOFINISH_CACHE to \
                 another folder.",
                path.display()
            )
        };
        let file = file.map_err(unkept)?;
        let bytes = fs::read(&path).map_err(unkept)?;
        let entry = |line: &[u8]| {
            let mut row: Value = serde_json::from_slice(line).ok()?;
            Some((row["message"].as_str()?.to_owned(), row["answer"].take()))
        };
        let known = bytes
            .split(|&byte| byte == b'\n')
            .filter_map(entry)
            .collect();
        Ok(Self { known, file })
    }

    /// A line end goes first, in case a killed run has left half a line.
    fn add(&mut self, message: &str, answer: Completion) -> Result<()> {
        let text = answer.text.trim();
        let usable = json!((answer.stop == StopReason::End && !text.is_empty()).then_some(text));
        let line = format!("\n{}", json!({"message": message, "answer": usable}));
        let unkept =
            |error| anyhow!("Cannot keep the teacher's answers ({error}). Free some space.");
        self.file.write_all(line.as_bytes()).map_err(unkept)?;
        self.known.insert(message.to_owned(), usable);
        Ok(())
    }
}

/// As the flags state it, or else as the answered rows show it.
fn task_of(options: &Finetune, rows: &Rows) -> Result<Option<ModelTask>> {
    if let Some(path) = &options.teaching.choices {
        let labels = text_file::read_list(path)?;
        return Ok(Some(ModelTask::Heads(Heads::classifier(
            Pooling::Mean,
            labels,
        ))));
    }
    Ok(match Finding::of(&rows.rows) {
        Finding::Heads(heads)
            if options.teaching.schema.is_none() && rows.check_enough().is_ok() =>
        {
            Some(ModelTask::Heads(heads))
        }
        _ => None,
    })
}

fn setup_of(options: &Finetune, rows: &Rows) -> Result<Setup> {
    let task = task_of(options, rows)?;
    let schema = options
        .teaching
        .schema
        .as_deref()
        .map(text_file::read)
        .transpose()?;
    let given = options.teaching.system.as_deref().unwrap_or(&rows.system);
    let instruction = match (&task, &schema) {
        (Some(task), _) => task.instruction(),
        (None, Some(schema)) => {
            format!("Answer the user's message with only JSON that fits this schema: {schema}")
        }
        (None, None) if given.is_empty() => bail!(
            "The answered rows do not show what the teacher should answer. Tell it with \
             --choices, --schema or --system."
        ),
        (None, None) => String::new(),
    };
    let mut opening = Vec::from_iter(Message::system([given, &instruction].join("\n\n").trim()));
    for row in rows
        .rows
        .iter()
        .step_by(rows.rows.len().div_ceil(SHOWN_ROWS).max(1))
    {
        opening.push(Message::new(Role::User, row.message.clone()));
        opening.push(Message::new(Role::Assistant, as_text(&row.answer)));
    }
    Ok(Setup {
        is_chat: true,
        opening,
        skips_thinking: true,
        max_tokens: Some(task.as_ref().map_or(USUAL_TOKENS, ModelTask::max_tokens)),
        constraints: task.map_or(
            Constraints {
                schema,
                ..Constraints::default()
            },
            |task| task.constraints(),
        ),
        ..Setup::default()
    })
}

/// Fills in the `expected` of each task that has none, where the teacher gives a usable answer.
pub async fn answer(
    lane: &str,
    options: &Finetune,
    device: &impl Device,
    tasks: &mut [Task],
) -> Result<()> {
    if tasks.iter().all(Task::is_graded) {
        tell("every row has an answer, so the teacher is not asked".into());
        return Ok(());
    }
    let setup = setup_of(options, &Rows::of(tasks)?)?;
    let mut kept = KeptAnswers::open(&json!([lane, setup.opening[0], setup.constraints]))?;
    let mut seen = HashSet::new();
    let is_new = |task: &&Task| !task.is_graded() && !kept.known.contains_key(&task.prompt);
    let bare = |task: &Task| Task {
        messages: Vec::new(),
        ..task.clone()
    };
    let asked: Vec<Task> = tasks
        .iter()
        .filter(is_new)
        .filter(|task| seen.insert(&task.prompt))
        .map(bare)
        .collect();
    if !asked.is_empty() {
        let bar = progress::count("Asking the teacher", asked.len(), "rows");
        let row = |at: usize| setup.row(&asked[at]);
        let keep = |at: usize, answer| kept.add(&asked[at].prompt, answer).map(|()| bar.inc(1));
        ask(lane, options, device, (asked.len(), &row), keep).await?;
    }
    let mut usable = 0;
    for task in tasks.iter_mut().filter(|task| !task.is_graded()) {
        task.expected = kept.known.get(&task.prompt).cloned().unwrap_or_default();
        usable += usize::from(task.is_graded());
    }
    say!(
        "The teacher has answered {usable} rows, and was asked {} times in this run. Where a \
         held-out row is one of them, right means the teacher’s answer.",
        asked.len()
    );
    Ok(())
}

/// `rows` are their count, and a way to make each.
async fn ask(
    lane: &str,
    options: &Finetune,
    device: &impl Device,
    (count, row): (usize, &(impl Fn(usize) -> SetRow + Sync)),
    mut keep: impl FnMut(usize, Completion) -> Result<()>,
) -> Result<()> {
    let whole_model = || Partner::Local {
        model: lane.into(),
        precision: Precision::Int8,
    };
    let (name, precision) = match Partner::read(lane).unwrap_or_else(whole_model) {
        Partner::Remote { model, endpoint } => {
            return Hosted::new(model, endpoint, &options.teaching.concurrency)?
                .answer_all(count, row, keep);
        }
        Partner::Local { model, .. } if model.is_empty() => {
            bail!("--teacher needs a model, as in granite-4.0-350m:int8.")
        }
        Partner::Local { model, precision } => (model, precision),
    };
    let mut session = Session::new(model::open(&name).await?, &Strategy::Plain, None)?;
    session.check_rows((0..count).map(row)).await?;
    let mut teacher = session.load(device, precision.into()).await?;
    teacher.set_threads(options.training.threads.count());
    for batch in photofinish_tasks::batches(count) {
        let rows: Vec<_> = batch.clone().map(row).collect();
        let answers = answer_rows(&mut teacher, &rows, session.batch_room, &mut Silent).await?;
        for (at, answer) in batch.zip(answers) {
            keep(at, answer)?;
        }
    }
    Ok(())
}
