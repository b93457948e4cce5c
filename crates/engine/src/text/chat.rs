//! Turns messages into a prompt with the model's own Jinja template, set up as transformers sets it up.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use photofinish_protocol::{Message, ModelFile, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::source::{optional, read_whole};
use crate::{Error, Files};

/// Per rendering. An instruction costs one, and so do 64 bytes of data, which bounds both time and memory.
/// A real template takes under a hundred instructions per message.
const FUEL: u64 = 250_000;

/// `Template::render`, or a call to it in another module. A program that never names it is spared the template engine.
pub type Renderer = fn(&Template, &[Message]) -> Result<String, Error>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub source: String,
    /// The texts of the tokens that a template can name.
    pub bos_token: String,
    pub eos_token: String,
}

impl Template {
    pub(crate) async fn read(files: &mut impl Files) -> Result<Option<Self>, Error> {
        let file = ModelFile::TokenizerConfig;
        let parse = |bytes: &[u8]| serde_json::from_slice(bytes).map_err(|cause| Error::unparsed(file, bytes, cause));
        let config: Value = optional(read_whole(files, file, parse).await)?.unwrap_or_default();
        let listed = &config["chat_template"];
        let default = listed.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
        let source = match default.map_or(listed, |one| &one["template"]).as_str() {
            Some(source) => Some(source.to_owned()),
            None => optional(read_whole(files, ModelFile::Template, template_file).await)?,
        };
        let token = |name| config[name].as_str().or(config[name]["content"].as_str()).unwrap_or_default().to_owned();
        Ok(source.map(|source| Self { source, bos_token: token("bos_token"), eos_token: token("eos_token") }))
    }

    /// The messages, and the opening of the assistant's turn.
    pub fn render(&self, messages: &[Message]) -> Result<String, Error> {
        let failed = |error: minijinja::Error| {
            Error::Template(std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string))
        };
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failed)?);
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        let messages = messages.iter().map(|Message { role, content }| {
            let role = match role {
                Role::System => "system",
                Role::User => "user",
                Role::Assistant => "assistant",
            };
            context! { role, content }
        });
        let values = context! {
            messages => messages.collect::<minijinja::Value>(),
            add_generation_prompt => true,
            bos_token => &self.bos_token,
            eos_token => &self.eos_token,
        };
        // Jinja reads every kind of line end in a template as a newline.
        jinja.render_str(&self.source.replace("\r\n", "\n"), values).map_err(failed)
    }
}

fn template_file(bytes: &[u8]) -> Result<String, Error> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.contains("messages") && text.contains("{%"));
    text.map(str::to_owned).ok_or_else(|| Error::unparsed(ModelFile::Template, bytes, "it is not a chat template"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use photofinish_protocol::Prompt;

    use super::*;

    fn render(files: &[(&str, &str)]) -> Result<Option<String>, Error> {
        let mut files: HashMap<String, Vec<u8>> =
            files.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        let Prompt::Chat { messages, .. } = Prompt::chat("Be brief.", &[], " <b>{{ 1 }} ") else { unreachable!() };
        pollster::block_on(Template::read(&mut files))?.map(|template| template.render(&messages)).transpose()
    }

    #[test]
    fn a_template_is_found_wherever_transformers_saves_it() {
        let source = "{% for m in messages %}\n  {% if m.role %}{{ m.role }}:{{ m['content'].strip() + eos_token }}{% endif %}\n{% endfor %}";
        let config =
            |template: Value| serde_json::json!({"chat_template": template, "eos_token": {"content": "|"}}).to_string();
        let named = serde_json::json!([{"name": "tools", "template": ""}, {"name": "default", "template": source}]);
        for (config, file) in [
            (config(source.into()), ""),
            (config(named), ""),
            (config(Value::Null), source),
            (config(Value::Null), &source.replace('\n', "\r\n")),
        ] {
            let text = render(&[("tokenizer_config.json", &config), ("chat_template.jinja", file)]).unwrap();
            assert_eq!(text.unwrap(), "system:Be brief.|user:<b>{{ 1 }}|");
        }
        assert_eq!(render(&[("tokenizer_config.json", "{}")]), Ok(None));
    }

    #[test]
    fn a_long_chat_is_within_the_fuel() {
        let source =
            "{% for m in messages %}{{ '<' + m.role + '>' + m.content.strip() + eos_token }}{% endfor %}".into();
        let messages = vec![Message { role: Role::User, content: "a".repeat(1000) }; 1000];
        let text = Template { source, bos_token: String::new(), eos_token: "|".into() }.render(&messages);
        assert_eq!(text.unwrap().len(), 1_007_000);
    }

    #[test]
    fn a_template_that_refuses_or_never_ends_is_an_error() {
        for (source, cause) in [
            ("{% if messages %}{{ raise_exception('No system role') }}{% endif %}", "No system role"),
            ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}messages", "fuel"),
            ("{% for a in range(9999) %}{{ 'a' * 9999 }}{% endfor %}messages", "fuel"),
            ("{% set text = 'a' * 20000000 %}messages", "fuel"),
            ("{% for messages %}", "syntax"),
            ("version https://git-lfs", "Git LFS"),
        ] {
            let message = render(&[("chat_template.jinja", source)]).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
