//! What is asked of the workers that make a file or a student, and what such work reports.

use serde::{Deserialize, Serialize};

use crate::{Divergence, Estimate, ModelSource, figures};

/// A `text` is the visitor's own. Without one, the model writes its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Without a size, that of the model in int4.
    File {
        megabytes: Option<f64>,
        text: Option<String>,
    },
    /// An untrained student. Without a count, it has half the layers.
    Start { layers: Option<usize> },
    /// On the GPU.
    Train {
        layers: Vec<usize>,
        tokens: usize,
        seed: u32,
        text: Option<String>,
    },
    /// A task model, from heads on the frozen encoder. If it `trains`, its layers then learn on the
    /// GPU.
    Task {
        examples: Examples,
        megabytes: Option<f64>,
        trains: bool,
    },
}

impl Order {
    pub fn needs_gpu(&self) -> bool {
        matches!(self, Self::Train { .. } | Self::Task { trains: true, .. })
    }
}

/// A file of examples, and the columns that the visitor has named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Examples {
    pub name: String,
    pub text: String,
    pub prompt_column: String,
    pub expected_column: String,
}

/// A worker posts it as the first item of an array. The others are the files of the model that it
/// tells of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Milestone {
    /// What is being done, and how many of how many steps of it are done.
    Doing(String, usize, usize),
    /// Takes the place of an earlier one.
    Chart(Chart),
    File(Account),
    /// An untrained student has these of so many layers.
    Start(Vec<usize>, usize),
    /// Its mean KL from the teacher, on a short text that the teacher has written.
    Untrained(f64),
    Tested(Point),
    /// The best student so far.
    Student(Point),
    /// What the examples were found to be, in sentences.
    Found(String),
    Checked(Checkup),
    /// The best task model so far.
    Task(TaskAccount),
}

/// Size against KL from f32.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    /// Each fixed precision's name, the bytes of its file, and its KL.
    pub fixed: Vec<(String, u64, Estimate)>,
    /// The files that have been made.
    pub made: Vec<(u64, Estimate)>,
    /// For any size: the sum of the KL that each matrix adds alone, scaled so that it is right for
    /// the latest file.
    pub estimated: Vec<(u64, f64)>,
}

/// The matrices of one kind that are in one format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanRow {
    pub matrix: String,
    pub format: String,
    pub bytes: u64,
    pub layers: Vec<usize>,
}

/// Of a file that was made for a size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub bytes: u64,
    pub plan: Vec<PlanRow>,
    /// The matrices for which error feedback measured better, and all of them.
    pub with_feedback: usize,
    pub matrices: usize,
    /// From f32, on text that no choice was made on.
    pub divergence: Divergence,
}

/// Rising indices of layers as users count them, such as `1-3, 6`.
pub fn layer_spans(layers: &[usize]) -> String {
    let span = |run: &[usize]| match run {
        [first, .., last] => format!("{}-{}", first + 1, last + 1),
        _ => (run[0] + 1).to_string(),
    };
    layers
        .chunk_by(|one, next| one + 1 == *next)
        .map(span)
        .collect::<Vec<_>>()
        .join(", ")
}

/// A student against its teacher on held-out text, after it has learned from so many tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub tokens: usize,
    pub mean_kl: f64,
    pub same_top: f64,
}

impl Point {
    /// The first of those with the least KL.
    pub fn best(curve: &[Self]) -> Option<Self> {
        curve
            .iter()
            .copied()
            .min_by(|one, other| one.mean_kl.total_cmp(&other.mean_kl))
    }
}

/// What a student learns from unless the user says otherwise.
pub const STUDENT_TOKENS: usize = 50_000;

/// What a file that is made of a model is named after. A lane's text and every file system can hold
/// it.
pub fn file_stem(source: &ModelSource) -> String {
    let name = source
        .id
        .split(['?', '@'])
        .next()
        .unwrap_or_default()
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let name = name.replace(".gguf", "").replace(".safetensors", "");
    name.chars()
        .take(80)
        .map(|letter| {
            if letter.is_ascii_alphanumeric() || letter == '.' {
                letter
            } else {
                '-'
            }
        })
        .collect()
}

/// A task model on the held-out rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grades {
    pub right: usize,
    pub rows: usize,
    /// The mean cross-entropy of a row's answer, at this temperature.
    pub loss: f64,
    /// What the logits are divided by to calibrate them.
    pub temperature: f32,
}

impl Grades {
    pub fn accuracy(&self) -> Estimate {
        Estimate::share(self.right, self.rows)
    }

    /// Such as `468 of 500 right, 93.6% (95%: 91 to 95)`.
    pub fn phrase(&self) -> String {
        figures::share_right(self.right, self.rows)
    }
}

/// A test of a task model, after its layers have learned from so many rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkup {
    pub rows_learned: usize,
    pub grades: Grades,
}

/// Of a task model's file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskAccount {
    pub bytes: u64,
    pub layers: usize,
    pub tokens: usize,
    pub context: usize,
    pub layer_format: String,
    pub table_format: String,
    pub grades: Grades,
    /// Whether it has learned from the held-out rows too. The grades are then those of a model that
    /// was made in the same way without them.
    pub has_learned_all: bool,
}

impl TaskAccount {
    pub fn sentence(&self) -> String {
        let since = match self.has_learned_all {
            true => " The rows are few, so it has since learned again from all of them.",
            false => "",
        };
        format!(
            "Of the held-out rows, it got {}.{since}",
            self.grades.phrase()
        )
    }
}
