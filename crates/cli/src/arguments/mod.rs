//! The command line's flags. They are a contract: add to them, never change them.

mod training;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use photofinish_engine::{KvPrecision, Recipe};
use photofinish_protocol::{
    MAX_THREADS, Partner, Precision, Shortcuts, bench, catalog_ids, default_model, usual_threads,
};
use photofinish_tasks::{Grader, Naming, Price};

pub use self::training::{Distill, Finetune, Mend, TrainingFlags};
use crate::asking::Asking;
use crate::strategy::StrategyFlags;

fn model_help() -> String {
    format!(
        "A catalog id ({}), a hub repository as owner/name or owner/name@revision, a file in one \
         as owner/name/file.gguf, a URL, a folder in Hugging Face layout, or a .gguf file",
        catalog_ids()
    )
}

/// What does fast cost? Runs a small language model in a fast precision and in f32, and measures
/// the difference.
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
  PHOTOFINISH_KEY          the key for a hosted lane or teacher"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// Exits on a usage error.
    pub fn read() -> Self {
        let arguments = Self::parse();
        let mistake = match &arguments.command {
            Command::Generate(Generate { strategy, .. }) | Command::Eval(Eval { strategy, .. }) => {
                strategy.read().err()
            }
            Command::Quantize(Quantize { max_mb, out, .. }) if out.len() != max_mb.len().max(1) => {
                Some("give one --out, or one for each --max-mb".into())
            }
            _ => None,
        };
        if let Some(mistake) = mistake {
            Self::command()
                .error(
                    clap::error::ErrorKind::ValueValidation,
                    crate::terminal::escaped(&mistake),
                )
                .exit();
        }
        arguments
    }
}

// There is only one, so the size of the largest is of no account.
#[allow(clippy::large_enum_variant)]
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
    /// Run a test set on lanes side by side, and count the answers that flip
    Eval(Eval),
    /// Train a small model on your examples, and write it as one GGUF file
    Finetune(Finetune),
    /// Write a model as one GGUF file
    Quantize(Quantize),
    /// Make a student with fewer layers, and train it on its teacher's predictions
    Distill(Distill),
    /// Train the scales of a quantized GGUF file on its original's predictions
    Mend(Mend),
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
            _ => self
                .training()
                .is_some_and(|flags| matches!(flags.backend, BackendName::Gpu)),
        }
    }

    pub fn training(&self) -> Option<&TrainingFlags> {
        match self {
            Self::Distill(Distill { training, .. })
            | Self::Mend(Mend { training, .. })
            | Self::Finetune(Finetune { training, .. }) => Some(training),
            _ => None,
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
    #[command(flatten)]
    pub threads: ThreadFlag,
    #[command(flatten)]
    pub mix: RecipeFlags,
}

impl LaneFlags {
    pub fn is_on_cpu(&self) -> bool {
        matches!(self.backend, BackendName::Cpu)
    }

    pub fn threads(&self) -> usize {
        self.threads.count()
    }
}

#[derive(Args)]
pub struct ThreadFlag {
    /// The CPU's threads. The results do not depend on them [default: the cores, up to 8, or fewer
    /// if a short trial finds those faster]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_THREADS as u64))]
    threads: Option<usize>,
}

impl ThreadFlag {
    pub fn is_given(&self) -> bool {
        self.threads.is_some()
    }

    pub fn count(&self) -> usize {
        self.threads.unwrap_or_else(|| {
            usual_threads(std::thread::available_parallelism().map_or(1, Into::into))
        })
    }
}

#[derive(Args)]
pub struct RecipeFlags {
    /// Under 8 bits, never keep the token table or the value projections in int8
    #[arg(long)]
    pub pure: bool,
}

impl RecipeFlags {
    pub fn recipe(&self, precision: Precision) -> Recipe {
        Recipe {
            precision,
            is_pure: self.pure,
        }
    }
}

#[derive(Args)]
pub struct KvFlag {
    /// The precision of the cached keys and values [default: 16 bits for a quantized lane with a
    /// context of over 2,048 tokens, or else f32]
    #[arg(long, value_parser = PossibleValuesParser::new(KvPrecision::ALL.map(KvPrecision::name)).try_map(|name| KvPrecision::read(&name)))]
    pub kv: Option<KvPrecision>,
}

#[derive(Args)]
pub struct ShortcutFlags {
    /// Read only the rows of the vocabulary that could be picked [default: on for a quantized lane,
    /// if its own check shows that safe and worth it]
    #[arg(long, value_parser = PossibleValuesParser::new(["on", "off"]).map(|value| value == "on"))]
    screen: Option<bool>,
    #[command(flatten)]
    cache: KvFlag,
}

impl ShortcutFlags {
    pub fn read(&self) -> Shortcuts {
        Shortcuts {
            stores_prompts: false,
            screen: self.screen,
            kv: self.cache.kv,
        }
    }
}

#[derive(Args)]
pub struct Generate {
    #[command(flatten)]
    pub shared: LaneFlags,
    /// How the weights are stored. A GGUF file under 8 bits runs as it is, unless this is f32
    #[arg(long, value_parser = precision(), default_value = "int8")]
    pub precision: Precision,
    /// The text to continue
    #[arg(long, allow_hyphen_values = true, required_unless_present = "messages")]
    pub prompt: Option<String>,
    /// The most new tokens [default: 64, or what a task model needs]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_tokens: Option<usize>,
    #[command(flatten)]
    pub shortcuts: ShortcutFlags,
    #[command(flatten)]
    pub asking: Asking,
    #[command(flatten)]
    pub strategy: StrategyFlags,
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub shared: LaneFlags,
    /// The precision to hold against f32
    #[arg(long, value_parser = precision(), default_value = "int8")]
    pub fast: Precision,
    /// Send each token of the fast side through only K of a sparse model's experts
    #[arg(long, value_name = "K", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub experts: Option<usize>,
    #[command(flatten)]
    pub cache: KvFlag,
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
    #[arg(long, value_name = "SHARE", value_parser = least_share)]
    pub min_agreement: Option<f64>,
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    pub shared: LaneFlags,
    /// The lanes, with commas between them: PRECISION, MODEL:PRECISION or [MODEL:]remote@URL
    /// [default: int8, or a task model's file as it is]
    #[arg(long, value_name = "LANES", value_parser = lane, value_delimiter = ',')]
    pub fast: Vec<Partner<String>>,
    /// The lane that the others are held against, or a model to run in f32 [default: f32 beside
    /// mere precisions of a model, and otherwise the last lane]
    #[arg(long, value_name = "LANE|MODEL")]
    pub reference: Option<String>,
    /// Text with a prompt on each line, or CSV or JSONL with "prompt" and "expected" [default: the
    /// built-in set]
    #[arg(long, value_name = "FILE")]
    pub set: Option<PathBuf>,
    #[command(flatten)]
    pub columns: ColumnFlags,
    /// Run only N rows, spread evenly over the set
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub limit: Option<usize>,
    /// What makes an answer right [default: contains, or exact or json for a task model]
    #[arg(long, value_name = "GRADER",
          value_parser = PossibleValuesParser::new(Grader::ALL.map(Grader::name)).try_map(|name| Grader::from_name(&name).ok_or("no such grader")))]
    pub grade: Option<Grader>,
    /// The most new tokens per answer [default: 8, or 32 in a chat, or 128 for JSON]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_tokens: Option<usize>,
    /// Also write every answer to this CSV file
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Also write a report, which <photo-finish report="FILE"> shows and can run again. It holds
    /// the test set
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Exit with 3 if a fast lane's accuracy is below this (0 to 1)
    #[arg(long, value_name = "SHARE", value_parser = least_share)]
    pub min_accuracy: Option<f64>,
    /// Exit with 3 if more answers than this flip from right to wrong in a fast lane
    #[arg(long, value_name = "N")]
    pub max_flips: Option<usize>,
    /// A system prompt for the hosted lanes alone
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub hosted_system: Option<String>,
    /// A hosted lane's dollars for a million tokens read and written, such as 0.15,0.6. Repeat it
    /// for each
    #[arg(long, value_name = "IN,OUT", value_parser = price)]
    pub price: Vec<Price>,
    #[command(flatten)]
    pub concurrency: ConcurrencyFlag,
    #[command(flatten)]
    pub shortcuts: ShortcutFlags,
    #[command(flatten)]
    pub asking: Asking,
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
    pub threads: ThreadFlag,
    #[command(flatten)]
    pub mix: RecipeFlags,
    /// In place of a precision: measure what each matrix costs in each format, and write the file
    /// of at most N million bytes with the least KL. Repeat it, with an --out for each, to measure
    /// only once
    #[arg(long, value_name = "N", value_parser = up_to(1e9), conflicts_with_all = ["precision", "pure"])]
    pub max_mb: Vec<f64>,
    /// With --max-mb: a text, or a test set as .jsonl, .json, .csv or .tsv, like those that the
    /// model will get [default: text that the model writes]
    #[arg(long, value_name = "FILE", requires = "max_mb")]
    pub calibration: Option<PathBuf>,
    /// The file to write
    #[arg(long, value_name = "FILE.gguf", required = true)]
    pub out: Vec<PathBuf>,
}

#[derive(Args)]
pub struct ColumnFlags {
    /// The column with the prompt, or several between commas [default: by the usual names]
    #[arg(long, value_name = "NAME", requires = "set")]
    pub prompt_column: Option<String>,
    /// The column with the expected answer [default: by the usual names]
    #[arg(long, value_name = "NAME", requires = "set")]
    pub expected_column: Option<String>,
}

impl ColumnFlags {
    pub fn naming(&self) -> Naming {
        Naming {
            prompt: self.prompt_column.clone().unwrap_or_default(),
            expected: self.expected_column.clone().unwrap_or_default(),
        }
    }
}

#[derive(Args)]
pub struct ConcurrencyFlag {
    /// The most requests that an endpoint has at once [default: 4]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=64))]
    pub concurrency: Option<usize>,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub shared: LaneFlags,
    /// The precisions to time, with commas between them
    #[arg(long, value_parser = precision(), value_delimiter = ',', default_value = "int8,int4,f32")]
    pub precision: Vec<Precision>,
    #[command(flatten)]
    pub shortcuts: ShortcutFlags,
    /// How often each case is run
    #[arg(long, value_name = "N", default_value_t = bench::ROUNDS,
          value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    pub rounds: usize,
}

fn least_share(text: &str) -> Result<f64, String> {
    match up_to(1.0)(text)? {
        0.0 => Err("a limit of 0 cannot fail. Give a larger share, or leave the flag out".into()),
        share => Ok(share),
    }
}

fn up_to(most: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| match text.parse() {
        Ok(value) if value > most => Err(format!("it must be at most {most}")),
        Ok(value) if value >= 0.0 => Ok(value),
        _ => Err("it must be a number, and not negative".to_owned()),
    }
}

fn precision() -> impl TypedValueParser<Value = Precision> {
    one_of(&Precision::ALL)
}

fn one_of(precisions: &[Precision]) -> impl TypedValueParser<Value = Precision> + use<> {
    PossibleValuesParser::new(precisions.iter().map(|precision| precision.name()))
        .try_map(|name| Precision::from_name(&name).ok_or("no such precision"))
}

fn lane(text: &str) -> Result<Partner<String>, String> {
    Partner::read(text.trim()).ok_or_else(|| {
        let names = Precision::ALL.map(Precision::name).join(", ");
        format!(
            "a lane is PRECISION, MODEL:PRECISION or [MODEL:]remote@URL \
             [possible values of PRECISION: {names}]"
        )
    })
}

fn price(text: &str) -> Result<Price, String> {
    let (read, written) = text
        .split_once(',')
        .ok_or("give two prices, such as 0.15,0.6")?;
    let [read, written] =
        [read, written].map(|dollars| up_to(1e6)(dollars.trim().trim_start_matches('$')));
    Ok(Price {
        read: read?,
        written: written?,
    })
}
