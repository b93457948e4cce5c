//! What an answer must keep to: where it stops, the texts that it is one of, or the schema that it
//! fits.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{CompletionRequest, Prompt, Strategy};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Constraints {
    /// The answer ends before the first of these.
    pub stop: Vec<String>,
    pub choices: Vec<String>,
    /// A JSON Schema. It stays text, since an answer has its properties in their written order.
    pub schema: Option<String>,
}

impl Constraints {
    const MAX_TEXTS: usize = 1000;
    const MAX_BYTES: usize = 100_000;

    pub fn check(&self, strategy: &Strategy) -> Result<(), String> {
        let Self {
            stop,
            choices,
            schema,
        } = self;
        let mut seen = HashSet::new();
        let texts = || stop.iter().chain(choices);
        let mistake = if stop.len().max(choices.len()) > Self::MAX_TEXTS {
            format!(
                "There are more than {} stop texts or choices. Give fewer.",
                Self::MAX_TEXTS
            )
        } else if texts().chain(schema).map(String::len).sum::<usize>() > Self::MAX_BYTES {
            format!(
                "The stop texts, choices and schema are over {} kB. Shorten them.",
                Self::MAX_BYTES / 1000
            )
        } else if texts().any(String::is_empty) {
            "A stop text or a choice is empty. Remove it.".into()
        } else if let Some(twice) = choices.iter().find(|choice| !seen.insert(*choice)) {
            format!("The choice “{twice}” is given twice. Remove one.")
        } else if !choices.is_empty() && schema.is_some() {
            "An answer is one of the choices, or it fits the schema. Remove one of the two.".into()
        } else if strategy.unmasks() && (schema.is_some() || !choices.is_empty()) {
            "A masked model writes in no fixed order, so it cannot keep to choices or a schema. \
             Remove those."
                .into()
        } else if !choices.is_empty() && !strategy.is_token_by_token() {
            "Choices are scored, not written, so no strategy applies. Remove the strategy or the \
             choices."
                .into()
        } else if schema.is_some() && strategy.routes_requests() {
            "An answer that is handed over whole cannot be held to a schema. Route per token \
             instead."
                .into()
        } else if let Some(Err(cause)) = schema
            .as_deref()
            .map(serde_json::from_str::<serde::de::IgnoredAny>)
        {
            format!("The schema is not JSON ({cause}). Check its quotes, commas and braces.")
        } else {
            return Ok(());
        };
        Err(mistake)
    }

    /// Where the first stop text begins.
    pub fn stop_in(&self, text: &str) -> Option<usize> {
        self.stop.iter().filter_map(|stop| text.find(stop)).min()
    }
}

impl CompletionRequest {
    /// What the user should know of its choices.
    pub fn notices(&self) -> impl Iterator<Item = &'static str> {
        let Constraints { stop, choices, .. } = &self.constraints;
        let sampling = self.sampling;
        let has_other_settings =
            !stop.is_empty() || sampling.temperature > 0.0 || sampling.repetition_penalty != 1.0;
        let needs_space =
            |character: char| character.is_ascii_alphanumeric() || ":,.?!".contains(character);
        let are_joined = matches!(&self.prompt, Prompt::Text(text) if text.ends_with(needs_space))
            && choices
                .iter()
                .all(|choice| choice.starts_with(|first: char| first.is_ascii_alphanumeric()));
        [
            (
                has_other_settings,
                "The answer is the likeliest choice, so sampling settings and stop texts have no \
                 effect.",
            ),
            (
                are_joined,
                "A choice follows the prompt as it is typed, and these have no space before them. \
                 Most models do better with one.",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, notice)| (applies && !choices.is_empty()).then_some(notice))
    }
}

/// How far a text has come in a schema. `crates/schema` implements it, in a module of its own in a
/// browser.
pub trait Grammar {
    /// A bit for each token that may come next, and after those one for whether the text may end.
    fn allowed(&mut self) -> Result<Vec<u32>, String>;

    fn advance(&mut self, id: u32) -> Result<(), String>;

    /// A copy that goes on by itself.
    fn fork(&self) -> Box<dyn Grammar>;
}

/// In a schema, it lets a line end follow the value. Many models write that in one token with the
/// last brace.
pub const MAY_END_LINE: &str = "x-may-end-line";

/// It is made for one vocabulary.
pub trait SchemaCompiler {
    fn compile(&self, schema: &str) -> Result<Box<dyn Grammar>, String>;

    /// Which of the schema's rules a finished answer breaks, if any. A grammar cannot hold them
    /// all.
    fn fault_in(&self, schema: &str, answer: &str) -> Result<Option<String>, String>;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sampling;

    fn constraints(stop: &[&str], choices: &[&str], schema: Option<&str>) -> Constraints {
        let [stop, choices] =
            [stop, choices].map(|texts| texts.iter().map(|&text| text.into()).collect());
        Constraints {
            stop,
            choices,
            schema: schema.map(Into::into),
        }
    }

    #[test]
    fn what_cannot_be_kept_to_is_named() {
        for (constraints, strategy, cause) in [
            (constraints(&[""], &[], None), "", "is empty"),
            (constraints(&["a"; 1001], &[], None), "", "more than 1000"),
            (
                constraints(&[], &[], Some(&" ".repeat(100_001))),
                "",
                "over 100 kB",
            ),
            (
                constraints(&[], &["a", "b", "a"], None),
                "",
                "“a” is given twice",
            ),
            (
                constraints(&[], &["a"], Some("{}")),
                "",
                "Remove one of the two",
            ),
            (
                constraints(&[], &["a"], None),
                "batch=2",
                "no strategy applies",
            ),
            (
                constraints(&[], &[], Some("{}")),
                "route=f32",
                "Route per token",
            ),
            (
                constraints(&[], &[], Some("{}")),
                "passes=2",
                "in no fixed order",
            ),
            (constraints(&[], &[], Some("{a}")), "", "not JSON"),
        ] {
            let message = constraints
                .check(&Strategy::read(strategy).unwrap().0)
                .unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn choices_that_run_into_the_prompt_or_are_sampled_get_a_notice() {
        let notices = |prompt: &str, choices: &[&str], sampling| {
            let plain = CompletionRequest::plain(prompt.into(), 1, sampling);
            CompletionRequest {
                constraints: constraints(&[], choices, None),
                ..plain
            }
            .notices()
            .count()
        };
        assert_eq!(notices("Label:", &["a", "b"], Sampling::READABLE), 2);
        assert_eq!(notices("Label:", &[" a", " b"], Sampling::GREEDY), 0);
        assert_eq!(notices("Label:\n", &["a", "b"], Sampling::GREEDY), 0);
        assert_eq!(notices("Label:", &[], Sampling::READABLE), 0);
    }
}
