//! The flags of the commands that train.

use std::path::PathBuf;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use photofinish_protocol::default_model;
use photofinish_protocol::making::STUDENT_TOKENS;

use super::{BackendName, ColumnFlags, ConcurrencyFlag, ThreadFlag, model_help, up_to};

#[derive(Args)]
pub struct TrainingFlags {
    /// One seed gives one result
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u32,
    /// The processor to train on
    #[arg(long, value_enum, default_value = "cpu")]
    pub backend: BackendName,
    #[command(flatten)]
    pub threads: ThreadFlag,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Distill {
    #[arg(long, value_name = "TEACHER", default_value = default_model(false), help = model_help())]
    pub model: String,
    /// How many of the teacher's layers the student has
    #[arg(long, value_name = "N")]
    pub layers: usize,
    /// The folder to write, in Hugging Face layout. A run that was stopped goes on from there
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// How many tokens to learn from. With 0, the layers are only dropped
    #[arg(long, value_name = "N", default_value_t = STUDENT_TOKENS)]
    pub tokens: usize,
    #[command(flatten)]
    pub text: TextFlag,
    #[command(flatten)]
    pub training: TrainingFlags,
}

#[derive(Args)]
pub struct Mend {
    /// The quantized file
    #[arg(long, value_name = "FILE.gguf")]
    pub model: String,
    /// The original that it was made from
    #[arg(long, value_name = "MODEL")]
    pub reference: String,
    /// The file to write, which has the same formats. A run that was stopped goes on from there
    #[arg(long, value_name = "FILE.gguf")]
    pub out: PathBuf,
    /// How many tokens to learn from
    #[arg(long, value_name = "N", default_value_t = 16_384)]
    pub tokens: usize,
    #[command(flatten)]
    pub text: TextFlag,
    #[command(flatten)]
    pub training: TrainingFlags,
}

#[derive(Args)]
pub struct TextFlag {
    /// A text to learn from, or a test set as .jsonl, .json, .csv or .tsv [default: text that the
    /// teacher writes]
    #[arg(long, value_name = "FILE")]
    pub text: Option<PathBuf>,
}

#[derive(Args)]
pub struct Finetune {
    /// The examples: CSV or JSONL with a message and its answer in each row
    #[arg(long, value_name = "FILE")]
    pub set: PathBuf,
    /// The file to write. A run that was stopped goes on from there
    #[arg(long, value_name = "FILE.gguf")]
    pub out: PathBuf,
    /// The model to start from, named as for generate [default: all-minilm-l6-v2, or smollm2-135m
    /// for answers that have to be written]
    #[arg(long)]
    pub model: Option<String>,
    /// Keep the file within N million bytes [default: all layers, in int8]
    #[arg(long, value_name = "N", value_parser = up_to(1e9))]
    pub max_mb: Option<f64>,
    /// The passes over the rows. With 0, only the heads learn [default: by the size of the set]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(0..=100))]
    pub epochs: Option<usize>,
    #[command(flatten)]
    pub columns: ColumnFlags,
    #[command(flatten)]
    pub training: TrainingFlags,
    #[command(flatten)]
    pub teaching: TeacherFlags,
}

#[derive(Args)]
#[command(next_help_heading = "A teacher")]
pub struct TeacherFlags {
    /// A larger model that answers the rows without an answer: MODEL, MODEL:PRECISION or
    /// [MODEL:]remote@URL. Its answers are kept in the cache
    #[arg(long, value_name = "LANE")]
    pub teacher: Option<String>,
    /// What the teacher is told [default: the task, as the answered rows show it]
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        requires = "teacher"
    )]
    pub system: Option<String>,
    /// The labels that the teacher picks from, one on each line
    #[arg(long, value_name = "FILE", requires = "teacher")]
    pub choices: Option<PathBuf>,
    /// The JSON Schema of the teacher's answers
    #[arg(
        long,
        value_name = "FILE",
        requires = "teacher",
        conflicts_with = "choices"
    )]
    pub schema: Option<PathBuf>,
    #[command(flatten)]
    pub concurrency: ConcurrencyFlag,
}
