//! The command line's flags. They are a contract: add to them, never change them.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use photofinish_protocol::{DEFAULT_MODEL, Precision, Sampling};

/// What does fast cost? Runs a small language model in int8 and in f32, and measures the difference.
#[derive(Parser)]
#[command(
    name = "photofinish",
    version,
    after_help = "Environment:\n  HF_ENDPOINT        another hub to download from\n  PHOTOFINISH_CACHE  where downloads are kept"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Download a model, verify it and keep it for later runs
    Pull {
        /// A catalog id (distilgpt2, gpt2, smollm2-135m, smollm2-360m) or a hub repository as owner/name
        model: String,
    },
    /// Continue a prompt
    Generate(Generate),
    /// Measure what a fast precision costs against f32 on a text
    Compare(Compare),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum BackendName {
    Cpu,
    Gpu,
}

#[derive(Args)]
pub struct Shared {
    /// A catalog id (distilgpt2, gpt2, smollm2-135m, smollm2-360m), a hub repository as owner/name, or a folder in Hugging Face layout
    #[arg(long, default_value = DEFAULT_MODEL)]
    pub model: String,
    /// The processor to run on
    #[arg(long, value_enum, default_value = "cpu")]
    pub backend: BackendName,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Generate {
    #[command(flatten)]
    pub shared: Shared,
    /// How the weights are stored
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
    pub shared: Shared,
    /// The precision to hold against f32
    #[arg(long, value_parser = precision(), default_value = "int8")]
    pub fast: Precision,
    /// The text to score
    #[arg(long, value_name = "FILE")]
    pub text: PathBuf,
    /// Tokens per window; windows do not overlap
    #[arg(long, default_value_t = 256, value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    pub window: usize,
}

fn precision() -> impl TypedValueParser<Value = Precision> {
    PossibleValuesParser::new(Precision::ALL.map(Precision::name)).try_map(|name| {
        Precision::ALL.into_iter().find(|precision| precision.name() == name).ok_or("no such precision")
    })
}

/// Parses a number, and checks the settings that it leads to.
fn setting(apply: fn(f32) -> Sampling) -> impl Fn(&str) -> Result<f32, String> + Clone {
    move |text| {
        let value = text.parse().map_err(|_| "it is not a number".to_owned())?;
        apply(value).check().map(|()| value).map_err(|error| error.to_string())
    }
}
