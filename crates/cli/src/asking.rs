//! The flags that say what a model is asked. `generate` and `eval` share them, and they are a
//! contract too.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args};
use photofinish_protocol::{
    CompletionRequest, Constraints, Message, Role, Sampling, ToolChoice, Tools, read_messages,
};
use photofinish_tasks::Setup;
use serde_json::Value;

use crate::text_file;

const DEFAULT: Sampling = Sampling::GREEDY;

#[derive(Args)]
#[command(next_help_heading = "Asking", group(ArgGroup::new("a chat").multiple(true).args(["chat", "system", "messages", "tools"])))]
pub struct Asking {
    /// Send the prompt as a user's message, through the model's chat template
    #[arg(long)]
    chat: bool,
    /// The chat's system prompt. It implies --chat
    #[arg(long, allow_hyphen_values = true)]
    system: Option<String>,
    /// A JSON list of {"role", "content"}: a whole chat, or the turns before the prompt
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// A JSON list of tools in OpenAI's form, which the model may call. It implies --chat
    #[arg(long, value_name = "FILE", conflicts_with_all = ["choice", "choices"])]
    tools: Option<PathBuf>,
    /// auto, required, none, or the name of the one tool to call [default: auto]
    #[arg(long, value_name = "CHOICE", requires = "tools")]
    tool_choice: Option<String>,
    /// Have the model answer without thinking first, where its chat template has a switch for that
    #[arg(long, requires = "a chat")]
    no_thinking: bool,
    /// End the answer before this text. Repeat it for several
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// Answer with the likeliest of these texts. Repeat it for each
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    choice: Vec<String>,
    /// The same, from a file that has one on each line, or a JSON list
    #[arg(long, value_name = "FILE", conflicts_with = "choice")]
    choices: Option<PathBuf>,
    /// Answer with JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE", conflicts_with_all = ["choice", "choices"])]
    schema: Option<PathBuf>,
    /// Put each token's log-probability into the JSON, with those of the N likeliest tokens
    #[arg(long, value_name = "N", requires = "json", num_args = 0..=1, default_missing_value = "0",
          value_parser = RangedU64ValueParser::<usize>::new().range(0..=CompletionRequest::MAX_ALTERNATIVES as u64))]
    pub logprobs: Option<usize>,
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

impl Asking {
    /// Reads the files that the flags name.
    pub fn setup(&self, max_tokens: Option<usize>) -> Result<Setup> {
        let Self {
            temperature,
            top_k,
            top_p,
            repetition_penalty,
            seed,
            ..
        } = *self;
        let stop = self.stop.clone();
        let listed = self
            .choices
            .as_deref()
            .map(text_file::read_list)
            .transpose()?;
        let choices = listed.unwrap_or_else(|| self.choice.clone());
        Ok(Setup {
            is_chat: self.chat
                || self.system.is_some()
                || self.messages.is_some()
                || self.tools.is_some(),
            tools: self
                .tools
                .as_deref()
                .map(|path| self.read_tools(path))
                .transpose()?,
            opening: self.opening()?,
            skips_thinking: self.no_thinking,
            max_tokens,
            sampling: Sampling {
                temperature,
                top_k,
                top_p,
                repetition_penalty,
                seed,
            },
            constraints: Constraints {
                stop,
                choices,
                schema: self.schema.as_deref().map(text_file::read).transpose()?,
            },
            ..Setup::default()
        })
    }

    pub fn has_tools(&self) -> bool {
        self.tools.is_some()
    }

    /// The files that it reads, and what each is.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        [
            ("chat", &self.messages),
            ("list of tools", &self.tools),
            ("schema", &self.schema),
            ("list of choices", &self.choices),
        ]
        .into_iter()
        .filter_map(|(what, path)| Some((what, path.clone()?)))
    }

    fn read_tools(&self, path: &Path) -> Result<Tools> {
        let json = read_json(path)?;
        let tools = Tools {
            choice: self
                .tool_choice
                .as_deref()
                .map(ToolChoice::from_word)
                .unwrap_or_default(),
            // A saved request has the list under this name.
            ..Tools::of(json.get("tools").unwrap_or(&json).to_string())
        };
        tools
            .callable()
            .map_err(|mistake| anyhow!("{}: {mistake}", path.display()))?;
        Ok(tools)
    }

    fn opening(&self) -> Result<Vec<Message>> {
        let system = self.system.as_deref().and_then(Message::system);
        let Some(path) = &self.messages else {
            return Ok(system.into_iter().collect());
        };
        let name = path.display();
        let json = read_json(path)?;
        if self.tools.is_none() && json["tools"].as_array().is_some_and(|all| !all.is_empty()) {
            say!("note: {name} has tools. Name it in --tools too, to offer them.");
        }
        // A saved request has the list under this name.
        let messages = read_messages(json.get("messages").unwrap_or(&json))
            .map_err(|mistake| anyhow!("{name} {mistake}"))?;
        if system.is_some() && messages[0].role == Role::System {
            bail!("{name} already begins with a system prompt. Leave that out, or --system.");
        }
        Ok(system.into_iter().chain(messages).collect())
    }
}

fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&text_file::read(path)?).map_err(|cause| {
        let name = path.display();
        anyhow!("{name} is not JSON ({cause}). Check its quotes, commas and braces.")
    })
}

/// Parses a number, and checks the settings that it leads to.
fn setting(apply: fn(f32) -> Sampling) -> impl Fn(&str) -> Result<f32, String> + Clone {
    move |text| {
        let value = text.parse().map_err(|_| "it is not a number".to_owned())?;
        apply(value)
            .check()
            .map(|()| value)
            .map_err(|error| error.to_string())
    }
}
