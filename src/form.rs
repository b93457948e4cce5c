//! What the visitor, or a link, has filled in, and the race that it describes.

use std::str::FromStr;

use photofinish_protocol::{DEFAULT_HUB, DEFAULT_MODEL, Sampling};

/// A label, and the prompt that it fills in.
pub const EXAMPLES: [(&str, &str); 4] = [
    ("Sport", "It was the last race of the season, and"),
    ("Story", "The lighthouse keeper opened the door and"),
    ("Science", "Researchers at the university have found that"),
    ("Recipe", "My grandmother's secret to a good soup is"),
];

/// The fields as typed. They stay text until a race starts, so that a mistake can be shown and mended.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    pub prompt: String,
    pub model: String,
    pub hub: String,
    pub backend: String,
    pub max_tokens: String,
    pub temperature: String,
    pub top_k: String,
    pub top_p: String,
    pub repetition_penalty: String,
    pub seed: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendWish {
    Auto,
    Cpu,
    Gpu,
}

/// A checked form.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub prompt: String,
    pub backend: BackendWish,
    pub max_tokens: usize,
    pub sampling: Sampling,
}

impl Form {
    /// The defaults, overridden by the link's query parameters.
    pub fn from_link(parameter: impl Fn(&str) -> Option<String>) -> Self {
        let given = |name, default: &dyn ToString| {
            parameter(name).filter(|value| !value.trim().is_empty()).unwrap_or_else(|| default.to_string())
        };
        let sampling = Sampling::READABLE;
        Self {
            prompt: parameter("prompt").unwrap_or_else(|| EXAMPLES[0].1.to_owned()),
            model: given("model", &DEFAULT_MODEL),
            hub: given("hub", &DEFAULT_HUB),
            backend: given("backend", &"auto").trim().to_ascii_lowercase(),
            max_tokens: given("max-tokens", &64),
            temperature: given("temperature", &sampling.temperature),
            top_k: sampling.top_k.to_string(),
            top_p: sampling.top_p.to_string(),
            repetition_penalty: sampling.repetition_penalty.to_string(),
            seed: sampling.seed.to_string(),
        }
    }

    pub fn check(&self) -> Result<Entry, String> {
        if self.prompt.trim().is_empty() {
            return Err("The prompt is empty. Type a few words for the model to continue, or pick an example.".into());
        }
        let sampling = Sampling {
            temperature: decimal("Temperature", &self.temperature)?,
            top_k: parsed("Top-k", &self.top_k, "a whole number, or 0 for no limit")?,
            top_p: decimal("Top-p", &self.top_p)?,
            repetition_penalty: decimal("Repetition penalty", &self.repetition_penalty)?,
            seed: parsed("Seed", &self.seed, "a whole number from 0 to 4294967295")?,
        };
        sampling.check().map_err(|error| format!("{error} Change it under Settings."))?;
        let backend = match self.backend.as_str() {
            "auto" => BackendWish::Auto,
            "cpu" => BackendWish::Cpu,
            "gpu" => BackendWish::Gpu,
            other => return Err(mistake("Backend", other, "auto, cpu or gpu")),
        };
        let max_tokens: std::num::NonZeroUsize =
            parsed("Max tokens", &self.max_tokens, "a whole number from 1 to 4294967295")?;
        Ok(Entry { prompt: self.prompt.clone(), backend, max_tokens: max_tokens.get(), sampling })
    }
}

/// Whether a link's `autorun` parameter is on.
pub fn is_on(parameter: Option<String>) -> bool {
    parameter.is_some_and(|value| !matches!(value.trim().to_ascii_lowercase().as_str(), "false" | "0" | "no" | "off"))
}

fn mistake(name: &str, text: &str, expected: &str) -> String {
    format!("{name} must be {expected}, not “{text}”. Change it under Settings.")
}

fn parsed<T: FromStr>(name: &str, text: &str, expected: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| mistake(name, text, expected))
}

/// Many phone keyboards offer only a decimal comma.
fn decimal(name: &str, text: &str) -> Result<f32, String> {
    text.trim().replace(',', ".").parse().map_err(|_| mistake(name, text, "a number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linked(pairs: &[(&str, &str)]) -> Result<Entry, String> {
        Form::from_link(|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())).check()
    }

    #[test]
    fn the_page_samples_by_default() {
        let entry = linked(&[]).unwrap();
        assert_eq!((entry.sampling, entry.max_tokens, entry.backend), (Sampling::READABLE, 64, BackendWish::Auto));
    }

    #[test]
    fn a_link_fills_in_the_form_in_any_ordinary_spelling() {
        let entry =
            linked(&[("prompt", " a\n"), ("temperature", " 0,5"), ("backend", "CPU"), ("max-tokens", "")]).unwrap();
        assert_eq!((&entry.prompt[..], entry.sampling.temperature), (" a\n", 0.5));
        assert_eq!((entry.backend, entry.max_tokens), (BackendWish::Cpu, 64));
        assert_eq!(
            [None, Some(""), Some("1"), Some("False")].map(|on| is_on(on.map(Into::into))),
            [false, true, true, false]
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (name, value, cause) in [
            ("prompt", " \n", "prompt is empty"),
            ("max-tokens", "0", "Max tokens must be"),
            ("max-tokens", "1.5", "not “1.5”"),
            ("temperature", "hot", "Temperature must be a number"),
            ("temperature", "NaN", "from 0 to 100"),
            ("backend", "tpu", "auto, cpu or gpu"),
        ] {
            let message = linked(&[(name, value)]).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
