//! Turns messages into a prompt with the model's own Jinja template, set up as transformers sets it
//! up.

use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Kwargs;
use minijinja::{Environment, ErrorKind, context};
use photofinish_protocol::{Message, ModelFile, Role, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::Settings;
use crate::files::source::{optional, read_extra, read_whole};
use crate::{Error, Files};

/// Per rendering. An instruction costs one, and so do 64 bytes of data, which bounds both time and
/// memory. A real template takes under a hundred instructions per message.
const FUEL: u64 = 250_000;

/// What Qwen's and SmolLM3's templates call it, and what Granite's and DeepSeek's do.
const THINKING_SWITCHES: [&str; 2] = ["enable_thinking", "thinking"];

/// `Template::render`, or a call to it in another module. A program that never names it is spared
/// the template engine.
pub type Renderer = fn(&Template, &Chat) -> Result<String, Error>;

/// What a template makes a prompt of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chat {
    pub messages: Vec<Message>,
    /// A JSON list.
    pub tools: Option<String>,
    pub skips_thinking: bool,
}

impl Chat {
    /// Its messages as transformers takes them.
    fn messages(&self) -> Vec<Value> {
        let mut unanswered: Vec<&ToolCall> = Vec::new();
        let mut all = Vec::new();
        for message in &self.messages {
            let mut json = message.to_openai();
            for (place, call) in message.tool_calls.iter().enumerate() {
                json["tool_calls"][place]["function"]["arguments"] = call.parsed_arguments();
            }
            if !message.reasoning.is_empty() {
                json["reasoning_content"] = message.reasoning[..].into();
            }
            if message.role != Role::Tool {
                unanswered = message.tool_calls.iter().collect();
            } else if !unanswered.is_empty() {
                // Results without ids come in the order of their calls.
                let by_id = unanswered
                    .iter()
                    .position(|call| call.id == message.tool_call_id);
                json["name"] = unanswered.remove(by_id.unwrap_or(0)).name[..].into();
            }
            all.push(json);
        }
        all
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub source: String,
    /// The special tokens that it can name, such as `eos_token`, with their texts.
    pub tokens: Vec<(String, String)>,
}

impl Template {
    /// `chat_template.jinja` wins over a template in the tokenizer's config.
    pub(crate) async fn read(files: &mut impl Files) -> Result<Option<Self>, Error> {
        let mut source = Self::read_file(files, ModelFile::TokenizerConfig).await?;
        let settings = Settings::read(files, true).await?;
        let listed = &settings.config["chat_template"];
        let default = listed
            .as_array()
            .and_then(|all| all.iter().find(|one| one["name"] == "default"));
        source = source.or(default
            .map_or(listed, |one| &one["template"])
            .as_str()
            .map(str::to_owned));
        if source.is_none() {
            // Now that all depends on that file, what is wrong with it is an error.
            source = optional(read_whole(files, ModelFile::Template, template_file).await)?;
        }
        Ok(source.map(|source| Self {
            source,
            tokens: settings.named_tokens(),
        }))
    }

    /// `next` is the file that is read after it.
    pub(crate) async fn read_file(
        files: &mut impl Files,
        next: ModelFile,
    ) -> Result<Option<String>, Error> {
        read_extra(files, (ModelFile::Template, next), template_file).await
    }

    /// Whether it asks for one of `THINKING_SWITCHES`.
    pub(crate) fn can_skip_thinking(&self) -> bool {
        THINKING_SWITCHES
            .iter()
            .any(|name| self.has_word(|word| word == *name))
    }

    /// Whether its code has a variable or a field of this name.
    pub(crate) fn names(&self, name: &str) -> bool {
        self.has_word(|word| word.split(['.', '\'', '"']).any(|part| part == name))
    }

    fn has_word(&self, is_it: impl Fn(&str) -> bool) -> bool {
        let code = self
            .source
            .split("{%")
            .skip(1)
            .filter_map(|tag| tag.split("%}").next());
        code.flat_map(|tag| {
            tag.split(|letter: char| !letter.is_alphanumeric() && !"_.'\"".contains(letter))
        })
        .any(is_it)
    }

    /// The messages, and the opening of the assistant's turn.
    pub fn render(&self, chat: &Chat) -> Result<String, Error> {
        let failed = |error: minijinja::Error| {
            Error::Template(
                std::error::Error::source(&error)
                    .map_or_else(|| error.to_string(), ToString::to_string),
            )
        };
        let mut jinja = Environment::new();
        jinja.set_syntax(
            SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .build()
                .map_err(failed)?,
        );
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_function("strftime_now", strftime_now);
        jinja.add_filter("tojson", to_json);
        for (name, text) in &self.tokens {
            jinja.add_global(name.clone(), text.clone());
        }
        for &name in THINKING_SWITCHES.iter().filter(|_| chat.skips_thinking) {
            jinja.add_global(name, false);
        }
        let tools = chat.tools.as_deref().map(serde_json::from_str).transpose();
        let tools = tools.map_err(|cause| Error::Template(cause.to_string()))?;
        let values = context! {
            messages => to_jinja(&chat.messages().into()),
            add_generation_prompt => true,
            tools => to_jinja(&tools.unwrap_or_default()),
            documents => (),
        };
        // Jinja reads every kind of line end in a template as a newline.
        jinja
            .render_str(
                &with_plain_blocks(&self.source.replace("\r\n", "\n")),
                values,
            )
            .map_err(failed)
    }
}

fn to_jinja(json: &Value) -> minijinja::Value {
    match json {
        Value::Null => ().into(),
        &Value::Bool(value) => value.into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().into(),
        },
        Value::String(text) => text[..].into(),
        Value::Array(all) => all.iter().map(to_jinja).collect(),
        Value::Object(fields) => minijinja::Value::from_pairs(
            fields
                .iter()
                .map(|(name, value)| (&name[..], to_jinja(value))),
        ),
    }
}

fn strftime_now(format: String) -> Result<String, minijinja::Error> {
    let mut text = String::new();
    let unknown = |_| {
        minijinja::Error::new(
            ErrorKind::InvalidOperation,
            format!("“{format}” is no format of a date"),
        )
    };
    write!(text, "{}", chrono::Local::now().format(&format)).map_err(unknown)?;
    Ok(text)
}

/// Jinja's own filter escapes the signs of HTML, and that of transformers does not.
fn to_json(
    value: &minijinja::Value,
    indent: Option<minijinja::Value>,
    options: Kwargs,
) -> Result<String, minijinja::Error> {
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(minijinja::Error::new(
            ErrorKind::InvalidOperation,
            "tojson with ensure_ascii is not implemented",
        ));
    }
    let unescaped = |part: &str| {
        "<>&'".chars().fold(part.to_owned(), |part, sign| {
            part.replace(&format!("\\u{:04x}", u32::from(sign)), &sign.to_string())
        })
    };
    let json = minijinja::filters::tojson(value, indent, options)?.to_string();
    Ok(json
        .split(r"\\")
        .map(unescaped)
        .collect::<Vec<_>>()
        .join(r"\\"))
}

/// transformers has a `generation` block, which marks text for training and changes none.
fn with_plain_blocks(source: &str) -> String {
    let plain = |piece: &str| {
        let (before, tag) = piece.rsplit_once("{%")?;
        let (name, stand_in) = match tag.strip_suffix("%}")?.trim_matches(['-', '+']).trim() {
            name @ "generation" => (name, "if true"),
            name @ "endgeneration" => (name, "endif"),
            _ => return None,
        };
        Some(format!("{before}{{%{}", tag.replace(name, stand_in)))
    };
    source
        .split_inclusive("%}")
        .map(|piece| plain(piece).unwrap_or_else(|| piece.to_owned()))
        .collect()
}

fn template_file(bytes: &[u8]) -> Result<String, Error> {
    let text = str::from_utf8(bytes).ok().filter(|text| {
        text.contains("messages") && ["{%", "{{"].iter().any(|tag| text.contains(tag))
    });
    text.map(str::to_owned)
        .ok_or_else(|| Error::unparsed(ModelFile::Template, bytes, "it is not a chat template"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use photofinish_protocol::Prompt;

    use super::*;

    fn chat(messages: Vec<Message>, skips_thinking: bool) -> Chat {
        Chat {
            messages,
            tools: None,
            skips_thinking,
        }
    }

    fn render(files: &[(&str, &str)]) -> Result<Option<String>, Error> {
        let mut files: HashMap<String, Vec<u8>> = files
            .iter()
            .filter(|file| !file.1.is_empty())
            .map(|&(name, text)| (name.into(), text.into()))
            .collect();
        let Prompt::Chat { messages, .. } = Prompt::chat("Be brief.", &[], " <b>{{ 1 }} ", false)
        else {
            unreachable!()
        };
        pollster::block_on(Template::read(&mut files))?
            .map(|template| template.render(&chat(messages, false)))
            .transpose()
    }

    #[test]
    fn a_template_is_found_wherever_transformers_saves_it() {
        let source = "{% for m in messages %}\n  {% if m.role %}{{ m.role }}:{{ \
                      m['content'].strip() + eos_token }}{% endif %}\n{% endfor %}";
        let config = |template: Value| {
            serde_json::json!({"chat_template": template, "eos_token": {"content": "|"}})
                .to_string()
        };
        let named = serde_json::json!([{"name": "tools", "template": ""}, {"name": "default", "template": source}]);
        for (config, file) in [
            (config(source.into()), ""),
            (config(named), ""),
            (config("outdated".into()), source),
            (config(Value::Null), source),
            (config(Value::Null), &source.replace('\n', "\r\n")),
        ] {
            let text = render(&[
                ("tokenizer_config.json", &config),
                ("chat_template.jinja", file),
            ])
            .unwrap();
            assert_eq!(text.unwrap(), "system:Be brief.|user:<b>{{ 1 }}|");
        }
        assert_eq!(render(&[("tokenizer_config.json", "{}")]), Ok(None));
    }

    #[test]
    fn a_template_gets_what_transformers_gives_it() {
        let years = || chrono::Local::now().format("%Y").to_string();
        let rendered = |source: &str| {
            let tokens = serde_json::json!({"image_token": "I"});
            let config = serde_json::json!({
                "chat_template": source, "pad_token": "P", "unk_token": {"content": "U"}, "bos_token": null, "extra_special_tokens": tokens,
            });
            render(&[("tokenizer_config.json", &config.to_string())])
                .unwrap()
                .unwrap()
        };
        for (source, text) in [
            (
                "{{ pad_token + unk_token + image_token }}{{ bos_token is defined }}",
                "PUIFalse",
            ),
            ("{{ tools is none and documents is none }}", "True"),
            (
                "a {%- generation -%} b {% endgeneration %}\n generation",
                "ab  generation",
            ),
            (
                "{{ messages[1] | tojson }}",
                r#"{"role": "user", "content": " <b>{{ 1 }} "}"#,
            ),
            (
                r#"{{ ["é'&", '\\u003c'] | tojson(ensure_ascii=false, indent=1) }}"#,
                "[\n \"é'&\",\n \"\\\\u003c\"\n]",
            ),
        ] {
            assert_eq!(rendered(source), text);
        }
        let [before, year, after] = [years(), rendered("{{ strftime_now('%Y') }}"), years()];
        assert!([before, after].contains(&year));
    }

    #[test]
    fn thinking_is_switched_off_only_on_request() {
        let template = |source: &str| Template {
            source: source.into(),
            tokens: Vec::new(),
        };
        for name in THINKING_SWITCHES {
            let switched = template(&format!(
                "{{%- if {name} is defined and {name} is false %}}<think></think>{{% endif %}}"
            ));
            assert_eq!(
                [false, true].map(|skips| switched.render(&chat(Vec::new(), skips)).unwrap()),
                ["", "<think></think>"]
            );
            assert!(switched.can_skip_thinking());
        }
        assert!(
            !template("{% if message.thinking %}Start thinking{% endif %}").can_skip_thinking()
        );
    }

    #[test]
    fn a_long_chat_is_within_the_fuel() {
        let source = "{% for m in messages %}{{ '<' + m.role + '>' + m.content.strip() + \
                      eos_token }}{% endfor %}"
            .into();
        let messages = vec![Message::new(Role::User, "a".repeat(1000)); 1000];
        let text = Template {
            source,
            tokens: vec![("eos_token".into(), "|".into())],
        }
        .render(&chat(messages, false));
        assert_eq!(text.unwrap().len(), 1_007_000);
    }

    #[test]
    fn a_template_that_refuses_or_never_ends_is_an_error() {
        for (source, cause) in [
            (
                "{% if messages %}{{ raise_exception('No system role') }}{% endif %}",
                "No system role",
            ),
            (
                "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor \
                 %}messages",
                "fuel",
            ),
            (
                "{% for a in range(9999) %}{{ 'a' * 9999 }}{% endfor %}messages",
                "fuel",
            ),
            ("{% set text = 'a' * 20000000 %}messages", "fuel"),
            ("{% for messages %}", "syntax"),
            (
                "{% if messages %}{{ strftime_now('%Q') }}{% endif %}",
                "no format of a date",
            ),
            (
                "{% set text = 'a' * 99999 %}{% for a in range(9999) %}{% set b = text | tojson \
                 %}{% endfor %}messages",
                "fuel",
            ),
            ("version https://git-lfs", "Git LFS"),
        ] {
            let message = render(&[("chat_template.jinja", source)])
                .unwrap_err()
                .to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
