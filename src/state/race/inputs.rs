//! What a result was run with, as a sentence.

use super::Race;
use crate::figures;
use crate::form::lanes::REMOTE;
use crate::form::panel::Panel;

impl Race {
    /// One sentence. `None` before it has run.
    pub fn run_with(&self) -> Option<String> {
        let form = self.form.as_ref()?;
        let specs = &self.lineup.lanes;
        let lane = |index: usize| {
            let spec = &specs[index];
            let is_new = index == 0 || specs[index - 1].source.title != spec.source.title;
            let kind = if spec.endpoint.is_some() {
                REMOTE
            } else {
                self.label(index)
            };
            let strategy = if spec.settings.is_empty() {
                String::new()
            } else {
                format!(" ({})", spec.settings)
            };
            format!(
                "{} {kind}{strategy}",
                if is_new { &spec.source.title } else { "" }
            )
            .trim_start()
            .to_owned()
        };
        let set = || match (&form.set_name[..], &*form.set) {
            (_, "") => "the built-in set".to_owned(),
            _ if form.given.iter().any(|name| name == "report") => "the report’s set".to_owned(),
            ("", text) => format!("the set {}", figures::excerpt(text)),
            (name, _) => name.to_owned(),
        };
        let subject = match self.panel {
            Panel::Race => figures::excerpt(&form.prompt),
            Panel::Text => figures::excerpt(&form.text),
            Panel::TestSet => set(),
            Panel::Lab(_) if form.uses_prompt => figures::excerpt(&form.prompt),
            Panel::Lab(_) if self.panel.makes_a_model() => String::new(),
            Panel::Lab(_) if !form.set.is_empty() => set(),
            Panel::Lab(_) => "the built-in prompts".to_owned(),
            Panel::Blame | Panel::Benchmark => "prompts of its own".to_owned(),
        };
        let settings = match self.panel {
            _ if self.panel.makes_a_model() && form.inputs.is_empty() => String::new(),
            _ if self.panel.makes_a_model() => {
                format!(": {}", form.inputs.replace('=', " ").replace(';', ", "))
            }
            Panel::Race | Panel::Lab(_) => {
                format!(
                    ": Max tokens {}, temperature {}, seed {}",
                    form.max_tokens, form.temperature, form.seed
                )
            }
            Panel::TestSet if form.samples_set => {
                format!(": temperature {}, seed {}", form.temperature, form.seed)
            }
            _ => String::new(),
        };
        let held = [
            (&form.stop, ", stop texts"),
            (&form.choices, ", choices"),
            (&form.schema, ", a schema"),
        ];
        let is_held = matches!(self.panel, Panel::Race | Panel::TestSet);
        let held: String = held
            .into_iter()
            .filter(|(field, _)| is_held && !field.is_empty())
            .map(|(_, name)| name)
            .collect();
        let held = held.replacen(", ", ", with ", 1);
        let lanes = figures::listed(&(0..specs.len()).map(lane).collect::<Vec<_>>());
        let manner = if form.is_chat && !matches!(self.panel, Panel::Text | Panel::Benchmark) {
            ", as a chat"
        } else {
            ""
        };
        let on = if subject.is_empty() { "" } else { " on " };
        Some(format!(
            "Run with {lanes}{on}{subject}{manner}{held}{settings}."
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::state::race::tests::{PAIR, form, lined};

    #[test]
    fn a_result_says_what_it_was_run_with() {
        let mut race = lined(&PAIR);
        race.form = Some(Arc::new(form(&[("prompt", "Once\nupon"), ("seed", "7")])));
        assert_eq!(
            race.run_with().unwrap(),
            "Run with a/b int8 and f32 on “Once upon”: Max tokens 64, temperature 1, seed 7."
        );
    }
}
