//! What a result was run with, and which of that the form has changed since.

use super::form::Form;
use super::lineup::REMOTE;
use super::race::{Panel, Race};
use crate::figures;

impl Form {
    /// The names of the fields that the panel's job would now get other values from.
    pub fn changes(&self, earlier: &Self, panel: Panel) -> Vec<&'static str> {
        let (is_lab, is_test) = (matches!(panel, Panel::Lab(_)), panel == Panel::TestSet);
        let writes = is_lab || panel == Panel::Race;
        fn sampling(form: &Form) -> [&str; 5] {
            [&form.temperature, &form.top_k, &form.top_p, &form.repetition_penalty, &form.seed].map(|text| text.trim())
        }
        fn chat(form: &Form) -> Option<(&str, bool)> {
            form.is_chat.then_some((&form.system, form.skips_thinking))
        }
        fn constraints(form: &Form) -> [&str; 3] {
            [&form.stop, &form.choices, form.schema.trim()]
        }
        let samples = writes || (is_test && self.samples_set);
        let has_other_turns = panel == Panel::Race && self.is_chat && self.turns != earlier.turns;
        let all = [
            ("the model or lanes", self.lineup(&self.hub) != earlier.lineup(&earlier.hub)),
            ("the prompt", writes && (&self.prompt, self.uses_prompt) != (&earlier.prompt, earlier.uses_prompt)),
            ("the chat", has_other_turns || ((writes || is_test) && chat(self) != chat(earlier))),
            ("Max tokens", writes && self.max_tokens.trim() != earlier.max_tokens.trim()),
            (
                "the sampling",
                (samples && sampling(self) != sampling(earlier))
                    || (is_test && self.samples_set != earlier.samples_set),
            ),
            (
                "the stop texts, choices or schema",
                (panel == Panel::Race || is_test) && constraints(self) != constraints(earlier),
            ),
            ("the figures above", panel.makes_a_model() && self.inputs != earlier.inputs),
            ("the grader", (is_test || is_lab) && self.grader != earlier.grader),
            ("the text", panel == Panel::Text && self.text != earlier.text),
            ("the test set", (is_test || is_lab) && (&self.set, &self.naming) != (&earlier.set, &earlier.naming)),
            ("the tokens per answer", is_test && self.answer_tokens.trim() != earlier.answer_tokens.trim()),
        ];
        all.into_iter().filter_map(|(name, has_changed)| has_changed.then_some(name)).collect()
    }
}

impl Race {
    /// One sentence. `None` before it has run.
    pub fn run_with(&self) -> Option<String> {
        let (form, specs) = (self.form.as_ref()?, &self.lineup.lanes);
        let lane = |index: usize| {
            let spec = &specs[index];
            let is_new = index == 0 || specs[index - 1].source.title != spec.source.title;
            let kind = if spec.endpoint.is_some() { REMOTE } else { self.label(index) };
            let strategy = if spec.settings.is_empty() { String::new() } else { format!(" ({})", spec.settings) };
            format!("{} {kind}{strategy}", if is_new { &spec.source.title } else { "" }).trim_start().to_owned()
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
            _ if self.panel.makes_a_model() => format!(": {}", form.inputs.replace('=', " ").replace(';', ", ")),
            Panel::Race | Panel::Lab(_) => {
                format!(": Max tokens {}, temperature {}, seed {}", form.max_tokens, form.temperature, form.seed)
            }
            Panel::TestSet if form.samples_set => format!(": temperature {}, seed {}", form.temperature, form.seed),
            _ => String::new(),
        };
        let held = [(&form.stop, ", stop texts"), (&form.choices, ", choices"), (&form.schema, ", a schema")];
        let is_held = matches!(self.panel, Panel::Race | Panel::TestSet);
        let held: String =
            held.into_iter().filter(|(field, _)| is_held && !field.is_empty()).map(|(_, name)| name).collect();
        let held = held.replacen(", ", ", with ", 1);
        let lanes = figures::listed(&(0..specs.len()).map(lane).collect::<Vec<_>>());
        let manner =
            if form.is_chat && !matches!(self.panel, Panel::Text | Panel::Benchmark) { ", as a chat" } else { "" };
        let on = if subject.is_empty() { "" } else { " on " };
        Some(format!("Run with {lanes}{on}{subject}{manner}{held}{settings}."))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::state::form::tests::form;
    use crate::state::race::tests::{PAIR, lined};

    #[test]
    fn only_what_a_job_reads_makes_its_result_stale() {
        let panels = [Panel::Race, Panel::Text, Panel::TestSet, Panel::Benchmark];
        for (name, value, stale) in [
            ("seed", "2", [true, false, false, false]),
            ("schema", "{}", [true, false, true, false]),
            ("grade", "json", [false, false, true, false]),
            ("set", "a", [false, false, true, false]),
            ("reference", "1", [true; 4]),
            ("system", "unused without a chat", [false; 4]),
            ("max-tokens", " 64", [false; 4]),
        ] {
            assert_eq!(
                panels.map(|panel| !form(&[(name, value)]).changes(&form(&[]), panel).is_empty()),
                stale,
                "{name}"
            );
        }
    }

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
