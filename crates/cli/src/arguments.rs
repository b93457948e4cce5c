//! The command line's flags. They are a contract: add to them, never change them.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use photofinish_engine::Recipe;
use photofinish_protocol::{
    MAX_THREADS, Precision, Prompt, Sampling, bench, catalog_ids, default_model, usual_threads,
};

use crate::strategy::StrategyFlags;

fn model_help() -> String {
    format!(
        "A catalog id ({}), a hub repository as owner/name or owner/name@revision, a file in one as owner/name/file.gguf, a URL, a folder in \
         Hugging Face layout, or a .gguf file",
        catalog_ids()
    )
}

/// What does fast cost? Runs a small language model in a fast precision and in f32, and measures the difference.
#[derive(Parser)]
#[command(
    name = "photofinish",
    version,
    after_help = "Environment:
  HF_ENDPOINT              another hub to download from
  HF_TOKEN                 your token on that hub, for a gated or private model
  HF_HUB_OFFLINE           1 not to ask whether a stored model has changed
  HF_HUB_DOWNLOAD_TIMEOUT  the seconds of silence after which a download is asked for again
  PHOTOFINISH_CACHE        where downloads are kept
  PHOTOFINISH_KEY          the key for a remote strong lane"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// Exits on a usage error.
    pub fn read() -> Self {
        let arguments = Self::parse();
        if let Command::Generate(Generate { strategy, .. }) | Command::Eval(Eval { strategy, .. }) = &arguments.command
            && let Err(mistake) = strategy.read()
        {
            Self::command().error(clap::error::ErrorKind::ValueValidation, crate::terminal::escaped(&mistake)).exit();
        }
        arguments
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Download a model, verify it and keep it for later runs
    Pull {
        #[arg(help = model_help())]
        model: String,
    },
    /// List the downloaded models, or delete them
    Cache(Cache),
    /// Continue a prompt
    Generate(Generate),
    /// Measure what a fast precision costs against f32 on a text
    Compare(Compare),
    /// Run a test set in f32 and in fast precisions, and count the answers that flip
    Eval(Eval),
    /// Write a model as one GGUF file
    Quantize(Quantize),
    /// Time a model on this machine, beside the limit that its memory sets
    Bench(Bench),
}

impl Command {
    pub fn is_on_gpu(&self) -> bool {
        match self {
            Self::Generate(Generate { shared, .. })
            | Self::Compare(Compare { shared, .. })
            | Self::Eval(Eval { shared, .. })
            | Self::Bench(Bench { shared, .. }) => !shared.is_on_cpu(),
            Self::Pull { .. } | Self::Cache(_) | Self::Quantize(_) => false,
        }
    }
}

#[derive(Args)]
pub struct Cache {
    #[command(subcommand)]
    pub action: Option<CacheAction>,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum CacheAction {
    /// Delete one model
    Remove {
        /// As it was pulled, or as it is listed
        model: String,
    },
    /// Delete all models
    Clear,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum BackendName {
    Cpu,
    Gpu,
}

#[derive(Args)]
pub struct LaneFlags {
    #[arg(long, default_value = default_model(false), help = model_help())]
    pub model: String,
    /// The processor to run on
    #[arg(long, value_enum, default_value = "cpu")]
    pub backend: BackendName,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// The CPU's threads. The results do not depend on them [default: the cores, up to 8]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_THREADS as u64))]
    threads: Option<usize>,
    #[command(flatten)]
    pub mix: RecipeFlags,
}

impl LaneFlags {
    pub fn is_on_cpu(&self) -> bool {
        matches!(self.backend, BackendName::Cpu)
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| usual_threads(std::thread::available_parallelism().map_or(1, Into::into)))
    }
}

#[derive(Args)]
pub struct RecipeFlags {
    /// Under 8 bits, never keep the token table in int8
    #[arg(long)]
    pure: bool,
}

impl RecipeFlags {
    pub fn recipe(&self, precision: Precision) -> Recipe {
        Recipe { precision, is_pure: self.pure }
    }
}

#[derive(Args)]
pub struct Chat {
    /// Send the prompt as a user's message, through the model's chat template
    #[arg(long)]
    pub chat: bool,
    /// The chat's system prompt
    #[arg(long, requires = "chat", allow_hyphen_values = true)]
    system: Option<String>,
    /// Have the model answer without thinking first, where its chat template has a switch for that
    #[arg(long, requires = "chat")]
    no_thinking: bool,
}

impl Chat {
    pub fn prompt(&self, text: &str) -> Prompt {
        if self.chat {
            Prompt::chat(self.system.as_deref().unwrap_or_default(), &[], text, self.no_thinking)
        } else {
            text.into()
        }
    }
}

#[derive(Args)]
pub struct Generate {
    #[command(flatten)]
    pub shared: LaneFlags,
    #[command(flatten)]
    pub chat: Chat,
    /// How the weights are stored. A GGUF file under 8 bits runs as it is, unless this is f32
    #[arg(long, value_parser = precision(), default_value = "int8")]
    pub precision: Precision,
    /// The text to continue
    #[arg(long, allow_hyphen_values = true)]
    pub prompt: String,
    /// The most new tokens
    #[arg(long, default_value_t = 64, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_tokens: usize,
    /// 0 is greedy
    #[arg(long, allow_negative_numbers = true, default_value_t = DEFAULT.temperature,
          value_parser = setting(|temperature| Sampling { temperature, ..DEFAULT }))]
    temperature: f32,
    /// Sample among this many likeliest tokens; 0 is no limit
    #[arg(long, default_value_t = DEFAULT.top_k)]
    top_k: u32,
    /// Sample among the likeliest tokens that hold this probability; 1 is no limit
    #[arg(long, default_value_t = DEFAULT.top_p, value_parser = setting(|top_p| Sampling { top_p, ..DEFAULT }))]
    top_p: f32,
    /// Above 1, lowers the tokens that are already in the text
    #[arg(long, default_value_t = DEFAULT.repetition_penalty,
          value_parser = setting(|repetition_penalty| Sampling { repetition_penalty, ..DEFAULT }))]
    repetition_penalty: f32,
    /// The same seed gives the same random numbers at every precision and on every backend
    #[arg(long, default_value_t = DEFAULT.seed)]
    seed: u32,
    #[command(flatten)]
    pub strategy: StrategyFlags,
}

const DEFAULT: Sampling = Sampling::GREEDY;

impl Generate {
    pub fn sampling(&self) -> Sampling {
        let Self { temperature, top_k, top_p, repetition_penalty, seed, .. } = *self;
        Sampling { temperature, top_k, top_p, repetition_penalty, seed }
    }
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub shared: LaneFlags,
    /// The precision to hold against f32
    #[arg(long, value_parser = precision(), default_value = "int8")]
    pub fast: Precision,
    /// The text to score
    #[arg(long, value_name = "FILE")]
    pub text: PathBuf,
    /// Tokens per window; windows do not overlap
    #[arg(long, default_value_t = 256, value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    pub window: usize,
    /// Read this many positions at the start of each window without scoring them
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub unscored: usize,
    /// Another model to run in f32 as the reference, such as a teacher or a GGUF file's original
    #[arg(long, value_name = "MODEL")]
    pub reference: Option<String>,
    /// Exit with 3 if the mean KL is above this
    #[arg(long, value_name = "NATS", value_parser = up_to(f64::MAX))]
    pub max_kl: Option<f64>,
    /// Exit with 3 if the share of same top tokens is below this (0 to 1)
    #[arg(long, value_name = "SHARE", value_parser = up_to(1.0))]
    pub min_agreement: Option<f64>,
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    pub shared: LaneFlags,
    #[command(flatten)]
    pub chat: Chat,
    /// The precisions to hold against f32, with commas between them
    #[arg(long, value_parser = precision(), value_delimiter = ',', default_value = "int8")]
    pub fast: Vec<Precision>,
    /// Another model to run in f32 as the reference, such as a teacher or a GGUF file's original
    #[arg(long, value_name = "MODEL")]
    pub reference: Option<String>,
    /// Text with a prompt on each line, or CSV or JSONL with "prompt" and "expected" [default: the built-in set]
    #[arg(long, value_name = "FILE")]
    pub set: Option<PathBuf>,
    /// The most new tokens per answer [default: 8, or 32 with --chat]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_tokens: Option<usize>,
    /// Also write every answer to this CSV file
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Exit with 3 if a fast lane's accuracy is below this (0 to 1)
    #[arg(long, value_name = "SHARE", value_parser = up_to(1.0))]
    pub min_accuracy: Option<f64>,
    /// Exit with 3 if more answers than this flip from right to wrong in a fast lane
    #[arg(long, value_name = "N")]
    pub max_flips: Option<usize>,
    #[command(flatten)]
    pub strategy: StrategyFlags,
}

#[derive(Args)]
pub struct Quantize {
    #[arg(long, default_value = default_model(false), help = model_help())]
    pub model: String,
    /// How the weights are stored
    #[arg(long, value_parser = precision(), default_value = "int8")]
    pub precision: Precision,
    #[command(flatten)]
    pub mix: RecipeFlags,
    /// The file to write
    #[arg(long, value_name = "FILE.gguf")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub shared: LaneFlags,
    /// The precisions to time, with commas between them
    #[arg(long, value_parser = precision(), value_delimiter = ',', default_value = "int8,int4,f32")]
    pub precision: Vec<Precision>,
    /// How often each case is run
    #[arg(long, value_name = "N", default_value_t = bench::ROUNDS,
          value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    pub rounds: usize,
}

fn up_to(most: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| match text.parse() {
        Ok(value) if value > most => Err(format!("it must be at most {most}")),
        Ok(value) if value >= 0.0 => Ok(value),
        _ => Err("it must be a number, and not negative".to_owned()),
    }
}

fn precision() -> impl TypedValueParser<Value = Precision> {
    PossibleValuesParser::new(Precision::ALL.map(Precision::name))
        .try_map(|name| Precision::from_name(&name).ok_or("no such precision"))
}

/// Parses a number, and checks the settings that it leads to.
fn setting(apply: fn(f32) -> Sampling) -> impl Fn(&str) -> Result<f32, String> + Clone {
    move |text| {
        let value = text.parse().map_err(|_| "it is not a number".to_owned())?;
        apply(value).check().map(|()| value).map_err(|error| error.to_string())
    }
}
